"""Labelled triples from any table or RDF file, in the order given."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from jaxkg.config.data import DataSettings
from jaxkg.data import rdf
from jaxkg.data.arrays import strings
from jaxkg.data.columns import (
    ROLES,
    could_be_names,
    find_columns,
    is_header,
    named_columns,
    used_columns,
)
from jaxkg.data.files import counted, suffix
from jaxkg.data.tables import Table, plain, read_table
from jaxkg.data.vocabulary import Vocabulary
from jaxkg.errors import JaxkgError

StrangerTest = Callable[[Table, list[int]], bool]

_LIST_NAMES = ("id", "entity", "entities", "label", "name", "candidate", "candidates")


@dataclass(frozen=True, eq=False)
class LabelledTriples:
    heads: pa.Array
    relations: pa.Array
    tails: pa.Array
    notes: tuple[str, ...]
    where: Callable[[int], str]  # A row's place, as in "facts.csv, line 12".
    header: tuple[str, ...] | None = None
    columns: tuple[int, ...] | None = None  # Those that we picked, if the user did not.
    relation_is_named: bool = False  # The header has a usual name for that column.

    def __len__(self) -> int:
        return len(self.heads)


def read_triples(
    source: Any,
    settings: DataSettings,
    *,
    trim: bool = True,
    is_stranger: StrangerTest | None = None,
) -> LabelledTriples:
    """Reads a path, a DataFrame, an Arrow table or a list of tuples.

    Args:
        trim: Whether spaces around labels are removed.
        is_stranger: Given the table and its three columns, says whether the first
            row is a header with unusual names. For a trained run, see `unknown_to`.
    """
    if isinstance(source, str | os.PathLike) and suffix(Path(source)) in rdf.FORMATS:
        table = rdf.read_rdf(source, literals=settings.literals)
        heads, relations, tails = table.columns
        return LabelledTriples(heads, relations, tails, table.notes, table.where)

    table = read_table(
        source,
        least_columns=3,
        is_header=partial(is_header, given=settings.columns),
        header=settings.header,
        delimiter=settings.delimiter,
    )
    places = find_columns(table, settings.columns)
    if trim:
        table = table.trimmed(places)
    undecided = table.header is None and settings.header is None and len(table) > 1
    if undecided and is_stranger and is_stranger(table, places):
        table = table.with_first_row_as_header().noting(
            "the first row shares no label with the graph, so it is taken for a "
            "header. If it is a fact, pass --data.header=false."
        )
    if table.header or places != list(range(len(table.columns))):
        names = [repr(name) for name in table.header or ()]
        used = ", ".join(names[at] if names else f"column {at + 1}" for at in places)
        unused = len(table.columns) - 3
        table = table.noting(
            f"head, relation and tail are {used}"
            + (f"; {counted(unused, 'other column')} went unused." if unused else ".")
        )
    heads, relations, tails = map(table.labels, places, ROLES)
    return LabelledTriples(
        heads,
        relations,
        tails,
        table.notes,
        table.where,
        table.header,
        columns=None if settings.columns else tuple(places),
        relation_is_named=not settings.columns and named_columns(table)[1] is not None,
    )


def read_labels(source: Any) -> list[str]:
    """A list of labels, one a row, with or without a header such as `id`."""
    in_file = isinstance(source, str | os.PathLike)
    table = read_table(
        source,
        least_columns=1,
        is_header=lambda row, _: in_file and any(plain(c) in _LIST_NAMES for c in row),
    )
    used = used_columns(table)
    place = used[0] if len(used) == 1 else table.find(*_LIST_NAMES)
    if place is None:
        raise JaxkgError(
            f"{table.source} should list one label a row, but has several columns "
            f"({table.describe_columns()}). Keep one, or name it 'id' in a header."
        )
    return table.trimmed([place]).labels(place, "label").to_pylist()


def unknown_to(entities: Vocabulary, relations: Vocabulary) -> StrangerTest:
    """Takes a first row for a header if a trained run knows none of its labels."""

    def is_stranger(table: Table, places: list[int]) -> bool:
        head, relation, tail = (table.row(0)[place] for place in places)
        known = [*entities.ids([head, tail]), *relations.ids([relation])]
        recurs = pc.is_in(table.columns[places[1]][1:], strings([relation])).true_count
        return max(known) < 0 and not recurs and could_be_names([head, relation, tail])

    return is_stranger
