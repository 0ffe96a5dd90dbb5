"""Decides whether a table's first row names its columns, for every kind of table."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxkg.data import layouts
from jaxkg.data.arrays import numbers
from jaxkg.data.layouts import Export, plain
from jaxkg.errors import JaxkgError

Row = Sequence[str]

NUMBER = r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?"
_COLUMN_NAME = re.compile(r"(?:[^\W\d][\w ()/.#?%-]{0,39}|\d)?")


@dataclass(frozen=True)
class Expected:
    """What a kind of table holds, by which its header is recognised."""

    least_columns: int
    roles: Mapping[str, Sequence[str]] = field(default_factory=dict)  # Usual names.
    sure: Sequence[str] = ()  # Names of which one is enough.
    given: Sequence[str] = ()  # The user's choice of columns, by name or position.
    seen: Sequence[Sequence[str]] = ()  # Sets of names that an earlier file had.
    is_edges: bool = False  # Whether the layouts of edge lists apply.
    # A header may also have names of its own. Its cells are then no labels of the
    # graph, as `known` tells, or, with `stands_alone`, of the table's other rows.
    known: Callable[[Row], np.ndarray] | None = None
    stands_alone: bool = False


def names_columns(row: Row, below: Sequence[Row], expected: Expected) -> bool:
    """Whether a row has the names that are expected of a header."""
    cells = [plain(cell) for cell in row]
    if given := [plain(name) for name in expected.given if not name.isdecimal()]:
        return any(name in cells for name in given)
    if any(set(map(plain, names)) <= set(cells) for names in expected.seen):
        return True
    if [cell.strip() for cell in row] == ["", *map(str, range(len(row) - 1))]:
        return len(row) > 3  # What pandas writes above unnamed columns.

    def comes_again(place: int) -> int:
        cell = row[place]
        return sum(other != row and cell in other[place : place + 1] for other in below)

    if expected.is_edges and (matching_export(row) or named_pairs(row)):
        # Among three columns, a fact may yet read "head, type, tail".
        return len(row) != 3 or 2 * comes_again(1) < max(len(below), 1)
    places = [
        cells.index(name)
        for names in expected.roles.values()
        if (name := next((name for name in names if name in cells), None))
    ]
    sure = [cells.index(name) for name in expected.sure if name in cells]
    words = sum(len(cells[place]) > 2 for place in places)
    if not sure and words < 2 and len(places) < max(2, min(3, len(expected.roles))):
        return False
    if expected.is_edges:  # A relation comes again in other facts.
        named = [at for at in places if cells[at] in expected.roles["relation"]]
        return not comes_again(named[0] if named else min(1, len(row) - 1))
    return not all(map(comes_again, places + sure))


def is_header(
    columns: Sequence[pa.Array], top: Sequence[Row], expected: Expected, where: str
) -> bool:
    """Whether the first of the `top` rows is a header, by its names or its oddness."""
    row, below = [cell.strip() for cell in top[0]], top[1:]
    known = expected.known(row) if expected.known else np.zeros(len(row), bool)
    if len(row) > 2 and known.sum() + row.count("?") == len(row):
        return False
    if names_columns(top[0], below, expected):
        return True
    if not below or known.any() or not all(map(_COLUMN_NAME.fullmatch, row)):
        return False
    if not any(row[1:]) or any(
        cell and cell == same.strip()
        for other in below
        if other != top[0]
        for cell, same in zip(row, other, strict=True)
    ):
        return False
    if expected.known:
        return True
    return expected.stands_alone and _stands_alone(columns, row, below, where)


def _stands_alone(
    columns: Sequence[pa.Array], row: Row, below: Sequence[Row], where: str
) -> bool:
    """Whether the row is a word above numbers, or the only one that shares no label."""
    if len(below) < 9:
        return False
    for place, cell in enumerate(row):
        if cell[:1].isalpha() and all(is_number(other[place]) for other in below):
            return True
    cells = pc.dictionary_encode(pa.chunked_array(columns)).chunks
    codes = np.stack([numbers(chunk.indices) for chunk in cells])
    alone = (np.bincount(codes.ravel())[codes] == 1)[np.array(row) != ""].all(axis=0)
    others = int(alone[1:].sum())
    if alone[0] and 0 < others <= len(alone) / 20:
        raise JaxkgError(
            f"{where}: {', '.join(map(repr, row))} could be a header or a fact. Say "
            "which, with --data.header=true or --data.header=false."
        )
    return bool(alone[0]) and not others


def is_number(cell: str) -> bool:
    return bool(re.fullmatch(NUMBER, cell.strip()))


def column_matching(header: Row, pattern: str | None) -> int | None:
    """The first column whose whole name, in lower case, matches the pattern."""
    for place, name in enumerate(header if pattern else ()):
        if re.fullmatch(pattern or "", name.strip().casefold()):
            return place
    return None


def matching_export(header: Row) -> Export | None:
    """The tool whose layout this header has."""
    for export in layouts.EXPORTS:
        needed = [export.head, export.tail, *export.requires]
        needed += [export.relation] if export.relation and export.requires else []
        if all(column_matching(header, name) is not None for name in needed):
            return export
    return None


def named_pairs(header: Row) -> list[tuple[int, int, bool]]:
    """The columns of each head and tail named as a pair, and whether it is weak."""
    names = [plain(cell) for cell in header]

    def column(word: str) -> int | None:
        endings = (*layouts.ID_ENDINGS, *layouts.NAME_ENDINGS)
        return next((names.index(word + e) for e in endings if word + e in names), None)

    found = []
    for pair in (*layouts.PAIRS, *layouts.WEAK_PAIRS):
        head, tail = map(column, pair)
        # Single letters are as likely to be labels as names.
        is_short = len(pair[0]) < 3 and not _has_more(names, head, tail)
        if head is not None and tail is not None and not is_short:
            found.append((head, tail, pair in layouts.WEAK_PAIRS))
    for place, cell in enumerate(header if not found else ()):
        if match := layouts.NUMBERED.fullmatch(cell.strip()):
            other = plain(match[1]) + ("2" if cell.strip()[-1] == "1" else "b")
            if other in names and len(match[1]) > 2 and _has_more(names):
                found.append((place, names.index(other), True))
    return found


def _has_more(names: Row, *pair: int | None) -> bool:
    """Whether a doubtful pair has longer names, or a relation's or weight's beside."""
    if any(place is not None and len(names[place]) > 2 for place in pair):
        return True
    usual = (*layouts.SURE_RELATIONS, "weight", "score", "combinedscore")
    return any(name in usual for name in names)
