"""Tables that give entities or relations a name, a description and a type."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxkg.data import layouts
from jaxkg.data.arrays import indices, numbers
from jaxkg.data.files import counted
from jaxkg.data.headers import Expected
from jaxkg.data.nodes import with_type
from jaxkg.data.table_files import read_table
from jaxkg.data.tables import TextTable
from jaxkg.data.vocabulary import DETAILS, Vocabulary
from jaxkg.errors import JaxkgError

_EXPECTED = Expected(2, layouts.DETAILS, sure=("id", "name", "description", "type"))


def with_details(
    vocabulary: Vocabulary, source: Any, *, trim: bool = True
) -> tuple[Vocabulary, tuple[str, ...]]:
    """The vocabulary with the table's text and types, and notes for the user.

    Labels that the table does not list keep the details that they had.
    """
    table = read_table(source, _EXPECTED)
    key, places = _find_columns(table)
    if unused := len(table.columns) - len({key, *places.values()}):
        table = table.noting(f"{counted(unused, 'other column')} went unused.")
    if trim:
        table = table.trimmed([key, *places.values()])
    columns = [*map(table.first_items, range(len(table.columns)))]
    if "types" in places:  # The graph may spell an id with its type, as "drug:16".
        both = [columns[key], with_type(columns[key], columns[places["types"]])]
        chosen = np.arange(len(table)) + len(table) * (vocabulary.ids(both[1]) >= 0)
        columns[key] = pa.concat_arrays(both).take(indices(chosen))
    table = replace(table, columns=tuple(columns))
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

    for detail, place in places.items():
        vocabulary = vocabulary.with_detail(detail, ids, table.columns[place])
    for lack, details in (("text", ("names", "descriptions")), ("type", ("types",))):
        given = [getattr(vocabulary, name) for name in details if name in places]
        lengths = sum(numbers(pc.binary_length(column)) for column in given)
        if given and (count := int(np.sum(lengths == 0))):
            rule = "; the label stands in" if lack == "text" else ""
            table = table.noting(
                f"no {lack} for {count:,} of {len(vocabulary):,}{rule}."
            )
    return vocabulary, table.notes


def _find_columns(table: TextTable) -> tuple[int, dict[str, int]]:
    """The column of ids, and that of each detail."""
    if table.header is None:
        return 0, dict(zip(DETAILS, range(1, len(table.columns)), strict=False))
    found = {detail: table.find(*layouts.DETAILS[detail]) for detail in DETAILS}
    places = {detail: place for detail, place in found.items() if place is not None}
    if not places:
        raise JaxkgError(
            f"{table.source} has no column called name, description or type "
            f"({table.describe_columns()}). Rename those that it has."
        )
    key = table.find(*layouts.DETAILS["id"])
    if key is None:  # The first column under another name, or else the names.
        key = places.get("names", 0) if 0 in places.values() else 0
    return key, places


def _without_repeats(table: TextTable, key: int, places: list[int]) -> TextTable:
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
