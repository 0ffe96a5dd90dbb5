"""Sources whose cells have types: Parquet, spreadsheets, JSON and Python objects."""

import datetime
import itertools
import json
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxkg.data.arrays import strings
from jaxkg.data.delimited import read_utf8
from jaxkg.data.files import counted
from jaxkg.errors import JaxkgError

# A cell that is a list has this before each item. No text file may hold it.
ITEM = "\0"
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_MOST_DEPTH = 32
# Where a JSON document that is one object keeps its rows.
_ROW_LISTS = ("edges", "links", "relationships", "triples", "facts", "rows", "data")


@dataclass
class Grid:
    """A source's cells as text, before blank rows and the header are looked for."""

    columns: list[pa.Array]
    header: tuple[str, ...] | None
    lines: np.ndarray
    unit: str
    form: str  # How the source was read, in words.
    titles: list[list[str]] = field(default_factory=list)
    delimiter: str | None = None
    may_have_titles: bool = False

    @property
    def has_lists(self) -> bool:
        return self.delimiter is None and any(
            pc.starts_with(column, ITEM).true_count for column in self.columns
        )


def from_memory(source: Any) -> tuple[str, Grid]:
    """What to call an object in messages, and its cells."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(source, pandas.DataFrame):
        columns = [_from_series(series) for _, series in source.items()]
        named = any(isinstance(name, str) for name in source.columns)
        header = tuple(map(str, source.columns)) if named else None
        return "the DataFrame", _from_columns(columns, header, "in memory")
    if hasattr(source, "__arrow_c_stream__"):
        table = pa.table(source)
        header = tuple(table.column_names)
        return "the table", _from_columns(table.columns, header, "in memory")
    if isinstance(source, Iterable) and not isinstance(source, Mapping | bytes):
        rows = list(source)
        return "the list", from_rows(rows, range(1, len(rows) + 1), "row", "in memory")
    raise JaxkgError(
        f"Cannot read data from a {type(source).__name__}. Give a path, a DataFrame, "
        "an Arrow table or a list of tuples."
    )


def _read_parquet(path: Path) -> Grid:
    import pyarrow.parquet as pq

    with pq.ParquetFile(path) as file:
        table = file.read()
    # pandas saves its row index as a column of this name.
    table = table.drop_columns([n for n in table.column_names if "__index_level" in n])
    return _from_columns(table.columns, tuple(table.column_names), "Parquet")


def read_sheets(path: Path) -> dict[str, Grid]:
    """A workbook's visible sheets that are not empty, by name."""
    import python_calamine as calamine

    try:
        with calamine.CalamineWorkbook.from_path(path) as book:
            sheets = {
                sheet.name: book.get_sheet_by_name(sheet.name).to_python(False)
                for sheet in book.sheets_metadata
                if sheet.visible == calamine.SheetVisibleEnum.Visible
                and sheet.typ == calamine.SheetTypeEnum.WorkSheet
            }
    except calamine.CalamineError as error:
        raise JaxkgError(f"{path} cannot be read as a spreadsheet: {error}") from error
    grids = {
        name: from_rows(rows, range(1, len(rows) + 1), "row", f"sheet {name!r}")
        for name, rows in sheets.items()
        if rows
    }
    if not grids:
        raise JaxkgError(f"{path} is empty.")
    return {name: replace(grid, may_have_titles=True) for name, grid in grids.items()}


def _read_spreadsheet(path: Path) -> Grid:
    """Reads the sheet with most rows; others tend to be covers and notes."""
    sheets = read_sheets(path)
    grid = sheets.pop(max(sheets, key=lambda name: len(sheets[name].lines)))
    if sheets:
        grid.form += f" (the longest; not {', '.join(map(repr, sheets))})"
    return grid


def _read_json(path: Path) -> Grid:
    """JSON Lines, or one JSON list of rows. Numbers keep their spelling."""
    content, encoding = read_utf8(path)
    decoder = json.JSONDecoder(parse_int=str, parse_float=str)

    def decode(text: str) -> Any:
        try:
            return decoder.decode(text)
        except RecursionError:
            raise JaxkgError(f"{path} is nested too deeply to be a table.") from None

    lines, rows = [], []
    for number, line in enumerate(content.splitlines(), 1):
        try:
            if line.strip():
                rows.append(decode(line.decode()))
                lines.append(number)
        except json.JSONDecodeError as error:
            if rows:
                raise _bad_json(path, number, error) from error
            try:
                rows, lines = [decode(content.decode())], [1]
            except json.JSONDecodeError as whole:
                raise _bad_json(path, whole.lineno, whole) from whole
            break
    only = rows[0] if len(rows) == 1 else None
    if isinstance(only, dict):
        lists = (only.get(key) for key in _ROW_LISTS)
        only = next((rows for rows in lists if isinstance(rows, list)), None)
    if isinstance(only, list) and all(isinstance(row, list | dict) for row in only):
        return from_rows(only, range(1, len(only) + 1), "row", f"JSON in {encoding}")
    return from_rows(rows, lines, "line", f"JSON Lines in {encoding}")


def _bad_json(path: Path, line: int, error: json.JSONDecodeError) -> JaxkgError:
    return JaxkgError(f"{path}, line {line}: not valid JSON ({error.msg}).")


READERS: dict[str, Callable[[Path], Grid]] = {
    **dict.fromkeys((".parquet", ".pq"), _read_parquet),
    **dict.fromkeys(WORKBOOKS, _read_spreadsheet),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), _read_json),
}


def from_rows(rows: list[Any], lines: Sequence[int], unit: str, form: str) -> Grid:
    header = None
    if rows and all(isinstance(row, Mapping) for row in rows):
        rows = [_flattened(row) for row in rows]
        keys = list(dict.fromkeys(key for row in rows for key in row))
        header = tuple(map(str, keys))
        cells: Iterable = ([row.get(key) for row in rows] for key in keys)
    else:
        sequences = (list, tuple, np.ndarray)
        rows = [row if isinstance(row, sequences) else [row] for row in rows]
        cells = itertools.zip_longest(*rows)
    columns, retyped = [], 0
    for column in cells:
        retyped += sum(not isinstance(cell, str | None) for cell in column)
        columns.append(strings(map(_text, column)))
    return Grid(columns, header, np.array(lines), unit, form + _retyped(retyped))


def _flattened(row: Mapping, depth: int = 0) -> Mapping:
    """{"start": {"id": 7}} becomes {"start.id": 7}."""
    if depth > _MOST_DEPTH or not any(isinstance(v, dict) for v in row.values()):
        return row
    flat: dict = {}
    for key, value in row.items():
        if isinstance(value, dict):
            inner = _flattened(value, depth + 1)
            flat |= {f"{key}.{name}": cell for name, cell in inner.items()}
        else:
            flat[key] = value
    return flat


def _from_series(series: Any) -> pa.Array:
    try:
        return pa.array(series)
    except (pa.ArrowException, OverflowError):  # Cells of mixed types.
        return strings(map(_text, series.astype(object).where(series.notna(), None)))


def _from_columns(columns: list, header: tuple[str, ...] | None, form: str) -> Grid:
    texts, retyped = [], 0
    for column in columns:
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        is_text = "string" in str(column.type) and not pa.types.is_nested(column.type)
        if is_text or pa.types.is_integer(column.type):
            texts.append(pc.fill_null(strings(column), ""))
        else:
            texts.append(strings(map(_text, column.to_pylist())))
        retyped += 0 if is_text else len(column) - column.null_count
    lines = np.arange(1, len(texts[0]) + 1 if texts else 1)
    return Grid(texts, header, lines, "row", form + _retyped(retyped))


def _retyped(count: int) -> str:
    return f" ({counted(count, 'typed cell')} read as text)" if count else ""


def _text(cell: Any, depth: int = 0) -> str:
    """A cell as a spreadsheet shows it: 7 and not 7.0, a date with no midnight."""
    if isinstance(cell, str):
        return cell
    if depth > _MOST_DEPTH:
        raise JaxkgError(f"A cell has lists nested over {_MOST_DEPTH} deep.")
    if isinstance(cell, list | tuple | set | np.ndarray):
        return ITEM + ITEM.join(_text(item, depth + 1) for item in cell)
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if isinstance(cell, float | np.floating):
        return "" if np.isnan(cell) else str(int(cell) if cell.is_integer() else cell)
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")
    return "" if cell is None else str(cell)
