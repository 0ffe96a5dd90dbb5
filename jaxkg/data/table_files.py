"""The one reader for any table of strings: triples, text, classes and queries."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc

from jaxkg.data import delimited, records
from jaxkg.data.arrays import flags, indices, numbers, strings
from jaxkg.data.files import counted, opening, suffix
from jaxkg.data.headers import Expected, is_header, names_columns
from jaxkg.data.tables import TextTable
from jaxkg.errors import JaxkgError


def read_table(
    source: Any,
    expected: Expected,
    *,
    header: bool | None = None,
    delimiter: str | None = None,
    likely_delimiter: str | None = None,
) -> TextTable:
    """Reads a file, a DataFrame, an Arrow table, or a list of tuples or dicts.

    Title rows, blank rows and repeated headers are skipped and counted. Cells are
    left as they are: see `TextTable.trimmed` and `TextTable.labels`.

    Args:
        expected: Guides the search for the header and the delimiter.
        header: Whether the first row names the columns.
        delimiter: The character between fields, or its name.
        likely_delimiter: An earlier file's, which is preferred if it fits.
    """
    if header is False:
        expected = Expected(expected.least_columns)
    if not isinstance(source, str | os.PathLike):
        return as_table(*records.from_memory(source), expected, header)
    with opening(source) as path:
        if path.is_file() and not path.stat().st_size:
            raise JaxkgError(f"{path} is empty.")
        if reader := records.READERS.get(suffix(path)):
            grid = reader(path)
        else:
            grid = _read_text(path, expected, delimiter, likely_delimiter)
    return as_table(os.fspath(source), grid, expected, header)


def as_table(
    name: str, grid: records.Grid, expected: Expected, header: bool | None = None
) -> TextTable:
    """Finds the header among a source's cells, and drops what is not data."""
    table = TextTable(
        name,
        tuple(grid.columns),
        grid.header,
        grid.lines,
        grid.unit,
        delimiter=grid.delimiter,
        has_lists=grid.has_lists,
    )
    if not table.columns or not len(table):
        raise JaxkgError(f"{name} is empty.")

    def top() -> list[list[str]]:
        cells = (column[:200].to_pylist() for column in table.columns)
        return list(map(list, zip(*cells, strict=True)))

    titles = grid.titles
    if grid.may_have_titles:
        start = _start(rows := top(), expected)
        titles = [row for row in rows[:start] if _filled(row)]
        table = table.keeping(np.arange(len(table)) >= start)
    table, blank = _without_blank_rows(table)
    if titles and len(table) and "".join(table.row(-1)).strip() == "```":
        table = table.keeping(np.arange(len(table)) < len(table) - 1)  # A code fence.
    if table.header is None and len(table):
        if header is None:
            header = is_header(table.columns, top(), expected, table.where(0))
        if header:
            table = table.with_first_row_as_header()

    table = table.noting(f"{counted(len(table), 'row')}, {grid.form}.")
    if titles:
        shown = " ".join(titles[0]).strip()[:60]
        table = table.noting(
            f"skipped {counted(len(titles), 'title row')} ({shown!r})."
        )
    if blank:
        table = table.noting(f"skipped {counted(blank, 'blank row')}.")
    table = _without_repeated_headers(table)
    if not len(table):
        raise JaxkgError(
            f"{name} has a header but no rows." if table.header else f"{name} is empty."
        )
    if len(table.columns) < (least := expected.least_columns):
        raise JaxkgError(
            f"{table.where(0)}: found {counted(len(table.columns), 'column')} "
            f"({table.describe_columns()}), but at least {least} are needed. "
            "If another character separates the fields, pass --data.delimiter."
        )
    return table


def _read_text(
    path: Path, expected: Expected, given: str | None, likely: str | None
) -> records.Grid:
    content, encoding = delimited.read_utf8(path)
    delimited.check_row_sizes(path, content)
    if given is None:
        delimiter = delimited.choose_delimiter(path, content, expected, likely)
    else:
        delimiter = delimited.delimiter_named(given)
    if not (top := delimited.first_rows(content, delimiter)):
        raise JaxkgError(f"{path} is empty.")
    start = _start(top, expected) if expected.least_columns > 1 else 0
    width = max(1, delimited.usual(len(row) for row in top[start:] if _filled(row)))
    if names_columns(top[start], top[start + 1 :], expected):
        width = max(width, len(top[start]))
    form = f"{delimited.NAMES.get(delimiter, delimiter)}-separated {encoding}"
    quoting = delimited.has_quoted_fields(content, delimiter)
    if quoting and delimiter == "\t":
        form += " with quoted fields"
    columns, lines = delimited.read_columns(
        path, content, delimiter, skip=start, width=width, quoting=quoting
    )
    titles = [row for row in top[:start] if _filled(row)]
    return records.Grid(columns, None, lines, "line", form, titles, delimiter)


def _filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _start(rows: list[list[str]], expected: Expected) -> int:
    """The first row that is no title. A faulty row of data must not pass for one."""
    counts = [_filled(row) for row in rows]
    full = delimited.usual(counts[len(rows) // 2 :]) or max(counts)
    for start, row in enumerate(rows[:30]):
        set_apart = start > 0 and not counts[start - 1]
        below_titles = set_apart or max(counts[:start], default=0) < full
        if below_titles and names_columns(row, rows[start + 1 :], expected):
            return start
    for start, row in enumerate(rows[:-1]):
        is_remark = counts[start] == 1 or "".join(row).lstrip().startswith("#")
        is_title = counts[start] < full and (is_remark or not counts[start + 1])
        if counts[start] and not is_title:
            return start
    return len(rows) - 1 if counts[-1] else 0


def _without_blank_rows(table: TextTable) -> tuple[TextTable, int]:
    """Also gives the number of blank rows, apart from those that end the file."""
    rows = None  # Those that are blank so far; None is all of them.
    for column in table.columns:
        cells = column if rows is None else column.take(indices(rows))
        empty = numbers(pc.binary_length(cells)) == 0
        blank = np.flatnonzero(empty | flags(pc.utf8_is_space(cells)))
        rows = blank if rows is None else rows[blank]
    if rows is None or not len(rows):
        return table, 0
    kept = np.ones(len(table), bool)
    kept[rows] = False
    last = np.flatnonzero(kept).max(initial=0)
    return table.keeping(kept), int((rows < last).sum())


def _without_repeated_headers(table: TextTable) -> TextTable:
    """Files joined end to end repeat their header."""
    if table.header is None or len(table.columns) == 1:
        return table
    repeats = np.ones(len(table), bool)
    for name, column in zip(table.header, table.columns, strict=True):
        repeats &= flags(pc.is_in(pc.utf8_trim(column, " \ufeff"), strings([name])))
        if not repeats.any():
            return table
    note = f"skipped {counted(int(repeats.sum()), 'repeated header')}."
    return table.keeping(~repeats).noting(note)
