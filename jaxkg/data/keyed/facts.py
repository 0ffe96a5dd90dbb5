"""The facts of keyed tables, for a new dataset or as more rows of a run's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxkg.config.data import DataSettings
from jaxkg.data import values
from jaxkg.data.arrays import flags, indices, numbers, repeated, strings
from jaxkg.data.dataset import Dataset, Triples
from jaxkg.data.encoding import number_labels
from jaxkg.data.files import counted
from jaxkg.data.keyed import cells as reading
from jaxkg.data.keyed.cells import Cells
from jaxkg.data.keyed.keys import key_cells
from jaxkg.data.nodes import typed_labels
from jaxkg.data.ranges import Scale
from jaxkg.data.schema import FACT_KINDS, Column, KeyedTable
from jaxkg.data.tables import TextTable
from jaxkg.data.vocabulary import Vocabulary

_TOTALS = ("total", "totals", "sum", "grand total")


class Rows(NamedTuple):
    table: TextTable  # It has some or all of the columns of `schema`, by name.
    schema: KeyedTable


@dataclass(frozen=True, eq=False)
class Facts:
    entities: Vocabulary
    relations: Vocabulary
    triples: Triples
    scales: dict[str, Scale]
    tables: list[KeyedTable]  # Each with the entities of the rows that were read.
    notes: list[str]


class _Read(NamedTuple):
    schema: KeyedTable
    keys: Cells
    columns: dict[Column, Cells]


def facts_of(parts: Sequence[Rows], settings: DataSettings, old: Dataset) -> Facts:
    """Numbers the tables' entities after those of `old`, which may be empty."""
    scales, read = dict(old.schema.scales), []
    notes: list[str] = []
    for part in parts:
        keys = _keys(part, notes)
        if len(keys.rows) < len(part.table):
            keyed = part.table.keeping(np.arange(len(part.table)) < len(keys.rows))
            part = part._replace(table=keyed)
        columns, schema = _read_columns(part, settings, old.entities, scales, notes)
        read.append(_Read(schema, keys, columns))

    groups = [(part.keys, part.schema.type) for part in read]
    groups += [(cells, c.type) for part in read for c, cells in part.columns.items()]
    row_types = {
        table.type for table in (*old.schema.tables, *(r.schema for r in read))
    }
    entities, ids = _numbered(groups, row_types, scales, old.entities)
    owners, tails = ids[: len(read)], iter(ids[len(read) :])
    labels = sorted(
        {c.relation for r in read for c, x in r.columns.items() if len(x.rows)}
    )
    relations = old.relations.extended(labels)

    blocks, tables = [old.train[:0]], []
    for (table, _), (schema, keys, columns), owner in zip(
        parts, read, owners, strict=True
    ):
        rows = np.full(len(table), -1, np.int32)
        rows[keys.rows] = owner[keys.codes]
        single = {}
        for column, cells in columns.items():
            block = np.empty((len(cells.rows), 3), np.int32)
            block[:, 0], block[:, 2] = rows[cells.rows], next(tails)[cells.codes]
            block[:, 1] = relations.ids([column.relation])[0]
            blocks.append(block := block[block[:, 0] >= 0])
            last = np.zeros(len(entities), np.int32)
            last[block[:, 0]] = block[:, 2]
            is_single = bool((last[block[:, 0]] == block[:, 2]).all())
            single[column] = replace(column, single=column.single and is_single)
        entities = _described(entities, table, schema, rows)
        updated = [single.get(column, column) for column in schema.columns]
        tables.append(replace(schema, columns=updated, entities=rows))
    return Facts(entities, relations, np.concatenate(blocks), scales, tables, notes)


def _read_columns(
    part: Rows,
    settings: DataSettings,
    known: Vocabulary,
    scales: dict[str, Scale],
    notes: list[str],
) -> tuple[dict[Column, Cells], KeyedTable]:
    table, schema = part
    found = {
        column: reading.distinct_cells(
            table, table.header.index(column.name), column.kind
        )
        for column in schema.columns
        if column.kind in FACT_KINDS and table.header and column.name in table.header
    }
    blanks, count = set(schema.blanks), 0
    ordered = [column for column in found if column.kind in values.SPELLINGS]
    for column in (*ordered, *(column for column in found if column not in ordered)):
        cells = found[column]
        blank = reading.is_blank(cells.texts, column.kind, tuple(blanks))
        words = cells.texts.take(indices(np.flatnonzero(blank))).to_pylist()
        blanks.update(word.lower() for word in words if word)
        count += (blank & (numbers(pc.binary_length(cells.texts)) > 0))[
            cells.codes
        ].sum()
        found[column] = cells.keeping(~blank)
    if count:
        shown = ", ".join(map(repr, sorted(blanks)))
        notes.append(
            f"{table.source}: took {counted(count, 'cell')} for blank ({shown})."
        )

    ranged, more = reading.in_ranges(
        table, {c: found[c] for c in ordered}, scales, settings
    )
    found |= ranged
    notes += more
    for column in (column for column in found if column.kind in ("category", "list")):
        found[column], count = reading.with_one_spelling(
            found[column], _names_of_type(known, column.type)
        )
        if count:
            notes.append(
                f"{table.source}: respelled {counted(count, 'cell')} of "
                f"{column.name!r} that differed from others only in case or spacing."
            )
    return found, replace(schema, blanks=sorted(blanks))


def _names_of_type(entities: Vocabulary, kind: str) -> list[str]:
    if entities.types is None:
        return []
    return entities.shown(
        np.flatnonzero(flags(pc.is_in(entities.types, strings([kind]))))
    )


def _keys(part: Rows, notes: list[str]) -> Cells:
    table, schema = part
    if schema.key is None:
        start = len(schema.entities) + 1
        keys = strings(indices(np.arange(start, start + len(table))))
    else:
        place = (table.header or ()).index(schema.key)
        cells = [*table.columns[:place], key_cells(table.columns[place])]
        keys = replace(table, columns=tuple(cells)).labels(place, f"key {schema.key!r}")
    if len(keys) > 1 and keys[-1].as_py().casefold().rstrip(":") in _TOTALS:
        notes.append(f"{table.where(len(keys) - 1)}: skipped a row of totals.")
        keys = keys[:-1]
    coded = pc.dictionary_encode(keys)
    return Cells(coded.dictionary, numbers(coded.indices), np.arange(len(keys)))


def _numbered(
    groups: list[tuple[Cells, str]],
    row_types: set[str],
    scales: dict[str, Scale],
    old: Vocabulary,
) -> tuple[Vocabulary, list[np.ndarray]]:
    """The entities, and the id of each group's texts.

    An entity is labelled by its text alone, unless that would be unclear.
    """
    sizes = [len(cells.texts) for cells, _ in groups]
    texts = pa.concat_arrays([strings(cells.texts) for cells, _ in groups])
    types = pa.concat_arrays([repeated(k, len(cells.texts)) for cells, k in groups])
    labels, _ = typed_labels(
        [texts],
        [types],
        old,
        typed_ids=True,
        always=[scale.name for scale in scales.values()],
        first=min(row_types) if len(row_types) == 1 else None,
    )
    entities = old.extended(number_labels([labels])[0])
    ids = entities.ids(labels)
    is_value = ~flags(pc.is_in(types, strings(row_types)))
    entities = entities.with_detail("types", ids, types)
    entities = entities.with_detail("names", np.where(is_value, ids, -1), texts)
    return entities, np.split(ids, np.cumsum(sizes)[:-1])


def _described(
    entities: Vocabulary, table: TextTable, schema: KeyedTable, rows: np.ndarray
) -> Vocabulary:
    for detail, kind in (("names", "name"), ("descriptions", "text")):
        cells = [
            table.columns[place]
            for place, name in enumerate(table.header or ())
            if any(c.name == name and c.kind == kind for c in schema.columns)
        ]
        if cells:
            joined = pc.binary_join_element_wise(*cells, strings([" "])[0])
            joined = pc.utf8_trim_whitespace(pc.replace_substring(joined, "\0", " "))
            filled = numbers(pc.binary_length(joined)) > 0
            entities = entities.with_detail(detail, np.where(filled, rows, -1), joined)
    return entities
