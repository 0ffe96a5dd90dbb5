"""Opens the tables of a file, a folder, a workbook or a SQLite database."""

import os
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from jaxkg.config.data import DataSettings
from jaxkg.data import records
from jaxkg.data.files import opening, suffix
from jaxkg.data.headers import Expected
from jaxkg.data.table_files import as_table, read_table
from jaxkg.data.tables import TextTable
from jaxkg.errors import JaxkgError
from jaxkg.store.inputs import fetched

_DATABASES = (".sqlite", ".sqlite3", ".db", ".db3")
_TABLES = (".csv", ".tsv", ".tab", *records.READERS)


@dataclass(frozen=True, eq=False)
class Source:
    name: str
    table: TextTable
    key: str | None = None  # What a database declares.
    links: dict[str, str] | None = None  # And its foreign keys: a table for a column.


def is_database(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) and suffix(Path(source)) in _DATABASES


def open_tables(
    source: Any, settings: DataSettings, names: Sequence[Sequence[str]]
) -> tuple[list[Source], list[str]]:
    """Each table, and notes on what was passed over.

    Args:
        names: Sets of column names, any of which marks the header among title rows.
    """
    expected = Expected(2, seen=names)
    header = settings.header is not False

    def read(source: Any) -> TextTable:
        return read_table(source, expected, header=header, delimiter=settings.delimiter)

    if not isinstance(source, str | os.PathLike):
        return [Source("table", _named(read(source)))], []
    if (folder := Path(fetched(source)).expanduser()).is_dir():
        files = [p for p in sorted(folder.iterdir()) if p.name[0] not in ".~"]
        found = [
            open_tables(path, settings, names)
            for path in files
            if suffix(path) in _TABLES
        ]
        if not found:
            raise JaxkgError(f"{folder} holds no table, such as a .csv or .xlsx file.")
        notes = [note for _, notes in found for note in notes]
        if unread := [path.name for path in files if suffix(path) not in _TABLES]:
            notes.append(f"{folder}: did not read {', '.join(unread[:20])}.")
        return [table for tables, _ in found for table in tables], notes
    with opening(source) as path:
        if is_database(path):
            return _read_database(path), []
        if suffix(path) not in records.WORKBOOKS:
            return [Source(path.name.split(".")[0], _named(read(source)))], []
        tables, faults = [], []
        for name, grid in records.read_sheets(path).items():
            try:
                table = as_table(f"{source}, sheet {name!r}", grid, expected, header)
                tables.append(Source(name, _named(table)))
            except JaxkgError as error:  # A cover or a page of notes.
                faults.append(error)
    if not tables:
        raise faults[0]
    return tables, [f"Did not read {fault}" for fault in faults]


def _named(table: TextTable) -> TextTable:
    """Gives a name to each column that has none, and refuses two of one name."""
    given = table.header or [""] * len(table.columns)
    header = tuple(name or f"column {n}" for n, name in enumerate(given, 1))
    if len(set(header)) < len(header):
        twice = next(name for name in header if header.count(name) > 1)
        raise JaxkgError(f"{table.source} has two columns named {twice!r}. Rename one.")
    return replace(table, header=header)


def _read_database(path: Path) -> list[Source]:
    try:
        address = f"{path.resolve().as_uri()}?mode=ro"
        with closing(sqlite3.connect(address, uri=True)) as database:
            names = database.execute(
                "select name from sqlite_master where type = 'table' "
                "and name not like 'sqlite!_%' escape '!' order by name"
            ).fetchall()
            tables = [_database_table(database, path, name) for (name,) in names]
    except sqlite3.Error as error:
        raise JaxkgError(f"{path} cannot be read as SQLite: {error}.") from error
    if not any(tables):
        raise JaxkgError(f"{path} has no table with rows.")
    return [table for table in tables if table]


def _database_table(
    database: sqlite3.Connection, path: Path, name: str
) -> Source | None:
    def ask(query: str, *values: str) -> list[tuple]:
        return database.execute(query, values).fetchall()

    def quoted(name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def key_of(table: str) -> str | None:
        keys = ask("select name from pragma_table_info(?) where pk", table)
        return keys[0][0] if len(keys) == 1 else None

    declared = ask("select name, type from pragma_table_info(?)", name)
    header = [column for column, kind in declared if kind.upper() != "BLOB"]
    rows = ask(f"select {', '.join(map(quoted, header)) or 1} from {quoted(name)}")
    if not rows or not header:
        return None
    foreign = ask(
        'select "from", "table", "to" from pragma_foreign_key_list(?) '
        "group by id having count(*) = 1",
        name,
    )
    links = {
        column: table
        for column, table, to in foreign
        if (key := key_of(table)) and (to or key).casefold() == key.casefold()
    }
    grid = records.from_rows(rows, range(1, len(rows) + 1), "row", "SQLite")
    table = as_table(
        f"{path}, table {name!r}", replace(grid, header=tuple(header)), Expected(1)
    )
    return Source(name, table, key_of(name), links)
