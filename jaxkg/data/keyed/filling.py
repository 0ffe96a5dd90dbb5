"""Writes the user's own table back, with its blanks filled."""

import csv
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Float, Int32

from jaxkg.data.arrays import flags, indices, strings
from jaxkg.data.dataset import Dataset, Triples
from jaxkg.data.headers import is_number
from jaxkg.data.keyed.cells import is_blank
from jaxkg.data.records import ITEM
from jaxkg.data.schema import FACT_KINDS, Column, KeyedTable


def blank_cells(dataset: Dataset, table: KeyedTable) -> Int32[np.ndarray, "blanks 2"]:
    """The (head, relation) query of each blank cell, column by column."""
    queries = [dataset.train[:0, :2]]
    for column, cells in zip(table.columns, table.cells(), strict=True):
        relation, rows = _blanks(dataset, table, column, cells)
        heads = np.unique(table.entities[rows])
        queries.append(np.stack([heads, np.full_like(heads, relation)], axis=1))
    return np.concatenate(queries)


def filled_table(
    dataset: Dataset,
    table: KeyedTable,
    predictions: Triples,
    probabilities: Float[np.ndarray, " triples"],
) -> pa.Table:
    """The table's rows and columns, each blank with its likeliest prediction.

    A column that had blanks is followed by "COLUMN_probability", which is null for a
    given cell. A number or date is filled with its range.
    """
    names = {column.name for column in table.columns}
    result = {}
    for column, cells in zip(table.columns, table.cells(), strict=True):
        relation, rows = _blanks(dataset, table, column, cells)
        result[column.name] = _with_lists_joined(cells)
        if not len(rows):
            continue
        offered = np.flatnonzero(predictions[:, 1] == relation)
        offered = offered[np.argsort(probabilities[offered], kind="stable")]
        best = np.full(len(dataset.entities), -1)
        best[predictions[offered, 0]] = offered  # The likeliest comes last, and stays.
        rows = rows[best[table.entities[rows]] >= 0]
        chosen = best[table.entities[rows]]
        places, odds = np.arange(len(cells)), np.full(len(cells), np.nan)
        places[rows], odds[rows] = (
            len(cells) + np.arange(len(rows)),
            probabilities[chosen],
        )
        answers = _as_cells(dataset, column, predictions[chosen, 2])
        both = pa.concat_arrays([result[column.name], answers])
        result[column.name] = both.take(indices(places))
        beside = f"{column.name}_probability"
        while beside in names:
            beside += "_"
        result[beside] = pa.array(odds, from_pandas=True)
    return pa.table(result)


def write_filled(filled: pa.Table, path: Path, delimiter: str = ",") -> None:
    """Writes a `filled_table` for a spreadsheet. No given cell changes.

    A filled cell that a spreadsheet would run as a formula gets an apostrophe.
    """
    point = "," if delimiter == ";" else "."
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter)
        writer.writerow(filled.column_names)
        for batch in filled.to_batches(1 << 14):
            columns = [column.to_pylist() for column in batch.columns]
            for place, column in enumerate(batch.columns):
                if not pa.types.is_floating(column.type):
                    continue
                cells, odds = columns[place - 1], columns[place]
                for row in np.flatnonzero(flags(column.is_valid())):
                    odds[row] = f"{odds[row]:.3f}".replace(".", point)
                    if cells[row].startswith(tuple("=+-@")) and not is_number(
                        cells[row]
                    ):
                        cells[row] = f"'{cells[row]}"
            writer.writerows(zip(*columns, strict=True))


def _blanks(
    dataset: Dataset, table: KeyedTable, column: Column, cells: pa.Array
) -> tuple[int, np.ndarray]:
    """A column's relation, and the rows in which it could be filled."""
    relation = int(dataset.relations.ids([column.relation])[0])
    if column.kind not in FACT_KINDS or relation < 0:
        return relation, np.zeros(0, int)
    blank = is_blank(cells, column.kind, tuple(table.blanks))
    return relation, np.flatnonzero(blank & (table.entities >= 0))


def _as_cells(dataset: Dataset, column: Column, tails: np.ndarray) -> pa.Array:
    """Entities as that column spells them."""
    if column.kind == "link":
        labels = dataset.entities.take(tails)
        return strings(label.removeprefix(f"{column.type}:") for label in labels)
    texts, scale = (
        dataset.entities.shown(tails),
        dataset.schema.scales.get(column.relation),
    )
    if scale and scale.spelling == "comma":
        return strings(text.replace(".", ",") for text in texts)
    return strings(texts)


def _with_lists_joined(cells: pa.Array) -> pa.Array:
    if not pc.starts_with(cells, ITEM).true_count:
        return cells
    return pc.replace_substring(pc.utf8_ltrim(cells, ITEM), ITEM, "; ")
