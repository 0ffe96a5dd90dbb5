"""Holds triples out for validation and testing.

Each triple gets a random priority, and the lowest are held out. Triples that must stay
together get the same one, and those that must stay in training get the highest.
"""

import itertools
from typing import TypeAlias

import numpy as np
import pyarrow.compute as pc
from jaxtyping import UInt64

from jaxkg.config.data import DataSettings
from jaxkg.data.arrays import blocks, flags, indices
from jaxkg.data.dataset import Triples
from jaxkg.data.files import counted
from jaxkg.data.leaks import mirror_groups
from jaxkg.errors import JaxkgError

Priorities: TypeAlias = UInt64[np.ndarray, " triples"]

MOST_HELD_OUT = 20_000
# A tenth of one small relation is too little to measure on.
_ENOUGH, _MOST_SHARE = 1000, 0.3
_STAYS = np.uint64(2**64 - 1)
_RULES = {
    "seen": "every held-out entity and relation also occurs in training",
    "uniform": "any triple could be held out",
    "entities": "whole entities are held out",
}
_BY_HEAD = "a held-out head keeps none of its facts of those relations"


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

    A triple goes to the same part as its mirror and its inverses.

    Args:
        relations: Only triples of these relations, and their inverses, are held out.
        with_test: If false, only the validation half is cut.
        capped: Whether the default share stops at `MOST_HELD_OUT` triples.
    """
    groups, eligible = mirror_groups(triples), np.ones(len(triples), bool)
    if relations is not None:
        eligible = np.isin(groups, groups[np.isin(triples[:, 1], relations)])
    wanted = max(2, round(int(eligible.sum()) * settings.holdout))
    if capped and settings.holdout == DataSettings.holdout:
        wanted = min(wanted, MOST_HELD_OUT)
        if relations is not None:
            wanted = max(wanted, min(_ENOUGH, round(_MOST_SHARE * eligible.sum())))
    parts = 2 if with_test else 1
    wanted = wanted * parts // 2

    if settings.split == "entities" and relations is not None:
        priority = _by_head(triples, groups, relations, seed)
    elif settings.split == "entities":
        priority = _by_entity(triples, wanted // parts, seed)
    else:
        priority = _hashed(groups, seed)
        priority[~eligible] = _STAYS
        if settings.split == "seen":
            _keep_every_label(triples, priority, wanted)
    priority[priority == priority.max()] = _STAYS  # Training is never left empty.

    free = priority[priority != _STAYS]
    count = min(len(free), wanted)
    if count:
        free.partition(count - 1)
    lowest = np.sort(free[:count])
    if with_test and count and lowest[0] == lowest[-1]:
        lowest = np.append(lowest, np.sort(free[free > lowest[0]])[:1])
    if len(np.unique(lowest)) < parts:
        raise _too_few(len(free), len(triples), settings.split)
    held = priority <= lowest[-1]
    valid = held
    if with_test:
        middle = lowest[(len(lowest) - 1) // 2]
        valid = priority <= middle if middle < lowest[-1] else priority < middle
    test = held & ~valid

    note = f"Held out {counted(int(valid.sum()), 'triple')} to validate"
    note += f" and {test.sum():,} to test" if with_test else ""
    by_head = settings.split == "entities" and relations is not None
    note += f"; {_BY_HEAD if by_head else _RULES[settings.split]}."
    if count < wanted:
        note += f" That rule allows fewer than the {wanted:,} asked for."
    train, validation, testing = (
        triples.compress(rows, 0) for rows in (~held, valid, test)
    )
    return train, validation, testing, note


def fold(
    triples: Triples,
    settings: DataSettings,
    number: int,
    count: int,
    *,
    seed: int,
    relations: list[int] | None = None,
) -> tuple[Triples, Triples, Triples]:
    """Train, valid and test. The tests of all folds cover what may be held out."""
    groups = mirror_groups(triples)

    def part_of(priority: Priorities) -> np.ndarray:
        """Deals the distinct priorities out in turn, so the parts are even."""
        turns = np.unique(priority, return_inverse=True)[1] % count
        return np.where(priority == _STAYS, -1, turns)

    if settings.split != "entities":
        priority = _hashed(groups, seed)
        if relations is not None:
            chosen = groups[np.isin(triples[:, 1], relations)]
            priority[~np.isin(groups, chosen)] = _STAYS
        held = part_of(priority) == number
    elif relations is not None:
        held = part_of(_by_head(triples, groups, relations, seed)) == number
    else:
        ends = triples[:, ::2]
        held = (part_of(_hashed(np.arange(ends.max() + 1), seed)) == number)[ends].any(
            1
        )
    if settings.split == "seen":
        rest = triples[~held]
        seen = np.isin(triples[:, ::2], rest[:, ::2]).all(axis=1)
        seen &= np.isin(triples[:, 1], rest[:, 1])
        held &= ~np.isin(groups, groups[~seen])
    if held.all() or not held.any():
        raise JaxkgError(
            f"Too few triples for {count} folds: fold {number + 1} would have none to "
            f"{'train on' if held.any() else 'test'}. Lower --eval.folds."
        )
    train, valid, _, _ = split(
        triples[~held], settings, seed=seed + 1, relations=relations, with_test=False
    )
    return train, valid, triples[held]


def _too_few(possible: int, total: int, kind: str) -> JaxkgError:
    mend = "Pass --data.holdout=0 to train on everything with no split"
    if kind == "seen":
        mend += ", or --data.split=uniform or =entities for an inductive split"
    return JaxkgError(
        f"Too few triples to validate and test: at most {possible} of {total:,} can be "
        f"held out with --data.split={kind} ({_RULES[kind]}). {mend}."
    )


def _hashed(keys: np.ndarray, seed: int) -> Priorities:
    """Hashes keys to priorities by SplitMix64, under which no two collide."""
    priority = keys.astype(np.uint64)
    salt = np.random.SeedSequence(seed).generate_state(1, np.uint64)
    for rows in blocks(len(keys)):
        block = priority[rows]
        block += salt
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            block ^= block >> np.uint64(shift)
            block *= np.uint64(factor)
        block ^= block >> np.uint64(31)
    return priority


def _keep_every_label(triples: Triples, priority: Priorities, wanted: int) -> None:
    """Keeps one triple of each entity and relation in training: its highest.

    Only the lowest triples can be held out, so a label with a higher one is safe. That
    spares a large graph most of the work.
    """
    size = int(triples.max()) + 1
    for share in (min(10 * wanted / len(triples), 1), 1):
        is_low = priority <= np.uint64(min(int(share * 2**64), int(_STAYS)))
        low, values = triples[is_low], priority[is_low]
        sides = []
        for columns in (slice(0, 3, 2), slice(1, 2)):
            counts = (
                np.bincount(rows[:, columns].ravel(), minlength=size)
                for rows in (triples, low)
            )
            sides.append((low[:, columns], np.equal(*counts)))
        # A label's only triple stays first, so that its other labels need no second.
        for only, (labels, at_risk) in itertools.product((True, False), sides):
            lowest, highest = np.full(size, _STAYS), np.zeros(size, np.uint64)
            for column in labels.T:
                np.minimum.at(lowest, column, values)
                np.maximum.at(highest, column, values)
            kept = highest[at_risk & (lowest == highest if only else lowest <= highest)]
            # A whole group shares its priority, and so stays together.
            values[flags(pc.is_in(indices(values), indices(kept)))] = _STAYS
        if share == 1 or np.sum(values < _STAYS) > 2 * wanted:
            priority[is_low] = values
            return


def _by_entity(triples: Triples, part: int, seed: int) -> Priorities:
    """Entities get the priorities, and a triple takes the lower of its two."""
    ends = triples[:, ::2]
    degrees = np.bincount(ends.ravel())
    priority = _hashed(np.arange(len(degrees)), seed)
    # One hub would fill a whole part by itself.
    priority[degrees > max(part, np.median(degrees[degrees > 0]))] = _STAYS
    return np.minimum(priority[ends[:, 0]], priority[ends[:, 1]])


def _by_head(
    triples: Triples, groups: np.ndarray, relations: list[int], seed: int
) -> Priorities:
    """A fact of these relations takes its head's priority, and so does its group."""
    chosen = np.isin(triples[:, 1], relations)
    names, members = np.unique(groups, return_inverse=True)
    lowest = np.full(len(names), _STAYS)
    np.minimum.at(lowest, members[chosen], _hashed(triples[chosen, 0], seed))
    return lowest[members]
