"""Holds triples out for validation and testing.

Each triple draws a lot, and the lowest lots are held out. Triples that must stay
together draw the same lot, and those that must stay in training draw the highest.
"""

from typing import TypeAlias

import numpy as np
from jaxtyping import Bool, UInt64

from jaxkg.config.data import DataSettings
from jaxkg.data.dataset import Triples
from jaxkg.data.files import counted
from jaxkg.errors import JaxkgError

Lots: TypeAlias = UInt64[np.ndarray, " triples"]
Mask: TypeAlias = Bool[np.ndarray, " triples"]

MOST_HELD_OUT = 20_000
_STAYS = np.uint64(2**64 - 1)
_RULES = {
    "seen": "every held-out entity and relation also occurs in training",
    "uniform": "any triple could be held out",
    "entities": "whole entities are held out",
}


def split(
    triples: Triples,
    settings: DataSettings,
    *,
    seed: int,
    relations: list[int] | None = None,
    with_test: bool = True,
    capped: bool = True,
) -> tuple[Triples, Triples, Triples, str]:
    """Cuts distinct triples into train, valid and test, and says how.

    A triple and its mirror image (tail, relation, head) go to the same part.

    Args:
        relations: Only triples of these relations are held out.
        with_test: If false, only the validation half is cut.
        capped: Whether the default share stops at `MOST_HELD_OUT` triples.
    """
    eligible = np.ones(len(triples), bool)
    if relations is not None:
        eligible = np.isin(triples[:, 1], relations)
    wanted = max(2, round(int(eligible.sum()) * settings.holdout))
    if capped and settings.holdout == DataSettings.holdout:
        wanted = min(wanted, MOST_HELD_OUT)
    parts = 2 if with_test else 1
    wanted = wanted * parts // 2

    if settings.split == "entities":
        lots = _entity_lots(triples, eligible, wanted // parts, seed)
    else:
        lots = _mirrored_lots(triples, seed)
        lots[~eligible] = _STAYS
        if settings.split == "seen":
            _keep_every_label(triples, lots)
    lots[lots == lots.max()] = _STAYS  # Training is never left empty.

    free = lots[lots != _STAYS]
    count = min(len(free), wanted)
    if count:
        free.partition(count - 1)
    lowest = np.sort(free[:count])
    if with_test and count and lowest[0] == lowest[-1]:
        lowest = np.append(lowest, np.sort(free[free > lowest[0]])[:1])
    if len(np.unique(lowest)) < parts:
        raise _too_few(len(free), len(triples), settings.split)
    held = lots <= lowest[-1]
    valid = held
    if with_test:
        middle = lowest[(len(lowest) - 1) // 2]
        valid = lots <= middle if middle < lowest[-1] else lots < middle
    test = held & ~valid

    note = f"Held out {counted(int(valid.sum()), 'triple')} to validate"
    note += f" and {test.sum():,} to test" if with_test else ""
    note += f"; {_RULES[settings.split]}."
    if count < wanted:
        note += f" That rule allows fewer than the {wanted:,} asked for."
    train, validation, testing = (
        triples.compress(rows, 0) for rows in (~held, valid, test)
    )
    return train, validation, testing, note


def _too_few(possible: int, total: int, kind: str) -> JaxkgError:
    mend = "Pass --data.holdout=0 to train on everything with no split"
    if kind == "seen":
        mend += ", or --data.split=uniform or =entities for an inductive split"
    return JaxkgError(
        f"Too few triples to validate and test: at most {possible} of {total:,} can be "
        f"held out with --data.split={kind} ({_RULES[kind]}). {mend}."
    )


def _draw(keys: np.ndarray, seed: int) -> Lots:
    """Equal keys draw equal lots and others never do: SplitMix64's bijective mix."""
    lots = keys.astype(np.uint64)
    lots += np.random.SeedSequence(seed).generate_state(1, np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        lots ^= lots >> np.uint64(shift)
        lots *= np.uint64(factor)
    return lots ^ (lots >> np.uint64(31))


def _mirrored_lots(triples: Triples, seed: int) -> Lots:
    heads, relations, tails = triples.T
    entities = int(max(heads.max(), tails.max())) + 1
    keys = relations.astype(np.int64) * entities + np.minimum(heads, tails)
    return _draw(keys * entities + np.maximum(heads, tails), seed)


def _keep_every_label(triples: Triples, lots: Lots) -> None:
    """Keeps one triple of each entity and relation in training: its highest lot."""
    heads, relations, tails = np.ascontiguousarray(triples.T)
    size = int(triples.max()) + 1

    def extreme(pick: np.ufunc, start: int, *columns: np.ndarray) -> Lots:
        found = np.full(size, start, np.uint64)
        for column in columns:
            pick.at(found, column, lots)
        return found

    # A label's only triple stays first, so that its other labels need no second one.
    sides = ((heads, tails), (relations,))
    for columns in sides:
        lowest = extreme(np.minimum, int(_STAYS), *columns)
        alone = lowest == extreme(np.maximum, 0, *columns)
        for column in columns:
            lots[alone.take(column)] = _STAYS
    for columns in sides:
        highest = extreme(np.maximum, 0, *columns)
        for column in columns:
            lots[highest.take(column) == lots] = _STAYS


def _entity_lots(triples: Triples, eligible: Mask, part: int, seed: int) -> Lots:
    """Entities draw the lots, and a triple leaves with the first of its two."""
    ends = triples[:, ::2]
    degrees = np.bincount(ends.ravel())
    lots = _draw(np.arange(len(degrees)), seed)
    # One hub would fill a whole part by itself.
    lots[degrees > max(part, np.median(degrees[degrees > 0]))] = _STAYS
    lots[ends[~eligible]] = _STAYS
    return np.minimum(lots[ends[:, 0]], lots[ends[:, 1]])
