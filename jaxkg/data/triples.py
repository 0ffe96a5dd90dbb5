"""Labelled triples from any table, graph file or RDF file, in the order given."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxkg.config.data import DataSettings
from jaxkg.data import graph_files, headers, layouts, rdf, truth
from jaxkg.data.arrays import indices, numbers, repeated
from jaxkg.data.columns import chosen_columns, columns_by_order, named_columns
from jaxkg.data.files import counted, suffix
from jaxkg.data.headers import Expected
from jaxkg.data.layouts import Layout
from jaxkg.data.table_files import read_table
from jaxkg.data.tables import TextTable
from jaxkg.data.vocabulary import Vocabulary
from jaxkg.errors import JaxkgError

ONLY_RELATION = "linked_to"  # For edge lists that name none.
EDGES = Expected(
    least_columns=2, roles=layouts.TRIPLES, sure=layouts.SURE_RELATIONS, is_edges=True
)


@dataclass(frozen=True, eq=False)
class LabelledTriples:
    heads: pa.Array
    relations: pa.Array
    tails: pa.Array
    notes: tuple[str, ...]
    where: Callable[[int], str]  # A row's place, as in "facts.csv, line 12".
    layout: Layout | None = None  # None unless they came from a table.
    is_false: np.ndarray | None = None  # The rows that the file marks as false.
    # "names" and "types" that the rows give: those of all heads, then of all tails.
    details: dict[str, pa.Array] = field(default_factory=dict)
    ends_are_ids: bool = True  # Names are not told apart by their types.
    nodes: Vocabulary | None = None  # Entities that the file describes on their own.
    prefixes: dict[str, str] = field(default_factory=dict)  # Empty unless from RDF.

    def __len__(self) -> int:
        return len(self.heads)

    def keeping(self, rows: np.ndarray) -> "LabelledTriples":
        kept, both = np.flatnonzero(rows), indices(np.flatnonzero(np.tile(rows, 2)))
        return replace(
            self,
            heads=self.heads.take(indices(kept)),
            relations=self.relations.take(indices(kept)),
            tails=self.tails.take(indices(kept)),
            where=lambda row: self.where(kept[row]),
            is_false=None,
            details={name: cells.take(both) for name, cells in self.details.items()},
        )

    def facts(self) -> "LabelledTriples":
        """Without the false statements."""
        return self if self.is_false is None else self.keeping(~self.is_false)


def read_triples(
    source: Any,
    settings: DataSettings,
    *,
    trim: bool = True,
    expected: Expected = EDGES,
    like: Layout | None = None,
    fit: Callable[[TextTable, Sequence[int]], float] | None = None,
) -> LabelledTriples:
    """Reads a path, a DataFrame, an Arrow table or a list of tuples, once.

    Args:
        trim: Whether spaces around labels are removed.
        expected: How a header is recognised.
        like: An earlier file's layout, which this one may share.
        fit: Rates a choice of columns, where `like` and the usual order differ.
    """
    nodes = None
    is_path = isinstance(source, str | os.PathLike)
    if is_path and (reader := graph_files.reader_for(source)):
        table, nodes = reader(source)
    elif is_path and suffix(Path(source)) in rdf.FORMATS:
        table, prefixes = rdf.read_rdf(source, literals=settings.literals)
        heads, relations, tails = table.columns
        return LabelledTriples(
            heads, relations, tails, table.notes, table.where, prefixes=prefixes
        )
    else:
        seen = [like.names] if like and like.names else []
        table = read_table(
            source,
            replace(expected, given=settings.columns or (), seen=seen),
            header=settings.header,
            delimiter=settings.delimiter,
            likely_delimiter=like.delimiter if like else None,
        )
    layout = _layout(table, settings.columns, like, fit)
    export = headers.matching_export(table.header or ())
    if export and export.node:
        table, nodes = _without_node_rows(table, export, layout.columns[0])
    triples = _from_table(table, layout, settings.truth, trim)
    return replace(triples, nodes=nodes)


def _layout(
    table: TextTable,
    given: Sequence[str] | None,
    like: Layout | None,
    fit: Callable[[TextTable, Sequence[int]], float] | None,
) -> Layout:
    def layout(places: Sequence[int], by_name: bool) -> Layout:
        return Layout(tuple(places), table.header, by_name, table.delimiter)

    if given:
        return layout(chosen_columns(table, given), not "".join(given).isdecimal())
    if like and like.names and all(table.find(n) is not None for n in like.names):
        return layout([table.find(name) or 0 for name in like.names], True)
    if named := named_columns(table):
        return layout(named, True)
    width, options = len(table.columns), []
    if like and max(like.columns, default=width) < width:
        options.append(like.columns)
    if fit and width == 3:
        options.insert(0 if like and like.by_name else len(options), (0, 1, 2))
    if fit and options:
        return layout(max(options, key=lambda places: fit(table, places)), False)
    if options and like and not like.by_name and len(table.filled_columns()) < 4:
        return layout(options[0], False)
    return layout(columns_by_order(table), False)


def _from_table(
    table: TextTable, layout: Layout, truth_column: str | None, trim: bool
) -> LabelledTriples:
    places = list(layout.columns)
    head, tail = places[0], places[-1]
    verdict = truth.verdict_column(table, places, truth_column)
    beside = {
        detail: [table.beside(end, endings) for end in (head, tail)]
        for detail, endings in layouts.BESIDE.items()
    }
    extra = {at for both in beside.values() for at in both if at is not None} - {
        *places
    }
    table = table.with_a_row_for_each_item(places)
    if trim:
        table = table.trimmed([*places, *extra])
    table = _noting_columns(table, places, {verdict, *extra})

    details = {}
    for detail, both in beside.items():
        cells = [
            table.first_items(at) if at in extra else _id_space(table, end, detail)
            for at, end in zip(both, (head, tail), strict=True)
        ]
        if any(column is not None for column in cells):
            blank = repeated("", len(table))
            details[detail] = pa.concat_arrays([c or blank for c in cells])
    is_false = None
    if verdict is not None:
        is_false = truth.false_rows(table, verdict)
        table = table.noting(
            f"{table.name(verdict)} marks {counted(int(is_false.sum()), 'row')} as "
            "false. They are kept as known negatives, and are never facts."
        )
    names = [layouts.plain(table.header[at]) for at in places] if table.header else [""]
    return LabelledTriples(
        table.labels(head, "head"),
        table.labels(places[1], "relation")
        if len(places) == 3
        else repeated(ONLY_RELATION, len(table)),
        table.labels(tail, "tail"),
        table.notes,
        table.where,
        layout,
        is_false,
        details,
        ends_are_ids=not names[0].endswith(layouts.NAME_ENDINGS),
    )


def _id_space(table: TextTable, end: int, detail: str) -> pa.Array | None:
    """Neo4j names a column's type in its header, as in ":START_ID(Person)"."""
    name = table.header[end] if table.header else ""
    if detail == "types" and ":" in name and name.endswith(")") and "(" in name:
        return repeated(name[name.rindex("(") + 1 : -1], len(table))
    return None


def _noting_columns(table: TextTable, places: list[int], read: set) -> TextTable:
    if table.header is None and places == [0, 1, 2] and len(table.columns) == 3:
        return table
    roles = "head, relation and tail" if len(places) == 3 else "head and tail"
    note = f"{roles} are {', '.join(map(table.name, places))}"
    if len(places) == 2:
        note += f"; the one relation is called {ONLY_RELATION!r}"
    if unused := [at for at in range(len(table.columns)) if at not in {*places, *read}]:
        shown = ", ".join(map(table.name, unused[:8])) + ", ..." * (len(unused) > 8)
        note += f"; {counted(len(unused), 'other column')} went unused ({shown})"
    return table.noting(f"{note}.")


def _without_node_rows(
    table: TextTable, export: layouts.Export, head: int
) -> tuple[TextTable, Vocabulary | None]:
    """Some exports hold nodes and edges in one table. The nodes give the details."""
    key, kind, name = (
        headers.column_matching(table.header or (), pattern)
        for pattern in (export.node, export.node_type, export.node_name)
    )
    is_node = numbers(pc.binary_length(table.columns[head])) == 0
    if key is None or not is_node.any():
        return table, None
    if is_node.all():
        raise JaxkgError(f"{table.source} has nodes but no relationships.")
    rows = table.keeping(is_node)
    nodes = Vocabulary(
        rows.labels(key, "id"),
        names=None if name is None else rows.first_items(name),
        types=None if kind is None else pc.utf8_ltrim(rows.first_items(kind), ":"),
    )
    note = f"{counted(len(rows), 'node row')} gave names and types."
    return table.keeping(~is_node).noting(note), nodes


def read_labels(source: Any) -> list[str]:
    """A list of labels, one a row, with or without a header such as `id`."""
    in_file = isinstance(source, str | os.PathLike)
    table = read_table(source, Expected(1, sure=layouts.LISTS if in_file else ()))
    used = table.filled_columns()
    place = used[0] if len(used) == 1 else table.find(*layouts.LISTS)
    if place is None:
        raise JaxkgError(
            f"{table.source} should list one label a row, but has several columns "
            f"({table.describe_columns()}). Keep one, or name it 'id' in a header."
        )
    return table.trimmed([place]).labels(place, "label").to_pylist()
