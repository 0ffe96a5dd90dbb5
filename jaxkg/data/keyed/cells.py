"""Turns the cells of a keyed table into the texts of their entities."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Int

from jaxkg.config.data import DataSettings
from jaxkg.data import values
from jaxkg.data.arrays import flags, indices, numbers, strings
from jaxkg.data.files import counted
from jaxkg.data.keyed.keys import key_cells
from jaxkg.data.keyed.kinds import BLANKS, BLANKS_AMONG_VALUES
from jaxkg.data.ranges import Scale, scale_for
from jaxkg.data.schema import Column
from jaxkg.data.tables import TextTable


class Cells(NamedTuple):
    """A column's filled cells. Each distinct text is stored, and worked on, once."""

    texts: pa.Array
    codes: Int[np.ndarray, " cells"]  # Each cell's place in `texts`.
    rows: Int[np.ndarray, " cells"]

    def renamed(self, texts: pa.Array) -> "Cells":
        coded = pc.dictionary_encode(texts)
        return Cells(coded.dictionary, numbers(coded.indices)[self.codes], self.rows)

    def keeping(self, kept: np.ndarray) -> "Cells":
        """Only the cells whose text is marked."""
        chosen = kept[self.codes]
        codes = (np.cumsum(kept, dtype=np.int32) - 1)[self.codes[chosen]]
        texts = self.texts.take(indices(np.flatnonzero(kept)))
        return Cells(texts, codes, self.rows[chosen])


def is_blank(texts: pa.Array, kind: str, blanks: tuple[str, ...]) -> np.ndarray:
    words = BLANKS_AMONG_VALUES if kind in values.SPELLINGS else (*BLANKS, *blanks)
    folded = pc.utf8_lower(pc.utf8_trim_whitespace(texts))
    return flags(pc.is_in(folded, strings(["", *words])))


def distinct_cells(table: TextTable, place: int, kind: str) -> Cells:
    """The trimmed cells of a column, or the items of its lists."""
    cells, rows = table.columns[place], np.arange(len(table), dtype=np.int32)
    if table.has_lists:
        cells, rows = table.items(place)
    if kind == "list" and not (table.has_lists and len(cells) != len(table)):
        mark = next((m for m in ";|" if pc.match_substring(cells, m).true_count), ",")
        lists = pc.split_pattern(cells, mark)
        cells, rows = lists.flatten(), rows[numbers(pc.list_parent_indices(lists))]
    coded = pc.dictionary_encode(cells)
    found = Cells(coded.dictionary, numbers(coded.indices), rows)
    trim = key_cells if kind == "link" else pc.utf8_trim_whitespace
    return found.renamed(strings(trim(found.texts)))


def with_one_spelling(cells: Cells, known: list[str]) -> tuple[Cells, int]:
    """Merges "Kettle" into "kettle": the `known` spelling, or else the commonest.

    Two letters keep their case, since "Aa" and "AA" may well differ. Also counts the
    cells that were respelled.
    """
    texts, counts = cells.texts.to_pylist(), np.bincount(cells.codes)

    def folded(text: str) -> str:
        bare = " ".join(unicodedata.normalize("NFKC", text).split())
        return bare.casefold().removesuffix(".") if len(bare) > 2 else bare

    spellings = {folded(text): text for text in known}
    keys = list(map(folded, texts))
    for place in sorted(range(len(texts)), key=lambda at: (-counts[at], texts[at])):
        spellings.setdefault(keys[place], texts[place])
    chosen = [spellings[key] for key in keys]
    changed = sum(n for n, a, b in zip(counts, texts, chosen, strict=True) if a != b)
    return cells.renamed(strings(chosen)), int(changed)


def in_ranges(
    table: TextTable,
    columns: Mapping[Column, Cells],
    scales: dict[str, Scale],
    settings: DataSettings,
) -> tuple[dict[Column, Cells], list[str]]:
    """Puts a range's name for each number and date, and adds any scale that is new."""
    read = {c: values.readings(cells.texts, c.kind) for c, cells in columns.items()}
    result, notes = {}, []
    for column, cells in columns.items():
        readings, scale = read[column], scales.get(column.relation)
        where = _where(table, column, cells)
        given = getattr(settings, values.FLAGS[column.kind])
        shown = Counter(
            s for r in read.values() if r.kind == column.kind for s in r.shown
        )
        earlier = scale.spelling if scale else None
        likely = min(shown) if len(shown) == 1 else earlier
        if likely is None and _is_plain_decimal(table, readings):
            likely = "point"
        found = readings.resolved(given, likely, where)
        usable = ~np.isnan(found)
        if scale is None and usable.any():
            every = found[cells.codes]
            spelling = given or (min(readings.shown) if readings.shown else likely)
            scale = scale_for(column.type, column.kind, every[~np.isnan(every)])
            scales[column.relation] = scale = replace(scale, spelling=spelling)
        texts = cells.texts
        if scale is not None:
            both = pa.concat_arrays([scale.texts_of(found[usable]), texts])
            own = usable.sum() + np.arange(len(texts))
            texts = both.take(indices(np.where(usable, np.cumsum(usable) - 1, own)))
        result[column] = cells.renamed(texts)
        if not usable.all():
            first, count = int(usable.argmin()), int((~usable)[cells.codes].sum())
            notes.append(
                f"{where(first)}: {cells.texts[first].as_py()[:40]!r} is no "
                f"{column.kind}. Kept {counted(count, 'such cell')} as written, "
                "outside the ranges."
            )
    return result, notes


def _where(table: TextTable, column: Column, cells: Cells) -> Callable[[int], str]:
    def where(text: int) -> str:
        row = cells.rows[np.argmax(cells.codes == text)]
        return f"{table.where(row)}, column {column.name!r}"

    return where


def _is_plain_decimal(table: TextTable, readings: values.Readings) -> bool:
    """1.234 is a decimal, except in the semicolon files of decimal-comma countries."""
    has_comma = pc.match_substring(readings.cells, ",").true_count
    return readings.kind == "number" and not has_comma and table.delimiter != ";"
