"""Rows of results: a sequence of dicts that shows as a table and saves to a file."""

import csv
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
from tabulate import tabulate

from jaxkg.errors import JaxkgError
from jaxkg.runs.writing import replacing

_SHOWN = 60


class Rows(Sequence[dict[str, Any]]):
    def __init__(self, table: pa.Table) -> None:
        self._table = table

    def __len__(self) -> int:
        return self._table.num_rows

    def __getitem__(self, index: Any) -> Any:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return Rows(self._table.take(pa.array(chosen, pa.int64())))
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
        write_tables([self._table], path)

    def __str__(self) -> str:
        return self._render(self, "simple")

    def __repr__(self) -> str:
        return self._render(self[:_SHOWN], "simple")

    def _repr_html_(self) -> str:
        return self._render(self[:_SHOWN], "html")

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
    text = "" if value is None else str(value)
    return text if text.isprintable() else repr(text)[1:-1]


def write_tables(tables: Iterable[pa.Table], path: str | os.PathLike[str]) -> None:
    """Streams tables of one schema into one file."""
    suffix = Path(path).suffix.lower()
    if suffix not in _WRITERS:
        raise JaxkgError(f"Cannot write {path}: end it in {', '.join(_WRITERS)}.")
    with replacing(path) as draft:
        _WRITERS[suffix](iter(tables), draft)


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
        yield from (row.values() for row in Rows(table))


def _write_tsv(tables: Iterator[pa.Table], path: Path) -> None:
    """A machine format: every label exactly as given, and no quoting."""
    with path.open("w", encoding="utf-8", newline="") as file:
        options: Any = {"quoting": csv.QUOTE_NONE, "quotechar": None}
        writer = csv.writer(file, delimiter="\t", lineterminator="\n", **options)
        try:
            writer.writerows(_records(tables))
        except csv.Error:
            raise JaxkgError(
                "A .tsv cannot hold a label with a tab or line break. Write .parquet."
            ) from None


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
