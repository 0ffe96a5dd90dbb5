"""Rows of results: a sequence of dicts that shows as a table and saves to a file."""

import csv
import html
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tabulate import tabulate

from jaxkg.data.arrays import TEXT, indices, strings
from jaxkg.errors import JaxkgError
from jaxkg.runs.writing import delivering

_SHOWN = 60


class Rows(Sequence[dict[str, Any]]):
    def __init__(
        self, source: pa.Table | Callable[[], Iterator[pa.Table]], note: str = ""
    ) -> None:
        """`source` may make the rows in parts, which `save` never holds at once."""
        self._source, self.note = source, note

    @property
    def _table(self) -> pa.Table:
        if callable(self._source):
            self._source = pa.concat_tables(self._source())
        return self._source

    def tables(self) -> Iterator[pa.Table]:
        """The rows in one or more parts."""
        return self._source() if callable(self._source) else iter([self._source])

    def __len__(self) -> int:
        return self._table.num_rows

    def __getitem__(self, index: Any) -> Any:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return Rows(self._table.take(indices(chosen)), self.note)
        return self._table.slice(chosen, 1).to_pylist()[0]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for batch in self._table.to_batches(4096):
            yield from batch.to_pylist()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def to_arrow(self) -> pa.Table:
        return self._table

    def to_pandas(self) -> Any:
        return self._table.to_pandas()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes .tsv, .csv, .jsonl or .parquet, by the path's ending."""
        write_tables(self.tables(), path)

    def __str__(self) -> str:
        return self._render(self, "simple")

    def __repr__(self) -> str:
        return f"{self._render(self[:_SHOWN], 'simple')}\n{self.note}".rstrip()

    def _repr_html_(self) -> str:
        note = f"<p>{html.escape(self.note)}</p>" if self.note else ""
        return self._render(self[:_SHOWN], "html") + note

    def _render(self, rows: "Rows", style: str) -> str:
        schema = self._table.schema
        numeric = [
            pa.types.is_floating(f.type) or pa.types.is_integer(f.type) for f in schema
        ]
        # Cells are formatted here, so that a label such as 007 stays as it is.
        table = tabulate(
            [[_cell(value) for value in row.values()] for row in rows],
            schema.names,
            style,
            disable_numparse=True,
            colalign=["right" if n else "left" for n in numeric] if rows else None,
        )
        rest = len(self) - len(rows)
        return f"{table}\n... and {rest:,} more rows" if rest else str(table)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4f}"
    if isinstance(value, list):
        return "\n".join(map(_cell, value))
    text = "" if value is None else str(value)
    return text if text.isprintable() else repr(text)[1:-1]


def table_of(columns: Mapping[str, np.ndarray | pa.Array]) -> pa.Table:
    """`pyarrow.table`, without its slow import of pandas."""
    arrays = [column(c) if isinstance(c, np.ndarray) else c for c in columns.values()]
    return pa.Table.from_arrays(arrays, names=list(columns))


def column(values: np.ndarray, *, missing: np.ndarray | None = None) -> pa.Array:
    """Numbers or booleans as an Arrow array, with nulls where they are `missing`."""

    def buffer(array: np.ndarray) -> pa.Buffer:
        packed = np.packbits(array, bitorder="little") if array.dtype == bool else array
        return pa.py_buffer(np.ascontiguousarray(packed))

    present = buffer(~missing) if missing is not None and missing.any() else None
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [present, buffer(values)])


def write_tables(tables: Iterable[pa.Table], path: str | os.PathLike[str]) -> int:
    """Streams tables of one schema into one file, and counts the rows."""
    suffix = Path(path).suffix.lower()
    if suffix not in _WRITERS:
        raise JaxkgError(f"Cannot write {path}: end it in {', '.join(_WRITERS)}.")
    sizes = []

    def counting() -> Iterator[pa.Table]:
        for table in tables:
            sizes.append(table.num_rows)
            yield table

    with delivering(path) as draft:
        _WRITERS[suffix](counting(), draft)
    return sum(sizes)


def _write_parquet(tables: Iterator[pa.Table], path: Path) -> None:
    import pyarrow.parquet

    first = next(tables)
    with pyarrow.parquet.ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def _write_json_lines(tables: Iterator[pa.Table], path: Path) -> None:
    with path.open("w", encoding="utf-8") as file:
        for table in tables:
            file.writelines(json.dumps(row) + "\n" for row in Rows(table))


def _records(tables: Iterator[pa.Table]) -> Iterator[Iterable[Any]]:
    for number, table in enumerate(tables):
        if not number:
            yield table.column_names
        yield from (row.values() for row in Rows(_flat(table)))


def _flat(table: pa.Table) -> pa.Table:
    """Joins each list of texts into one cell."""
    columns = [
        pc.binary_join(cells, " | ") if pa.types.is_list(cells.type) else cells
        for cells in table.columns
    ]
    return pa.Table.from_arrays(columns, names=table.column_names)


def tab_separated(tables: Iterable[pa.Table]) -> Iterator[str]:
    """A machine format: every label exactly as given, and no quoting."""
    tab = strings(["\t"])[0]
    for number, table in enumerate(tables):
        if not number:
            yield "\t".join(table.column_names) + "\n"
        for batch in _flat(table).to_batches(2**16):
            cells = [values.cast(TEXT) for values in batch.columns]
            lines = pc.binary_join_element_wise(*cells, tab, null_handling="replace")
            text = "".join(line + "\n" for line in lines.to_pylist())
            if sum(map(text.count, "\t\n\r")) != len(cells) * len(lines):
                raise JaxkgError(
                    "Tab-separated text cannot hold a label with a tab or line break. "
                    "Write a .parquet or .jsonl file."
                )
            yield text


def _write_tsv(tables: Iterator[pa.Table], path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(tab_separated(tables))


def _write_csv(tables: Iterator[pa.Table], path: Path) -> None:
    """For spreadsheets: text that would run as a formula gets a leading apostrophe."""

    def as_text(value: Any) -> Any:
        risky = isinstance(value, str) and value.lstrip().startswith(tuple("=+-@"))
        return f"'{value}" if risky else value

    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows(map(as_text, row) for row in _records(tables))


_WRITERS = {
    ".tsv": _write_tsv,
    ".csv": _write_csv,
    ".jsonl": _write_json_lines,
    ".parquet": _write_parquet,
}
