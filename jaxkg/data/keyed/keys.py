"""Finds each table's key, and the columns that refer to another table's rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxkg.data.arrays import strings
from jaxkg.data.keyed.sources import Source
from jaxkg.data.layouts import plain
from jaxkg.data.tables import TextTable
from jaxkg.errors import JaxkgError, suggestion

ROW_NUMBERS = "row"  # As --data.key, where no column has that name.
_GENERIC = ("id", "key", "pk", "uuid", "code", "name")  # These say nothing of a type.
_SAME_TABLE = re.compile("(parent|manager|supervisor|mother|father|reportsto)(id)?")


@dataclass(frozen=True, eq=False)
class Joined:
    name: str
    table: TextTable
    key: int | None  # Without one, the rows are numbered.
    type: str  # Tables of one type describe the same entities.
    links: dict[int, str]  # For a column, the type of the entities that it names.
    is_junction: bool = False  # Two links and nothing else: each row is one fact.


def key_cells(cells: pa.Array) -> pa.Array:
    """Trimmed, and with 7.0 as 7: pandas writes whole numbers so beside a blank."""
    cells = pc.utf8_trim_whitespace(cells)
    if pc.ends_with(cells, ".0").true_count:
        return pc.replace_substring_regex(cells, r"^(\d+)\.0$", r"\1")
    return cells


def join(sources: list[Source], keys: Sequence[str]) -> tuple[list[Joined], list[str]]:
    """The tables with their keys and links, and notes on those that were left out."""
    for key in keys:
        if key != ROW_NUMBERS and all(_column(s, key) is None for s in sources):
            names = [name for source in sources for name in source.table.header or ()]
            first = sources[0].table
            raise JaxkgError(
                f"{first.source} has no column {key!r}; its columns are "
                f"{first.describe_columns()}.{suggestion(key, names)} Without a key, "
                f"--data.key={ROW_NUMBERS} numbers the rows."
            )
    tables = _stacked([_keyed(s, keys, alone=len(sources) == 1) for s in sources])
    declared = {source.name: source.links for source in sources}
    types = {table.name.casefold(): table.type for table in tables}
    joined, notes = [], []
    for table in tables:
        if (given := declared[table.name]) is None:
            links = _found_links(table, tables)
        else:
            links = {
                place: types[given[name].casefold()]
                for place, name in enumerate(table.table.header or ())
                if given.get(name, "").casefold() in types
            }
        if table.key in links:  # It adds columns to another table's entities.
            table = replace(table, type=links.pop(table.key))
        if table.key is None and len(links) == len(table.table.columns) == 2:
            table = replace(table, key=0, type=links.pop(0), is_junction=True)
        if table.key is None and not links and keys and ROW_NUMBERS not in keys:
            notes.append(f"Did not read {table.table.source}: it has no key or link.")
        else:
            joined.append(replace(table, links=links))
    return joined, notes


def _column(source: Source, key: str) -> int | None:
    """The column that `key` names: by itself, as table.column, or by position."""
    own = key.removeprefix(f"{source.name}.")
    place = source.table.find(key, own)
    if place is None and own.isdecimal() and 0 < int(own) <= len(source.table.columns):
        return int(own) - 1
    return place


def _keyed(source: Source, keys: Sequence[str], alone: bool) -> Joined:
    table, header = source.table, source.table.header or ()
    named = [place for key in keys if (place := _column(source, key)) is not None]
    own = table.find(*(stem + "id" for stem in _stems(source.name)), "id")
    key: int | None
    if source.links is not None:
        key = header.index(source.key) if source.key in header else None
    elif alone:
        if len(set(named)) > 1:
            raise JaxkgError(
                f"{table.source} can have one key. Name one column, or number the "
                f"rows with --data.key={ROW_NUMBERS}."
            )
        key = named[0] if named else None
    else:
        first = [0] if plain(header[0]).endswith("id") else []
        options = [own] * (own in named or not named) + named + [own] + first
        key = next((p for p in options if p is not None and _is_unique(table, p)), None)
        if key is None and named and own in named:
            key = own
    says_type = key is not None and plain(header[key]) not in _GENERIC
    if alone:
        kind = ROW_NUMBERS if key is None else header[key]
    elif (
        says_type
        and source.links is None
        and not _is_own(header[key or 0], source.name)
    ):
        kind = header[key or 0]
    else:
        kind = source.name
    return Joined(source.name, table, key, kind, {})


def _stems(name: str) -> list[str]:
    """A table's name, and what its singular may be."""
    word = plain(name)
    return [
        word,
        word.removesuffix("s"),
        word.removesuffix("es"),
        re.sub("ies$", "y", word),
    ]


def _is_own(column: str, table: str) -> bool:
    return plain(column).removesuffix("id") in _stems(table)


def _is_unique(table: TextTable, place: int) -> bool:
    return len(pc.unique(table.columns[place])) == len(table)


def _stacked(tables: list[Joined]) -> list[Joined]:
    """Tables with the same columns and kind of key, such as one a year, are one."""
    groups: dict[tuple, list[Joined]] = {}
    for table in tables:
        groups.setdefault((table.type, table.table.header), []).append(table)
    stacked = []
    for first, *others in groups.values():
        parts = [table.table for table in (first, *others)]
        whole = (
            replace(
                first.table,
                source=" and ".join(part.source for part in parts),
                columns=tuple(
                    map(pa.concat_arrays, zip(*(p.columns for p in parts), strict=True))
                ),
                lines=np.concatenate([part.lines for part in parts]),
                notes=tuple(note for part in parts for note in part.notes),
                has_lists=any(part.has_lists for part in parts),
            )
            if others
            else first.table
        )
        stacked.append(replace(first, table=whole))
    if len({table.name for table in stacked}) < len(stacked):
        names = [table.name for table in stacked]
        twice = next(name for name in names if names.count(name) > 1)
        raise JaxkgError(f"Two different tables are called {twice!r}. Rename one.")
    return stacked


def _found_links(table: Joined, tables: list[Joined]) -> dict[int, str]:
    """Numbers are keys of many tables by chance, so there the name must agree too."""
    links = {}
    for other in (other for other in tables if other.key is not None):
        keys = key_cells(other.table.columns[other.key or 0])
        key = plain((other.table.header or ())[other.key or 0])
        are_numbers = pc.ascii_is_decimal(keys).true_count > len(keys) / 2
        names = [stem + end for stem in _stems(other.name) for end in ("", "id", key)]
        names += [key] * (key not in _GENERIC)
        samples = {
            place: key_cells(strings(set(table.table.sample(place, filled=True))))
            for place in range(len(table.table.columns))
        }
        found = pc.is_in(keys, pa.concat_arrays(list(samples.values())))
        keys = keys.filter(found)
        for place, name in enumerate(map(plain, table.table.header or ())):
            is_named = name.endswith(tuple(filter(None, names))) or bool(
                other is table and _SAME_TABLE.fullmatch(name)
            )
            if place == table.key and (other is table or not _is_own(name, other.name)):
                continue
            least = 0.5 if is_named else 2 if are_numbers else 0.9
            sample = samples[place]
            fits = pc.is_in(sample, keys).true_count >= least * len(sample) > 0
            if fits and (is_named or place not in links):
                links[place] = other.type
    return links
