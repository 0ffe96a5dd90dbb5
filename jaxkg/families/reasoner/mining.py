"""Rules: sequences of relations whose paths tend to end at an answer of a relation."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Bool, Float32, Int32

from jaxkg.families.reasoner.compiled import Floats, kernel
from jaxkg.families.reasoner.paths import BUDGET, LONGEST, Paths, Trie, Walker
from jaxkg.families.reasoner.slots import Slots
from jaxkg.graph.ragged import Ids, distinct, places_in_runs
from jaxkg.progress import bar

SMOOTHING = 5  # Added to a confidence's denominator, so that rare cases count less.
LEAST_SUPPORT = 2
_LEAST_CONFIDENCE = 0.002
_MOST_PATHS = 100_000_000  # Followed in a pass of mining, from a sample of starts.
_LEAST_PATHS, _PATHS_AN_EDGE = 15_000_000, 1000
_MOST_STARTS, _STARTS_A_RELATION, _PROBES = 50_000, 50, 64
_MOST_BODIES = 2**18


@dataclass(frozen=True)
class Rules:
    """A trie of bodies for each signed relation, whose root has that number.

    Its columns are, for each node: the last step; the first child; how many distinct
    (start, end) pairs the body joins that the relation joins too (the support, 0 for a
    mere prefix); how many it joins in all; how many from starts with any answer; and
    how many such starts it leads from.
    """

    table: Int32[np.ndarray, "6 nodes+1"]

    @functools.cached_property
    def trie(self) -> Trie:
        return Trie(self.table[0, :-1], self.table[1])

    @functools.cached_property
    def parents(self) -> Ids:
        nodes = np.arange(self.table.shape[1] - 1)
        return np.searchsorted(self.table[1], nodes, side="right") - 1

    @functools.cached_property
    def lengths(self) -> Int32[np.ndarray, " nodes"]:
        lengths = np.zeros(len(self.parents), np.int32)
        for _ in range(LONGEST):
            lengths = np.where(self.parents < 0, 0, lengths[self.parents] + 1)
        return lengths

    @property
    def support(self) -> Int32[np.ndarray, " nodes+1"]:
        return self.table[2]

    @functools.cached_property
    def shares(self) -> Float32[np.ndarray, "3 nodes+1"]:
        """What one supporting pair adds to each confidence, and to a start's hits."""
        return (1 / (self.table[3:] + SMOOTHING)).astype(np.float32)

    @functools.cached_property
    def confidences(self) -> Float32[np.ndarray, " nodes+1"]:
        """Over the starts that have an answer; the others may just lack facts."""
        return self.support.astype(np.float32) * self.shares[1]

    def promise(self, paths: Paths) -> Float32[np.ndarray, " paths"]:
        """About the chance that each path ends at an answer."""
        walked = self._hits[paths.nodes] * paths.chances
        return np.maximum(self.confidences[paths.nodes], walked)

    @functools.cached_property
    def _hits(self) -> Float32[np.ndarray, " nodes+1"]:
        return self.support.astype(np.float32) * self.shares[2]

    def spelled(self, node: int) -> tuple[int, list[int]]:
        """The rule's signed relation, and the steps of its body."""
        body = []
        while self.parents[node] >= 0:
            body.append(int(self.table[0, node]))
            node = int(self.parents[node])
        return node, body[::-1]


def mine(
    slots: Slots, wanted: Bool[np.ndarray, " signed"], restates: Ids, room: int
) -> tuple[Rules, Bool[np.ndarray, " entities"]]:
    """The best rules that fit `room` nodes, and the starts that they were counted from.

    Args:
        wanted: The signed relations to find rules for.
        restates: For each signed relation, the one that its edges were made from, or
            -1. Such an edge cannot be evidence for its own source.
    """
    from scipy import sparse

    signed = len(wanted)
    walker, holders = Walker(slots, signed), slots.holders(signed)
    depth, starts = _plan(walker, holders[:, np.flatnonzero(wanted)], slots)
    with bar("Mining rules", 2 * len(starts), "entity") as progress:
        bodies = _promising_bodies(walker, slots, starts, depth, progress)
        joined, hits = _count_pairs(walker, slots, starts, bodies, progress)
    keys, support = np.unique(hits, return_counts=True)
    heads, rules = np.divmod(keys, len(bodies))
    first, last = (
        _first_steps(bodies[rules], walker.base),
        bodies[rules] % walker.base - 1,
    )
    inverses = (heads + signed // 2) % signed
    kept = (support >= LEAST_SUPPORT) & wanted[heads] & (bodies[rules] != heads + 1)
    kept &= restates[first] != heads
    kept &= restates[(last + signed // 2) % signed] != inverses
    heads, rules, support = heads[kept], rules[kept], support[kept]

    answered, leading = np.zeros((2, len(rules)), np.int64)
    leads = joined.sign()
    by_relation = sparse.csr_array(holders[starts].T)
    bounds = np.searchsorted(heads, np.arange(signed + 1))
    for head in distinct(heads):
        own = slice(bounds[head], bounds[head + 1])
        for sums, matrix in ((answered, joined), (leading, leads)):
            sums[own] = (by_relation[[head]] @ matrix).toarray()[0, rules[own]]
    counts = np.stack([support, joined.sum(axis=0)[rules], answered, leading])
    confidences = support / (answered + SMOOTHING)
    order = np.argsort(-confidences * np.sqrt(support), kind="stable")
    useful = np.maximum(confidences, support / (leading + SMOOTHING) / 10)
    order = order[useful[order] >= _LEAST_CONFIDENCE]
    while True:
        table = _table(heads[order], bodies[rules[order]], counts[:, order], signed)
        if table.shape[1] <= room:
            break
        order = order[: len(order) * room // (table.shape[1] + 1)]
    is_start = np.zeros(len(slots.first_slot) - 1, bool)
    is_start[starts] = True
    return Rules(table), is_start


def _plan(walker: Walker, holders: Any, slots: Slots) -> tuple[int, Ids]:
    """The greatest length that half of all queries can afford, and the starts."""
    rng = np.random.default_rng(0)
    starts = rng.permutation(np.flatnonzero(np.diff(holders.indptr)))
    if not len(starts):
        return 2, starts
    longest = min(LONGEST, int(62 / np.log2(walker.base)) - 1)
    reached = []
    for start in rng.choice(slots.targets, _PROBES):
        last = walker.everywhere(start, longest)
        # A walk that ran out of paths could have afforded any length.
        length = np.ceil(np.log(last.nodes[-1] + 1) / np.log(walker.base))
        reached.append(longest if len(last.ends) < 1000 else length)
    depth = min(longest, max(2, int(np.median(reached))))
    each = np.mean([len(walker.everywhere(s, depth).ends) for s in starts[:_PROBES]])
    paths = np.clip(_PATHS_AN_EDGE * len(slots.targets), _LEAST_PATHS, _MOST_PATHS)
    chosen = np.arange(len(starts)) < min(_MOST_STARTS, paths / each)
    if not chosen.all():  # A uniform sample could miss a rare relation.
        by_relation = holders[starts].tocsc()
        relations = np.repeat(np.arange(holders.shape[1]), np.diff(by_relation.indptr))
        chosen[by_relation.indices[places_in_runs(relations) < _STARTS_A_RELATION]] = 1
    return depth, np.sort(starts[chosen])


def _promising_bodies(
    walker: Walker, slots: Slots, starts: Ids, depth: int, progress: Any
) -> Ids:
    """Those that led to a start's neighbour at least twice, and their prefixes."""
    is_neighbour = np.zeros(len(slots.first_slot), bool)
    found = [np.zeros(0, np.int64)]
    for start in starts.tolist():
        neighbours, paths = slots.neighbours(start), walker.everywhere(start, depth)
        is_neighbour[neighbours] = True
        found.append(paths.nodes[is_neighbour[paths.ends]])
        is_neighbour[neighbours] = False
        progress.update()
    bodies, counts = np.unique(np.concatenate(found), return_counts=True)
    best = np.argsort(-counts, kind="stable")[:_MOST_BODIES]
    bodies = bodies[best[counts[best] >= LEAST_SUPPORT]]
    prefixes = [bodies // walker.base**cut for cut in range(depth)]
    return distinct(np.concatenate([[0], *prefixes]))


def _count_pairs(
    walker: Walker, slots: Slots, starts: Ids, bodies: Ids, progress: Any
) -> tuple[Any, Ids]:
    """Starts by bodies, with the ends reached; and `relation × bodies + body` a hit."""
    from scipy import sparse

    parents = np.append(-1, np.searchsorted(bodies, bodies[1:] // walker.base))
    trie = Trie(
        (bodies % walker.base - 1).astype(np.int32),
        np.searchsorted(parents, np.arange(len(bodies) + 1)).astype(np.int32),
    )
    tally = Tally(slots, len(bodies))
    parts = [[np.zeros(0, kind)] for kind in (np.int32, np.float32, np.int64)]
    for start in starts.tolist():
        paths = walker.along(trie, 0, start)
        for part, counted in zip(parts, tally(start, paths), strict=True):
            part.append(counted)
        progress.update()
    rows = np.cumsum(list(map(len, parts[0])))
    columns, counts, hits = map(np.concatenate, parts)
    return sparse.csr_array((counts, columns, rows), (len(starts), len(bodies))), hits


class Tally:
    """Counts one start's distinct (body, end) pairs, and those that a fact joins."""

    def __init__(self, slots: Slots, body_count: int) -> None:
        self._slots, self._body_count = slots, body_count
        self._last_edge = np.full(len(slots.first_slot), -1, np.int32)
        self._earlier = np.empty((len(slots.targets), 2), np.int32)
        self._bodies = np.empty(LONGEST * BUDGET, np.int32)
        self._counts = np.empty(LONGEST * BUDGET, np.float32)
        self._hits = np.empty(8 * LONGEST * BUDGET, np.int64)

    def __call__(self, start: int, paths: Paths) -> tuple[Ids, np.ndarray, Ids]:
        pairs = np.sort(paths.nodes[1:] << 32 | paths.ends[1:])
        room = self._last_edge, self._earlier, self._bodies, self._counts, self._hits
        bodies, hits = _tally(*self._slots[:4], start, pairs, self._body_count, *room)
        counted = self._bodies[:bodies], self._counts[:bodies], self._hits[:hits]
        return tuple(column.copy() for column in counted)  # type: ignore[return-value]


@kernel
def _tally(
    first_slot: Ids,
    first_edge: Ids,
    relations: Ids,
    targets: Ids,
    start: int,
    pairs: Ids,
    body_count: int,
    last_edge: Ids,
    earlier: Ids,
    bodies: Ids,
    counts: Floats,
    hits: Ids,
) -> tuple[int, int]:
    # Chain together the start's edges to each neighbour.
    first = first_edge[first_slot[start]]
    for slot in range(first_slot[start], first_slot[start + 1]):
        for edge in range(first_edge[slot], first_edge[slot + 1]):
            earlier[edge - first, 0] = last_edge[targets[edge]]
            earlier[edge - first, 1] = relations[slot]
            last_edge[targets[edge]] = edge - first
    found, hit = 0, 0
    for place in range(len(pairs)):
        if place and pairs[place] == pairs[place - 1]:
            continue
        body, link = pairs[place] >> 32, last_edge[pairs[place] & 0xFFFFFFFF]
        if not found or bodies[found - 1] != body:
            bodies[found], counts[found] = body, 0
            found += 1
        counts[found - 1] += 1
        while link >= 0 and hit < len(hits):
            hits[hit] = earlier[link, 1] * body_count + body
            link, hit = earlier[link, 0], hit + 1
    for edge in range(first, first_edge[first_slot[start + 1]]):
        last_edge[targets[edge]] = -1
    return found, hit


def _first_steps(bodies: Ids, base: int) -> Ids:
    for _ in range(LONGEST):
        bodies = np.where(bodies >= base, bodies // base, bodies)
    return bodies - 1


def _table(heads: Ids, bodies: Ids, counts: Ids, signed: int) -> Ids:
    """Lays the rules out as `Rules` has them: by length, then by relation and body."""
    base = signed + 1
    lengths = sum(
        bodies >= base**length for length in range(LONGEST) if base**length < 2**62
    )
    # With its relation as a leading digit, a rule's prefixes sort level by level.
    keys = (heads + 1) * base ** np.asarray(lengths, np.int64) + bodies
    prefixes = [
        keys[lengths > cut] // base**cut for cut in range(np.max(lengths, initial=0))
    ]
    nodes = distinct(np.concatenate([np.arange(1, base), *prefixes]))
    parents = np.where(nodes < base, -1, np.searchsorted(nodes, nodes // base))
    table = np.zeros((6, len(nodes) + 1), np.int32)
    table[0, :-1] = nodes % base - 1
    table[1] = np.searchsorted(parents, np.arange(len(nodes) + 1))
    table[2:, np.searchsorted(nodes, keys)] = counts
    return table
