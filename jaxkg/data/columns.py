"""Decides which columns of a table hold the head, the relation and the tail."""

import re
from collections.abc import Sequence

import pyarrow.compute as pc

from jaxkg.data import headers, layouts
from jaxkg.data.arrays import numbers
from jaxkg.data.layouts import plain
from jaxkg.data.tables import TextTable
from jaxkg.data.truth import is_verdict
from jaxkg.errors import JaxkgError

ROLES = ("head", "relation", "tail")
# A number, a date, a time, or the attributes of a NetworkX edge.
_MEASURE = re.compile(rf"{headers.NUMBER}|[-+]?\d[\d\s:./,+TZ-]*|\{{.*\}}|")
_LEFTOVERS = ("source", "start", "from")  # Alone, these seldom name a head.
_EDGE_LISTS = (".edgelist", ".edges", ".ncol")


def chosen_columns(table: TextTable, given: Sequence[str]) -> list[int]:
    places = table.choose(given)
    if len(places) not in (2, 3) or len(set(places)) != len(places):
        raise JaxkgError(
            f"--data.columns={','.join(given)} must name three different columns: the "
            "head, the relation and the tail. Two are a head and a tail."
        )
    return places


def named_columns(table: TextTable) -> list[int] | None:
    """The columns, where the header's names or a known layout settle them."""
    if table.header is None:
        for starts, places in layouts.HEADERLESS.values():
            row = table.row(0)
            if len(row) > max(places) and all(map(str.startswith, row, starts)):
                return list(places)
        return None
    if export := headers.matching_export(table.header):
        roles = (export.head, export.relation, export.tail)
        found = (headers.column_matching(table.header, role) for role in roles)
        return [place for place in found if place is not None]

    used = _used(table)
    pairs = headers.named_pairs(table.header)
    pairs = [pair for pair in pairs if {*pair[:2]} <= {*used}] or pairs
    strong = [pair for pair in pairs if not pair[2]]
    if len(strong) > 1:  # "from" and "to" may be a span of time.
        spans = [p for p in strong if plain(table.header[p[0]]).startswith("from")]
        strong = [p for p in strong if p not in spans or not _is_measure(table, p[0])]
    if len(strong) > 1:
        raise _which_columns(table, used)
    if pairs:
        head, tail, _ = (strong or pairs)[0]
        return _around_pair(table, used, head, tail)

    heads, tails = (
        [place for place in used if plain(table.header[place]) in layouts.TRIPLES[role]]
        for role in ("head", "tail")
    )
    heads = [at for at in heads if plain(table.header[at]) not in _LEFTOVERS] or heads
    if len(heads) == len(tails) == 1:  # Words of two pairs, as in "head" and "object".
        return _around_pair(table, used, heads[0], tails[0])
    named = [table.find(*names) for names in layouts.TRIPLES.values()]
    if len(used) != 3 or named == [None] * 3:
        return None
    if named[0] is named[2] is None and table.find(*layouts.SURE_RELATIONS) is None:
        _refuse_a_row_for_each_key(table, used)
    rest = [place for place in used if place not in named]
    if any(is_verdict(table, place) for place in rest):
        raise _which_columns(table, used)
    return [rest.pop(0) if place is None else place for place in named]


def columns_by_order(table: TextTable) -> list[int]:
    """Head, relation and tail in that order, or an edge list with no relation."""
    used = _used(table)
    if len(used) == 4 and is_verdict(table, used[3]):
        used = used[:3]
    if len(used) > 3:
        raise _which_columns(table, used)
    if table.header:
        _refuse_a_row_for_each_key(table, used)
    if len(table.columns) == 2 or (len(used) == 2 and table.header):
        has_weight = table.header and layouts.WEIGHTS.fullmatch(plain(table.header[1]))
        if has_weight or (len(table) < 5 and not _share_labels(table, 0, 1)):
            raise JaxkgError(
                f"{table.where(0)}: found 2 columns ({table.describe_columns()}). If "
                "they are a head and a tail, pass --data.columns=1,2. If another "
                "character separates the fields, pass --data.delimiter."
            )
        return used if len(used) == 2 else [0, 1]
    if len(used) < 3:
        return [0, 1, 2]  # So that the empty field is named, with its line.
    return used[:2] if _is_weighted(table, *used) else used


def _around_pair(table: TextTable, used: list[int], head: int, tail: int) -> list[int]:
    """Finds the relation that goes with a head and a tail, if there is one."""
    names = [plain(name) for name in table.header or ()]
    for place in (head, tail):
        table.find(names[place])  # Refuses a name that two columns have.
    others = [
        place
        for place in used
        if place not in (head, tail)
        and not is_verdict(table, place)
        and not _is_direction(table, place)
    ]
    usual = layouts.TRIPLES["relation"]
    if names[head].startswith("sub"):
        usual = ("predicate", *usual)
    named = [name for name in usual if name in (names[place] for place in others)]
    details = {
        table.beside(place, endings)
        for place in (head, tail)
        for endings in layouts.BESIDE.values()
    }
    unnamed = [
        place
        for place in others
        if place not in details
        and names[place] not in named
        and not layouts.NOT_RELATIONS.fullmatch(names[place])
        and not _is_measure(table, place)
        and (len(used) == 3 or all(table.sample(place)))
    ]
    # In "drug, relation, target, source" the source is where the fact was found.
    if names[head] == "source" and head > tail and unnamed and unnamed[0] < tail:
        raise _which_columns(table, used)
    if named:
        filled = [name for name in named if all(table.sample(names.index(name)))]
        return [head, *table.choose((filled or named)[:1]), tail]
    if unnamed and len(used) > 3:
        raise _which_columns(table, used, (head, unnamed[0], tail))
    return [head, *unnamed, tail]


def _used(table: TextTable) -> list[int]:
    """The columns that are not blank, without a first one that numbers the rows."""
    used = table.filled_columns()
    if len(used) > 3 and _numbers_the_rows(table, used[0]):
        return used[1:]
    return used


def _numbers_the_rows(table: TextTable, place: int) -> bool:
    name = plain(table.header[place]) if table.header else None
    if any(name in names for names in layouts.TRIPLES.values()):
        return False
    return table.numbers_the_rows(place) or (name == "" and _is_measure(table, place))


def _is_direction(table: TextTable, place: int) -> bool:
    cells = table.sample(place)
    return 2 * sum(cell.casefold() in layouts.DIRECTIONS for cell in cells) > len(cells)


def _is_measure(table: TextTable, place: int) -> bool:
    return all(map(_MEASURE.fullmatch, table.sample(place)))


def _share_labels(table: TextTable, first: int, second: int) -> bool:
    ours, theirs = table.columns[first][:50_000], table.columns[second][:50_000]
    return pc.is_in(ours, theirs).true_count > 0.2 * len(ours)


def _is_weighted(table: TextTable, first: int, second: int, third: int) -> bool:
    """Whether three columns are a head, a tail and a weight."""
    if not _is_measure(table, third):
        return False
    if table.source.lower().removesuffix(".gz").endswith(_EDGE_LISTS):
        return True
    if table.header and layouts.WEIGHTS.fullmatch(plain(table.header[third])):
        return True
    # Among whole numbers alone, the third is more often a relation's id.
    sample = table.sample(first) + table.sample(third)
    return not all(map(str.isdecimal, sample)) and _share_labels(table, first, second)


def _refuse_a_row_for_each_key(table: TextTable, used: list[int]) -> None:
    if len(table) >= 20 and (key := _likely_key(table, used[:1])):
        places = ",".join(str(place + 1) for place in used)
        raise JaxkgError(
            f"{table.source} has a row for each {key!r} ({table.describe_columns()}). "
            f"If each column is a relation, pass --data.key={_quoted(key)}. If each "
            f"row is one fact, pass --data.columns={places}."
        )


def _likely_key(table: TextTable, places: list[int]) -> str | None:
    for place, name in enumerate(table.header or ()):
        cells = table.columns[place]
        if place in places and len(pc.unique(cells)) >= 0.95 * len(cells):
            return name
    return None


def _quoted(name: str) -> str:
    return name if re.fullmatch(r"[\w.-]+", name) else repr(name)


def _which_columns(
    table: TextTable, used: list[int], likely: Sequence[int] | None = None
) -> JaxkgError:
    filled = numbers(pc.binary_length(table.columns[used[-1]])) > 0
    if table.header is None and filled.mean() < 0.5:
        return JaxkgError(
            f"{table.where(filled.argmax())}: more fields than a head, a relation and "
            "a tail. Remove the others, or choose three with --data.columns=1,2,3."
        )
    example = ",".join(str(place + 1) for place in likely or used[:3])
    key = _quoted(_likely_key(table, used[:3]) or "COLUMN")
    return JaxkgError(
        f"{table.source} has {len(used)} columns ({table.describe_columns()}). Choose "
        "the head, the relation and the tail by name or position, as in "
        f"--data.columns={example}; two columns give one relation."
        + f" If each row describes one entity, pass --data.key={key}."
        * (not likely)
    )
