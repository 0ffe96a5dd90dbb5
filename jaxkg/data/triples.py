"""Labelled triples from any table or RDF file, in the order given."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxkg.config.data import DataSettings
from jaxkg.data import rdf
from jaxkg.data.arrays import flags, numbers, strings
from jaxkg.data.files import suffix
from jaxkg.data.tables import Table, plain, read_table
from jaxkg.data.vocabulary import Vocabulary
from jaxkg.errors import JaxkgError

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
_LIST_NAMES = ("id", "entity", "entities", "label", "name", "candidate", "candidates")


@dataclass(frozen=True, eq=False)
class LabelledTriples:
    heads: pa.Array
    relations: pa.Array
    tails: pa.Array
    notes: tuple[str, ...]
    where: Callable[[int], str]  # A row's place, as in "facts.csv, line 12".
    order_is_assumed: bool = False  # Nothing said which column holds the relations.

    def __len__(self) -> int:
        return len(self.heads)


def read_triples(
    source: Any,
    settings: DataSettings,
    *,
    trim: bool = True,
    is_stranger: Callable[[Table, list[int]], bool] | None = None,
) -> LabelledTriples:
    """Reads a path, a DataFrame, an Arrow table or a list of tuples.

    Args:
        trim: Whether spaces around labels are removed.
        is_stranger: Given the table and its three columns, says whether the first
            row is a header with unusual names: see `unlike_the_rest`, `unknown_to`.
    """
    if isinstance(source, str | os.PathLike) and suffix(Path(source)) in rdf.FORMATS:
        table = rdf.read_rdf(source, literals=settings.literals)
        heads, relations, tails = table.columns
        return LabelledTriples(heads, relations, tails, table.notes, table.where)

    table = read_table(
        source,
        least_columns=3,
        is_header=partial(_is_header, given=settings.columns),
        header=settings.header,
        delimiter=settings.delimiter,
    )
    places, assumed = _find_columns(table, settings.columns)
    if trim:
        table = table.trimmed(places)
    undecided = table.header is None and settings.header is None and len(table) > 1
    if undecided and is_stranger and is_stranger(table, places):
        table = table.with_first_row_as_header().noting(
            "the first row shares no label with the graph, so it is a header after "
            "all. If it is a fact, pass --data.header=false."
        )
    if table.header or places != list(range(len(table.columns))):
        names = [repr(name) for name in table.header or ()]
        used = ", ".join(names[at] if names else f"column {at + 1}" for at in places)
        unused = len(table.columns) - 3
        table = table.noting(
            f"head, relation and tail are {used}"
            + (f"; the other {unused} went unused." if unused else ".")
        )
    heads, relations, tails = map(table.labels, places, _NAMES)
    return LabelledTriples(heads, relations, tails, table.notes, table.where, assumed)


def read_labels(source: Any) -> list[str]:
    """A list of labels, one a row, with or without a header such as `id`."""
    in_file = isinstance(source, str | os.PathLike)
    table = read_table(
        source,
        least_columns=1,
        is_header=lambda row, _: in_file and any(plain(c) in _LIST_NAMES for c in row),
    )
    used = _used_columns(table)
    place = used[0] if len(used) == 1 else table.find(*_LIST_NAMES)
    if place is None:
        raise JaxkgError(
            f"{table.source} should list one label a row, but has several columns "
            f"({table.describe_columns()}). Keep one, or name it 'id' in a header."
        )
    return table.trimmed([place]).labels(place, "label").to_pylist()


def unlike_the_rest(table: Table, places: list[int]) -> bool:
    """Whether the first row alone has a relation and entities that never recur."""
    heads, relations, tails = (table.columns[place] for place in places)
    if len(table) < 10 or pc.is_in(relations[1:], relations[:1]).true_count:
        return False
    ends = pa.concat_arrays([heads[:1], tails[:1]])
    if any(pc.is_in(column[1:], ends).true_count for column in (heads, tails)):
        return False
    counts = numbers(pc.value_counts(relations[1:]).field("counts"))
    return (counts == 1).sum() <= len(table) / 20


def unknown_to(
    entities: Vocabulary, relations: Vocabulary
) -> Callable[[Table, list[int]], bool]:
    """Takes a first row for a header if a trained run knows none of its labels."""

    def is_stranger(table: Table, places: list[int]) -> bool:
        head, relation, tail = (table.row(0)[place] for place in places)
        known = [*entities.ids([head, tail]), *relations.ids([relation])]
        recurs = pc.is_in(table.columns[places[1]][1:], strings([relation])).true_count
        return max(known) < 0 and not recurs and "?" not in (head, relation, tail)

    return is_stranger


def _is_header(
    row: list[str], below: list[list[str]], given: tuple[str, ...] | None
) -> bool:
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


def _used_columns(table: Table) -> list[int]:
    return [
        place
        for place, column in enumerate(table.columns)
        if column[0].as_py().strip()
        or flags(pc.match_substring_regex(column, r"\S")).any()
    ]


def _find_columns(
    table: Table, given: tuple[str, ...] | None
) -> tuple[list[int], bool]:
    """The head, relation and tail columns, and whether their order is assumed."""
    if given is not None:
        places = table.choose(given)
        if len(places) != 3 or len(set(places)) != 3:
            raise JaxkgError(
                f"--data.columns={','.join(map(str, given))} must name three different "
                "columns: the head, the relation and the tail."
            )
        return places, False
    named = [table.find(*names) for names in _NAMES.values()]
    used = _used_columns(table) if len(table.columns) > 3 else [0, 1, 2]
    if len(used) > 3 and used[0] not in named and _numbers_the_rows(table, used[0]):
        used = used[1:]
    if len(used) < 3:
        used = [0, 1, 2]  # So that the empty field is named, with its line.
    rest = [place for place in used if place not in named]
    if None in named and len(rest) != named.count(None):
        raise _too_many_columns(table, used)
    places = [rest.pop(0) if place is None else place for place in named]
    return places, named[1] is None and None in named[::2]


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
