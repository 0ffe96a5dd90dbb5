"""Rows of results: a sequence of dicts that shows as a table and saves to a file."""

import functools
import html
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from tabulate import tabulate

from jaxkg.data.arrays import indices
from jaxkg.results.files import Writer, as_dicts, write_tables
from jaxkg.store.inputs import HasInputs

_SHOWN = 60


class Rows(HasInputs, Sequence[dict[str, Any]]):
    """A sequence of dicts that prints as a table. `note` says how to read it."""

    def __init__(
        self,
        source: pa.Table | Callable[[], Iterator[pa.Table]],
        note: str = "",
        writers: Mapping[str, Writer] | None = None,
    ) -> None:
        """`source` may make the rows in parts, which `save` never holds at once."""
        self._source, self.note, self._writers = source, note, writers

    @property
    def writers(self) -> dict[str, Writer]:
        """By file ending, beside the formats of any table."""
        page = functools.partial(_write_page, self.note)
        return {".html": page, **(self._writers or {})}

    @property
    def _table(self) -> pa.Table:
        if callable(self._source):
            self._source = pa.concat_tables(self._source())
        return self._source

    def tables(self) -> Iterator[pa.Table]:
        """The rows as one or more Arrow tables, made as they are asked for."""
        return self._source() if callable(self._source) else iter([self._source])

    def __len__(self) -> int:
        return self._table.num_rows

    def __getitem__(self, index: Any) -> Any:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return Rows(self._table.take(indices(chosen)), self.note, self._writers)
        return self._table.slice(chosen, 1).to_pylist()[0]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return as_dicts(self._table)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def to_arrow(self) -> pa.Table:
        return self._table

    def to_pandas(self) -> Any:
        return self._table.to_pandas()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes .tsv, .csv, .jsonl, .parquet or .html, by the path's ending.

        Predictions may also be .nt, .ttl, .neo4j.csv or .neo4j-nodes.csv.
        """
        write_tables(self.tables(), path, self.writers)

    def __str__(self) -> str:
        return self._render(self, "simple")

    def __repr__(self) -> str:
        return f"{self._render(self[:_SHOWN], 'simple')}\n{self.note}".rstrip()

    def _repr_html_(self) -> str:
        note = f"<p>{html.escape(self.note)}</p>" if self.note else ""
        return self._render(self[:_SHOWN], "html") + note

    def _render(self, rows: "Rows", style: str) -> str:
        schema = self._table.schema
        # Sentences would make a terminal's table too wide, so they go under their row.
        is_text = style == "simple"
        below = [n for n in schema.names if is_text and n.startswith("evidence_")]
        fields = [field for field in schema if field.name not in below]
        numeric = [
            pa.types.is_floating(f.type) or pa.types.is_integer(f.type) for f in fields
        ]
        # Cells are formatted here, so that a label such as 007 stays as it is.
        table = tabulate(
            [[_cell(row[field.name]) for field in fields] for row in rows],
            [field.name for field in fields],
            style,
            disable_numparse=True,
            colalign=["right" if n else "left" for n in numeric] if rows else None,
        )
        if below:
            lines = table.split("\n")
            for place, row in enumerate(rows, 2):
                reasons = (reason for name in below for reason in row[name] or ())
                lines[place] += "".join(f"\n  - {_cell(text)}" for text in reasons)
            table = "\n".join(lines)
        rest = len(self) - len(rows)
        return f"{table}\n... and {rest:,} more rows" if rest else str(table)


def _write_page(note: str, tables: Iterator[pa.Table], path: Path) -> None:
    import jinja2

    def rows() -> Iterator[Any]:
        for number, table in enumerate(tables):
            yield from [table.column_names] if not number else []
            yield from (map(_cell, row.values()) for row in as_dicts(table))

    loader = jinja2.PackageLoader("jaxkg.results", ".")
    pages = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    page = pages.get_template("listing.html").stream(
        title="jaxkg", note=note, rows=rows()
    )
    page.dump(str(path), encoding="utf-8")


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
