"""Writing tables as .tsv, .csv, .jsonl or .parquet, a part at a time."""

import csv
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from jaxkg.data.arrays import TEXT, strings
from jaxkg.errors import JaxkgError
from jaxkg.store.outputs import delivering

Writer = Callable[[Iterator[pa.Table], Path], None]


def as_dicts(table: pa.Table) -> Iterator[dict[str, Any]]:
    for batch in table.to_batches(4096):
        yield from batch.to_pylist()


def write_tables(
    tables: Iterable[pa.Table],
    path: str | os.PathLike[str],
    own: Mapping[str, Writer] | None = None,
) -> int:
    """Streams tables of one schema into one file, and counts the rows.

    Args:
        own: Further writers for these rows, by file ending.
    """
    writers = {**_WRITERS, **(own or {})}
    name = Path(path).name.lower()
    if not (suffix := max(filter(name.endswith, writers), key=len, default="")):
        raise JaxkgError(f"Cannot write {path}: end it in {', '.join(writers)}.")
    sizes = []

    def counting() -> Iterator[pa.Table]:
        for table in tables:
            sizes.append(table.num_rows)
            yield table

    with delivering(path) as draft:
        writers[suffix](counting(), draft)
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
            file.writelines(json.dumps(row) + "\n" for row in as_dicts(table))


def _records(tables: Iterator[pa.Table]) -> Iterator[Iterable[Any]]:
    for number, table in enumerate(tables):
        if not number:
            yield table.column_names
        yield from (row.values() for row in as_dicts(_flat(table)))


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


_WRITERS: dict[str, Writer] = {
    ".tsv": _write_tsv,
    ".csv": _write_csv,
    ".jsonl": _write_json_lines,
    ".parquet": _write_parquet,
}
