"""A column that says whether each row is a fact or a false statement."""

from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc
from jaxtyping import Bool

from jaxkg.data import layouts
from jaxkg.data.arrays import flags, numbers, strings
from jaxkg.data.headers import is_number
from jaxkg.data.layouts import plain
from jaxkg.data.tables import TextTable
from jaxkg.errors import JaxkgError

_WORDS = {*layouts.YES, *layouts.NO}


def _word(cell: str) -> str:
    """One spelling for 1, +1 and 1.0, and for True and TRUE."""
    return (
        f"{float(cell.replace(',', '.')):g}"
        if is_number(cell)
        else cell.strip().casefold()
    )


def is_verdict(table: TextTable, place: int) -> bool:
    """Whether a column has such a name, or none, and words like 1 and 0 in it."""
    if table.header and plain(table.header[place]) not in (
        layouts.AFFIRMING + layouts.NEGATING
    ):
        return False
    if table.header and plain(table.header[place]) == "qualifier":
        return bool(pc.starts_with(table.columns[place], "NOT").true_count)
    cells = [_word(cell) for cell in table.sample(place, filled=True)]
    # Under a telling name, a few other words are mistakes, to be pointed out.
    least = 0.9 if table.header else 1
    return sum(cell in _WORDS for cell in cells) >= least * len(cells) > 0


def verdict_column(
    table: TextTable, taken: Sequence[int], given: str | None
) -> int | None:
    """The column of verdicts among those that are not `taken`, if there is one."""
    if given is not None:
        return None if given == "none" else table.choose([given])[0]
    others = [place for place in table.filled_columns() if place not in taken]
    if table.header is None and (len(others) > 1 or len(taken) < 3):
        return None
    found = [place for place in others if is_verdict(table, place)]
    if len(found) > 1:
        raise JaxkgError(
            f"{table.source}: {' and '.join(map(table.name, found))} may each say "
            "which rows are true. Name one with --data.truth, or pass "
            "--data.truth=none."
        )
    return found[0] if found else None


def false_rows(table: TextTable, place: int) -> Bool[np.ndarray, " rows"]:
    """Marks the false statements. Under a name like `negated`, a blank is a fact."""
    coded = pc.dictionary_encode(table.columns[place])
    words = strings(map(_word, coded.dictionary.to_pylist()))
    name = plain(table.header[place]) if table.header else ""
    if name == "qualifier":  # The Gene Ontology writes "NOT|enables".
        is_not = flags(pc.match_substring_regex(words, r"^not\b"))
        return is_not[numbers(coded.indices)]
    true, false = layouts.YES, layouts.NO
    if name in layouts.NEGATING:
        true, false = (*false, ""), true
    is_true, is_false = (
        flags(pc.is_in(words, strings(some)))[numbers(coded.indices)]
        for some in (true, false)
    )
    if (unclear := np.flatnonzero(~is_true & ~is_false)).size:
        raise JaxkgError(
            f"{table.where(unclear[0])}: {table.name(place)} says whether a row is "
            f"true, but here it is {table.row(unclear[0])[place][:40]!r}. Write 1 or "
            "0, or pass --data.truth=none to take every row for a fact."
        )
    return is_false
