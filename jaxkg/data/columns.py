"""Whether a table of triples has a header, and which column plays which part."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxkg.data.arrays import flags, numbers
from jaxkg.data.tables import Table, plain
from jaxkg.errors import JaxkgError

ROLES = ("head", "relation", "tail")
# The usual names of each column, the least doubtful first.
_USUAL = {
    "head": "head subject subj source src from start node1 entity1 e1 sub h s",
    "relation": "relation predicate relationship rel pred property edge link "
    "interaction verb type label r p",
    "tail": "tail object obj target dst dest destination to end node2 entity2 e2 t o",
}
_ENDINGS = ("", "id", "entity", "node", "type", "label", "name")
_NAMES = {
    role: [word + ending for word in words.split() for ending in _ENDINGS]
    for role, words in _USUAL.items()
}
_SURE_RELATION_NAMES = _NAMES["relation"][: 3 * len(_ENDINGS)]


def is_header(
    row: list[str], below: list[list[str]], given: tuple[str, ...] | None
) -> bool:
    """Whether a row has the usual names of columns, or those that the user gave."""
    cells = [plain(cell) for cell in row]
    if names := [plain(str(n)) for n in given or () if not str(n).strip().isdecimal()]:
        return any(name in cells for name in names)
    if [cell.strip() for cell in row] == ["", *map(str, range(len(row) - 1))]:
        return len(row) > 3  # What pandas writes above unnamed columns.
    found = {
        role: next((cells.index(name) for name in names if name in cells), None)
        for role, names in _NAMES.items()
    }
    places = [place for place in found.values() if place is not None]
    words = sum(len(cells[place]) > 2 for place in places)
    sure = any(name in cells for name in _SURE_RELATION_NAMES)
    if len(places) < 3 and words < 2 and not sure:
        return False
    # A relation that is called "r" or "type" comes again in other facts.
    place = 1 if found["relation"] is None else found["relation"]
    return not any(
        other[place : place + 1] == row[place : place + 1] and other != row
        for other in below
    )


def used_columns(table: Table) -> list[int]:
    """The columns that are not wholly blank."""
    return [
        place
        for place, column in enumerate(table.columns)
        if column[0].as_py().strip()
        or flags(pc.match_substring_regex(column, r"\S")).any()
    ]


def named_columns(table: Table) -> list[int | None]:
    """The head, relation and tail columns, as far as usual names tell."""
    return [table.find(*names) for names in _NAMES.values()]


def find_columns(table: Table, given: tuple[str, ...] | None) -> list[int]:
    """The head, relation and tail columns. Those without a name keep their order."""
    if given is not None:
        places = table.choose(given)
        if len(places) != 3 or len(set(places)) != 3:
            raise JaxkgError(
                f"--data.columns={','.join(map(str, given))} must name three different "
                "columns: the head, the relation and the tail."
            )
        return places
    named = named_columns(table)
    used = used_columns(table) if len(table.columns) > 3 else [0, 1, 2]
    if len(used) > 3 and used[0] not in named and _numbers_the_rows(table, used[0]):
        used = used[1:]
    if len(used) < 3:
        used = [0, 1, 2]  # So that the empty field is named, with its line.
    rest = [place for place in used if place not in named]
    if None in named and len(rest) != named.count(None):
        raise _too_many_columns(table, used)
    return [rest.pop(0) if place is None else place for place in named]


def _numbers_the_rows(table: Table, place: int) -> bool:
    cells = [cell.strip() for cell in table.columns[place][:100].to_pylist()]
    if not all(cell.isdecimal() and len(cell) < 10 for cell in cells):
        return False
    unnamed = table.header is not None and not table.header[place]
    return unnamed or bool((np.diff(list(map(int, cells))) == 1).all())


def _too_many_columns(table: Table, used: list[int]) -> JaxkgError:
    filled = numbers(pc.binary_length(table.columns[used[-1]])) > 0
    if table.header is None and filled.mean() < 0.5:
        return JaxkgError(
            f"{table.where(filled.argmax())}: more fields than a head, a relation and "
            "a tail. Remove the others, or choose three with --data.columns=1,2,3."
        )
    return JaxkgError(
        f"{table.source} has {len(used)} columns ({table.describe_columns()}). Choose "
        "the head, the relation and the tail by name or position, for example with "
        "--data.columns=1,2,3."
    )


def could_be_names(cells: list[str]) -> bool:
    """Whether every cell is a word or two, as the name of a column is."""
    return all(re.fullmatch(r"[^\W\d][\w ()/.-]{0,39}|\d", cell) for cell in cells)


def unlike_the_rest(table: Table, places: list[int]) -> bool:
    """Whether the first row is a header, since none of its three labels recurs."""
    heads, relations, tails = (table.columns[place] for place in places)
    first = [table.row(0)[place] for place in places]
    if len(table) < 10 or not could_be_names(first):
        return False
    if pc.is_in(relations[1:], relations[:1]).true_count:
        return False
    ends = _occurs_once(pa.concat_arrays([heads, tails])).reshape(2, -1)
    alone = ends.all(axis=0) & _occurs_once(relations)
    others = int(alone[1:].sum())
    if alone[0] and 0 < others <= len(table) / 20:
        raise JaxkgError(
            f"{table.where(0)}: {', '.join(map(repr, first))} could be a header or a "
            "fact. Say which, with --data.header=true or --data.header=false."
        )
    return bool(alone[0]) and not others


def _occurs_once(labels: pa.Array) -> np.ndarray:
    codes = numbers(pc.dictionary_encode(labels).indices)
    return np.bincount(codes)[codes] == 1
