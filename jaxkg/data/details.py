"""Tables that give entities or relations a name, a description and a type."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxkg.data.arrays import indices, numbers, strings
from jaxkg.data.files import counted
from jaxkg.data.tables import Table, plain, read_table
from jaxkg.data.vocabulary import Vocabulary
from jaxkg.errors import JaxkgError

_IDS = ("id", "entity_id", "relation_id", "entity", "relation", "iri", "uri", "node")
_NAMES = {
    "names": ("name", "entity_name", "relation_name", "title", "label"),
    "descriptions": ("description", "desc", "definition", "gloss", "text"),
    "types": ("type", "entity_type", "category", "kind"),
}


def with_details(
    vocabulary: Vocabulary, source: Any, *, trim: bool = True
) -> tuple[Vocabulary, tuple[str, ...]]:
    """The vocabulary with the table's text and types, and notes for the user.

    Labels that the table does not list keep the details that they had.
    """
    table = read_table(source, least_columns=2, is_header=_is_header)
    key, places = _find_columns(table)
    if unused := len(table.columns) - len({key, *places.values()}):
        table = table.noting(f"{counted(unused, 'other column')} went unused.")
    if trim:
        table = table.trimmed([key, *places.values()])
    table = _without_repeats(table, key, list(places.values()))
    ids = vocabulary.ids(table.columns[key])
    if (unknown := np.flatnonzero(ids < 0)).size:
        label = table.row(unknown[0])[key]
        if len(unknown) == len(table):
            raise JaxkgError(
                f"{table.where(0)}: no {vocabulary.kind} of the graph is {label!r} or "
                f"any other id in this table. Its ids must be spelled as in the "
                f"triples, such as {vocabulary.take([0])[0]!r}."
            )
        table = table.noting(
            f"ignored {counted(len(unknown), 'id')} that no triple uses, "
            f"such as {label!r} ({table.unit} {table.lines[unknown[0]]})."
        )

    rows = np.full(len(vocabulary), -1)
    rows[ids[ids >= 0]] = np.flatnonzero(ids >= 0)
    before = vocabulary.details()
    for detail, place in places.items():
        # A label that is not listed takes its cell from what follows the table's rows.
        old = before.get(detail, strings([""]))
        kept = len(table) + np.arange(len(vocabulary)) % len(old)
        cells = pa.concat_arrays([table.columns[place], strings(old)])
        column = cells.take(indices(np.where(rows < 0, kept, rows)))
        vocabulary = replace(vocabulary, **{detail: column})
    for lack, details in (("text", ("names", "descriptions")), ("type", ("types",))):
        given = [getattr(vocabulary, name) for name in details if name in places]
        lengths = sum(numbers(pc.binary_length(column)) for column in given)
        if given and (count := int(np.sum(lengths == 0))):
            rule = "; the label stands in" if lack == "text" else ""
            table = table.noting(
                f"no {lack} for {count:,} of {len(vocabulary):,}{rule}."
            )
    return vocabulary, table.notes


def _is_header(row: list[str], below: list[list[str]]) -> bool:
    cells = [plain(cell) for cell in row]
    roles = [_IDS, *_NAMES.values()]
    if sum(any(plain(name) in cells for name in names) for names in roles) >= 2:
        return True
    return "id" in cells[:1] or any(
        cell in ("name", "description", "type")
        and not any(other[place : place + 1] == [row[place]] for other in below)
        for place, cell in enumerate(cells[1:], 1)
    )


def _find_columns(table: Table) -> tuple[int, dict[str, int]]:
    """The column of ids, and that of each detail."""
    if table.header is None:
        return 0, dict(zip(_NAMES, range(1, len(table.columns)), strict=False))
    found = {detail: table.find(*names) for detail, names in _NAMES.items()}
    places = {detail: place for detail, place in found.items() if place is not None}
    if not places:
        raise JaxkgError(
            f"{table.source} has no column called name, description or type "
            f"({table.describe_columns()}). Rename those that it has."
        )
    key = table.find(*_IDS)
    if key is None:  # The first column under another name, or else the names.
        key = places.get("names", 0) if 0 in places.values() else 0
    return key, places


def _without_repeats(table: Table, key: int, places: list[int]) -> Table:
    """Merges rows that repeat an id and agree, and refuses those that disagree."""
    codes = numbers(pc.dictionary_encode(table.labels(key, "id")).indices)
    first = np.unique(codes, return_index=True)[1][codes]
    is_first = first == np.arange(len(table))
    if is_first.all():
        return table
    for place in places:
        column = table.columns[place]
        differs = numbers(pc.not_equal(column, column.take(indices(first))))
        if differs.any():
            row = int(differs.argmax())
            raise JaxkgError(
                f"{table.where(row)}: {table.row(row)[key]!r} is described differently "
                f"on {table.unit} {table.lines[first[row]]}. Keep one row for each id."
            )
    note = f"merged {counted(int((~is_first).sum()), 'repeated row')}."
    return table.keeping(is_first).noting(note)
