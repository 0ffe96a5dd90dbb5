"""Decides how each column of a keyed table is read."""

from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from jaxkg.data import layouts
from jaxkg.data.arrays import strings
from jaxkg.data.keyed.keys import Joined
from jaxkg.data.layouts import plain
from jaxkg.data.records import ITEM
from jaxkg.data.schema import FACT_KINDS, KINDS, Column
from jaxkg.data.tables import TextTable
from jaxkg.data.values import are_codes, readings
from jaxkg.errors import JaxkgError, suggestion

# These stand for an empty cell anywhere. The others do among numbers and dates, and
# then throughout that table: by itself, NA may be Namibia.
BLANKS = ("n/a", "#n/a", "nan", "null", "?", "\\n")
BLANKS_AMONG_VALUES = (*BLANKS, "na", "none", "-", "–", "—", ".", "unknown")
_PROSE = (*layouts.DETAILS["descriptions"], "notes", "note", "comment", "comments")


def given_kinds(given: Sequence[str], tables: Sequence[Joined]) -> dict[tuple, str]:
    """Each "column:kind" of --data.kinds, by table name and place."""
    found: dict[tuple, str] = {}
    for entry in given:
        name, _, kind = (part.strip() for part in entry.rpartition(":"))
        if kind not in KINDS or not name:
            raise JaxkgError(
                f"--data.kinds={entry} must be a column, a colon and one of "
                f"{', '.join(KINDS)}.{suggestion(kind, KINDS)}"
            )
        places = {
            (table.name, place): kind
            for table in tables
            if (place := table.table.find(name, name.removeprefix(f"{table.name}.")))
            is not None
            and place != table.key
        }
        if not places:
            names = [name for table in tables for name in table.table.header or ()]
            raise JaxkgError(
                f"--data.kinds={entry}: there is no column {name!r} but for a key."
                + suggestion(name, names)
            )
        found |= places
    return found


def columns_of(
    joined: Joined, tables: Sequence[Joined], given: dict[tuple, str]
) -> list[Column]:
    table, header = joined.table, joined.table.header or ()
    kinds = [
        "key"
        if place == joined.key
        else given.get((joined.name, place))
        or ("link" if place in joined.links else _kind(table, place))
        for place in range(len(header))
    ]
    if "name" not in kinds:
        texts = [
            place
            for place, kind in enumerate(kinds)
            if kind == "text"
            and (joined.name, place) not in given
            and plain(header[place]) not in _PROSE
            and np.mean(list(map(len, table.sample(place, filled=True)))) <= 60
        ]
        texts.sort(
            key=lambda place: not plain(header[place]).endswith(("name", "title"))
        )
        for place in texts[:1]:
            kinds[place] = "name"

    taken = {n for other in tables if other is not joined for n in _others(other)}
    columns = []
    for place, (name, kind) in enumerate(zip(header, kinds, strict=True)):
        relation = f"{joined.name}.{name}" if name in taken else name
        relation = joined.name if joined.is_junction else relation
        own = joined.links.get(place, joined.type) if kind == "link" else relation
        columns.append(
            Column(name, kind, relation, own)
            if kind in FACT_KINDS
            else Column(name, kind)
        )
    return columns


def _others(joined: Joined) -> list[str]:
    header = () if joined.is_junction else joined.table.header or ()
    return [name for place, name in enumerate(header) if place != joined.key]


def _kind(table: TextTable, place: int) -> str:
    name = (table.header or ())[place]
    sample = table.sample(place, filled=True)
    cells = [c for c in sample if c and c.casefold() not in BLANKS_AMONG_VALUES]
    if not cells:
        return "category"
    if any(cell.startswith(ITEM) for cell in cells):
        return "list"
    if name.startswith(("column ", "Unnamed: ")) and table.numbers_the_rows(place):
        return "ignore"
    for kind in () if are_codes(name, cells) else ("number", "date"):
        if readings(strings(cells), kind).readable.mean() >= 0.9:
            return kind
    if plain(name) in ("name", "title"):
        return "name"
    column = table.columns[place]
    filled = len(column) - pc.equal(pc.binary_length(column), 0).true_count
    share = pc.count_distinct(column).as_py() / filled
    is_long = np.mean([len(cell.split()) for cell in cells]) >= 6
    if share > 0.1 and (is_long or plain(name) in _PROSE):
        return "text"
    return "text" if share > 0.7 and filled >= 20 else "category"
