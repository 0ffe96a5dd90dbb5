"""The one reader for any table of strings: triples, text, classes and queries."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxkg.data import delimited, records
from jaxkg.data.arrays import flags, indices, may_be_padded, numbers, strings
from jaxkg.data.files import counted, opening, suffix
from jaxkg.errors import JaxkgError, suggestion

# Given a row and those below it, says whether the row names the columns.
HeaderTest = Callable[[list[str], list[list[str]]], bool]

MOST_LABEL_BYTES = 65_536


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of text, with "" for an empty cell, and the line of each row."""

    source: str
    columns: tuple[pa.Array, ...]
    header: tuple[str, ...] | None
    lines: np.ndarray
    unit: str = "line"
    notes: tuple[str, ...] = ()  # The first says how the source was read.

    def __len__(self) -> int:
        return len(self.lines)

    def where(self, row: int | np.integer) -> str:
        return f"{self.source}, {self.unit} {self.lines[row]}"

    def row(self, row: int) -> list[str]:
        return [column[row].as_py() for column in self.columns]

    def noting(self, note: str) -> "Table":
        return replace(self, notes=(*self.notes, f"{self.source}: {note}"))

    def keeping(self, rows: np.ndarray) -> "Table":
        chosen = indices(np.flatnonzero(rows))
        columns = tuple(column.take(chosen) for column in self.columns)
        return replace(self, columns=columns, lines=self.lines[rows])

    def with_first_row_as_header(self) -> "Table":
        header = tuple(cell.strip() for cell in self.row(0))
        columns = tuple(column[1:] for column in self.columns)
        return replace(self, columns=columns, header=header, lines=self.lines[1:])

    def describe_columns(self) -> str:
        """The first row, numbered, to show in a message."""
        cells = self.header or self.row(0)
        shown = [f"{n}: {cell[:40]!r}" for n, cell in enumerate(cells[:12], 1)]
        return ", ".join(shown) + (", ..." if len(cells) > 12 else "")

    def find(self, *names: str) -> int | None:
        """The column that has the first of these names, in any case and spacing."""
        header = [plain(cell) for cell in self.header or ()]
        for name in map(plain, names):
            if header.count(name) > 1:
                raise JaxkgError(
                    f"{self.source} has more than one column named {name!r} "
                    f"({self.describe_columns()}). Rename one, or choose by position."
                )
            if name in header:
                return header.index(name)
        return None

    def choose(self, wanted: Sequence[str]) -> list[int]:
        """Columns by name or position. Positions start at 1, unless one is 0."""
        wanted = [str(name).strip() for name in wanted]
        first = 0 if "0" in wanted else 1
        places = []
        for name in wanted:
            place = int(name) - first if name.isdecimal() else self.find(name)
            if place is None or place >= len(self.columns):
                raise JaxkgError(
                    f"{self.source} has no column {name!r}; its columns are "
                    f"{self.describe_columns()}.{suggestion(name, self.header or ())}"
                )
            places.append(place)
        return places

    def trimmed(self, places: Iterable[int]) -> "Table":
        """Removes spaces around the cells of these columns, and counts the cells."""
        columns, count = list(self.columns), 0
        for place in (place for place in places if may_be_padded(columns[place])):
            bare = pc.utf8_trim_whitespace(columns[place])
            changed = pc.not_equal(*map(pc.binary_length, (bare, columns[place])))
            if changed.true_count:
                columns[place], count = bare, count + changed.true_count
        table = replace(self, columns=tuple(columns))
        note = f"trimmed spaces around {counted(count, 'field')}."
        return table.noting(note) if count else self

    def labels(self, place: int, role: str) -> pa.Array:
        """A column in which no cell is empty or too long."""
        lengths = numbers(pc.binary_length(self.columns[place]))
        if (empty := np.flatnonzero(lengths == 0)).size:
            others = f" ({len(empty):,} rows lack one)" if len(empty) > 1 else ""
            raise JaxkgError(
                f"{self.where(empty[0])}: the {role} is empty or missing{others}. "
                "Fill it in or remove the row."
            )
        if lengths.max(initial=0) > MOST_LABEL_BYTES:
            raise JaxkgError(
                f"{self.where(lengths.argmax())}: the {role} has {lengths.max():,} "
                f"bytes, and a label may have at most {MOST_LABEL_BYTES:,}."
            )
        return self.columns[place]


def plain(name: str) -> str:
    """A column's name without case, spacing or punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold()) or name


def read_table(
    source: Any,
    *,
    least_columns: int,
    is_header: HeaderTest,
    header: bool | None = None,
    delimiter: str | None = None,
) -> Table:
    """Reads a file, a DataFrame, an Arrow table, or a list of tuples or dicts.

    Title rows, blank rows and repeated headers are skipped and counted. Cells are
    left as they are: see `Table.trimmed` and `Table.labels`.

    Args:
        least_columns: A table with fewer is refused. It also guides the delimiter.
        is_header: Recognises the header row, unless `header` settles the matter.
        header: Whether the first row names the columns.
        delimiter: The character between fields, or its name.
    """
    if header is False:
        is_header = lambda row, below: False  # noqa: E731
    if not isinstance(source, str | os.PathLike):
        name, grid = records.from_memory(source)
    else:
        name = os.fspath(source)
        with opening(source) as path:
            if path.is_file() and not path.stat().st_size:
                raise JaxkgError(f"{path} is empty.")
            if reader := records.READERS.get(suffix(path)):
                grid = reader(path)
            else:
                grid = _read_text(path, delimiter, least_columns, is_header)
    table = Table(name, tuple(grid.columns), grid.header, grid.lines, grid.unit)
    if not table.columns or not len(table):
        raise JaxkgError(f"{name} is empty.")

    titles = grid.titles
    if grid.may_have_titles:
        top = [table.row(row) for row in range(min(len(table), 200))]
        start = _start(top, is_header)
        titles = [row for row in top[:start] if _filled(row)]
        table = table.keeping(np.arange(len(table)) >= start)
    table, blank = _without_blank_rows(table)
    if table.header is None and len(table):
        first, *below = (table.row(row) for row in range(min(len(table), 200)))
        if header or is_header(first, below):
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
    if len(table.columns) < least_columns:
        raise JaxkgError(
            f"{table.where(0)}: found {counted(len(table.columns), 'column')} "
            f"({table.describe_columns()}), but at least {least_columns} are needed. "
            "If another character separates the fields, pass --data.delimiter."
        )
    return table


def _read_text(
    path: Path, delimiter: str | None, least: int, is_header: HeaderTest
) -> records.Grid:
    content, encoding = delimited.read_utf8(path)
    delimited.check_row_sizes(path, content)
    delimiter = delimited.choose_delimiter(path, content, delimiter, least)
    if not (top := delimited.first_rows(content, delimiter)):
        raise JaxkgError(f"{path} is empty.")
    start = _start(top, is_header) if least > 1 else 0
    width = max(1, delimited.usual(len(row) for row in top[start:] if _filled(row)))
    if is_header(top[start], top[start + 1 :]):
        width = max(width, len(top[start]))
    form = f"{delimited.NAMES.get(delimiter, delimiter)}-separated {encoding}"
    quoting = delimited.has_quoted_fields(content, delimiter)
    if quoting and delimiter == "\t":
        form += " with quoted fields"
    columns, lines = delimited.read_columns(
        path, content, delimiter, skip=start, width=width, quoting=quoting
    )
    titles = [row for row in top[:start] if _filled(row)]
    return records.Grid(columns, None, lines, "line", form, titles)


def _filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _start(rows: list[list[str]], is_header: HeaderTest) -> int:
    """The first row that is no title. A faulty row of data must not pass for one."""
    counts = [_filled(row) for row in rows]
    full = delimited.usual(counts[len(rows) // 2 :]) or max(counts)
    for start, row in enumerate(rows[:30]):
        set_apart = start > 0 and not counts[start - 1]
        if (set_apart or max(counts[:start], default=0) < full) and is_header(
            row, rows[start + 1 :]
        ):
            return start
    for start, row in enumerate(rows[:-1]):
        is_remark = counts[start] == 1 or "".join(row).lstrip().startswith("#")
        is_title = counts[start] < full and (is_remark or not counts[start + 1])
        if counts[start] and not is_title:
            return start
    return len(rows) - 1 if counts[-1] else 0


def _without_blank_rows(table: Table) -> tuple[Table, int]:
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


def _without_repeated_headers(table: Table) -> Table:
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
