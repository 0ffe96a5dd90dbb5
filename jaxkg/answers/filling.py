"""`predict --fill`: the user's own table, with its blanks filled."""

import csv
import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Float, Int
from scipy.special import logsumexp

from jaxkg.answers.answerer import Answerer
from jaxkg.answers.queries import in_parts
from jaxkg.data.arrays import flags, indices, replaced, strings
from jaxkg.data.dataset import Dataset
from jaxkg.data.files import counted
from jaxkg.data.keyed.cells import is_blank
from jaxkg.data.records import ITEM
from jaxkg.data.schema import FACT_KINDS, Column, KeyedTable
from jaxkg.data.values import readings
from jaxkg.errors import JaxkgError, suggestion
from jaxkg.ranking.ranker import Filter
from jaxkg.results.files import as_dicts
from jaxkg.results.rows import Rows, column, table_of

_RIVALS = 64  # The answers that share a cell's probability. Later ones add little.


def filled(answerer: Answerer, name: str | None, relation: str | None) -> Rows:
    """A table's rows and columns, with "COLUMN_probability" after each filled one."""
    dataset = answerer.dataset
    only = None if relation is None else dataset.relations.id_of(relation)
    table = _chosen_table(dataset, name, only)
    taken, count = {own.name for own in table.columns}, 0
    columns: dict[str, pa.Array] = {}
    for own, cells in zip(table.columns, table.cells(), strict=True):
        columns[own.name] = _with_lists_joined(cells)
        asked = int(dataset.relations.ids([own.relation])[0])
        if own.kind not in FACT_KINDS or asked < 0 or only not in (None, asked):
            continue
        blank = is_blank(cells, own.kind, tuple(table.blanks))
        if not len(rows := np.flatnonzero(blank & (table.entities >= 0))):
            continue
        tails, chances = _likeliest(answerer, table.entities[rows], asked, own.single)
        rows, chances, tails = (x[tails >= 0] for x in (rows, chances, tails))
        answers = _as_cells(dataset, own, tails)
        columns[own.name] = replaced(columns[own.name], rows, answers)
        beside, odds = f"{own.name}_probability", np.full(len(cells), np.nan)
        while beside in taken:
            beside += "_"
        odds[rows], count = chances, count + len(rows)
        columns[beside] = column(odds, missing=np.isnan(odds))
    note = (
        f"Filled {counted(count, 'blank cell')}. A probability assumes that the cell "
        "should hold one of the values that its column has."
    )
    writer = functools.partial(_write_csv, table.delimiter)
    return Rows(table_of(columns), note, {".csv": writer})


def _chosen_table(dataset: Dataset, name: str | None, only: int | None) -> KeyedTable:
    tables = {table.name: table for table in dataset.schema.tables}
    if not tables:
        raise JaxkgError(
            "This run has no table to fill. Train on one with --data.key=COLUMN."
        )
    listed = ", ".join(tables)
    if name is not None and name not in tables:
        raise JaxkgError(
            f"There is no table {name!r} among {listed}.{suggestion(name, tables)}"
        )
    options = [tables[name]] if name else list(tables.values())
    if only is not None:
        (label,) = dataset.relations.take([only])
        options = [t for t in options if any(c.relation == label for c in t.columns)]
        if not options:
            raise JaxkgError(f"{label!r} is no column of {name or listed}.")
    if len(options) > 1:
        raise JaxkgError(f"Choose the table to fill with --table, from {listed}.")
    return options[0]


def _likeliest(
    answerer: Answerer, heads: np.ndarray, relation: int, single: bool
) -> tuple[Int[np.ndarray, " heads"], Float[np.ndarray, " heads"]]:
    """Each head's best tail, or -1, and its share of the query's softmax."""
    # Another row with the same key, or an update, may have given the cell's value.
    settled = answerer.denied if single else answerer.settled
    rules = Filter(settled, answerer.lacks_loops, answerer.types)
    queries = np.stack([heads, np.full_like(heads, relation)], axis=1)
    rivals = min(_RIVALS, len(answerer.dataset.entities))
    tails, chances = np.full(len(heads), -1), np.zeros(len(heads))
    for part in in_parts(len(heads), rivals):
        scores, ids = answerer.ranker.top(queries[part], rivals, rules)
        rows = np.flatnonzero(scores[:, 0] > -np.inf)
        tails[part][rows] = ids[rows, 0]
        chances[part][rows] = np.exp(scores[rows, 0] - logsumexp(scores[rows], axis=1))
    if single:
        rows, known = answerer.dataset.known_graph.answers(*queries.T)
        tails[rows], chances[rows] = known, 1
    return tails, chances


def _as_cells(dataset: Dataset, own: Column, tails: np.ndarray) -> pa.Array:
    """Entities as that column spells them."""
    if own.kind == "link":
        labels = dataset.entities.take(tails)
        return strings(label.removeprefix(f"{own.type}:") for label in labels)
    texts, scale = (
        dataset.entities.shown(tails),
        dataset.schema.scales.get(own.relation),
    )
    if scale and scale.spelling == "comma":
        return strings(text.replace(".", ",") for text in texts)
    return strings(texts)


def _with_lists_joined(cells: pa.Array) -> pa.Array:
    if not pc.starts_with(cells, ITEM).true_count:
        return cells
    return pc.replace_substring(pc.utf8_ltrim(cells, ITEM), ITEM, "; ")


def _write_csv(delimiter: str | None, tables: Iterator[pa.Table], path: Path) -> None:
    """A text file's given cells go back exactly as they came.

    Any other text that a spreadsheet would run as a formula gets an apostrophe.
    """
    table = pa.concat_tables(tables)
    names, was_text = table.column_names, delimiter is not None
    columns = [cells.combine_chunks() for cells in table.columns]
    is_new = np.zeros(len(table), bool)
    for place, cells in reversed(list(enumerate(columns))):
        if pa.types.is_floating(cells.type):  # It marks the filled cells before it.
            is_new, point = flags(cells.is_valid()), "," if delimiter == ";" else "."
            columns[place] = pc.replace_substring(
                strings(pc.round(cells, 3)), ".", point
            )
        else:
            columns[place] = _as_text(cells, is_new | (not was_text))
            is_new = np.zeros(len(table), bool)
    header = strings(names) if was_text else _as_text(strings(names), True)
    # Excel needs a byte-order mark for any other letters, but some programs trip on it.
    is_ascii = not any(pc.string_is_ascii(c).false_count for c in (header, *columns))
    with path.open(
        "w", encoding="ascii" if is_ascii else "utf-8-sig", newline=""
    ) as file:
        writer = csv.writer(file, delimiter=";" if delimiter == ";" else ",")
        writer.writerow(header.to_pylist())
        writer.writerows(row.values() for row in as_dicts(pa.table(columns, names)))


def _as_text(cells: pa.Array, chosen: np.ndarray | bool) -> pa.Array:
    rows = np.flatnonzero(
        flags(pc.match_substring_regex(cells, r"^\s*[=+@-]")) & chosen
    )
    rows = rows[~readings(cells.take(indices(rows)), "number").readable]
    escaped = pc.utf8_replace_slice(cells.take(indices(rows)), 0, 0, "'")
    return replaced(cells, rows, escaped)
