"""The simple paths from an entity, within a budget that holds on any graph."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float32, Int32, Int64

from jaxkg.families.reasoner.compiled import Floats, kernel
from jaxkg.families.reasoner.slots import Slots
from jaxkg.graph.ragged import Ids

LONGEST = 6
BUDGET = 8192  # The most paths of one length. Large slots are thinned evenly to fit.
_ONWARD = 256  # About how many paths along one sequence of relations are lengthened.


class Trie(NamedTuple):
    """Sequences of signed relations. A node's children are sorted by their step."""

    steps: Int32[np.ndarray, " nodes"]
    first_child: Int32[np.ndarray, " nodes+1"]


class Paths(NamedTuple):
    """Row 0 is the start. Shorter paths come first."""

    ends: Int32[np.ndarray, " paths"]
    nodes: Int64[np.ndarray, " paths"]  # Its sequence of relations.
    parents: Int32[np.ndarray, " paths"]  # The row of the path without its last step.
    chances: Float32[np.ndarray, " paths"]  # Of a random walk along that sequence.


class Walker:
    """Holds the room for one walk, so each result lasts until the next."""

    def __init__(self, slots: Slots, signed_count: int) -> None:
        self._slots, self.base = slots, signed_count + 1
        kinds = np.int32, np.int64, np.int32, np.float32
        self._paths = Paths(*(np.empty(LONGEST * BUDGET + 1, kind) for kind in kinds))
        self._branches = np.empty((BUDGET, 4), np.int64)
        self._no_trie = Trie(np.zeros(0, np.int32), np.zeros(0, np.int32))

    def everywhere(self, start: int, depth: int) -> Paths:
        """A path's node spells its relations, plus one each, as digits in `base`."""
        return self.along(self._no_trie, 0, start, depth)

    def along(
        self,
        trie: Trie,
        root: int,
        start: int,
        depth: int = LONGEST,
        hidden: tuple[int, int, int] = (-1, -1, -1),
    ) -> Paths:
        """The paths that the trie spells. `hidden`: a fact's two slots, its answer."""
        options = start, root, depth, self.base, *hidden
        count = _walk(
            *self._slots[:4], *trie, *map(int, options), *self._paths, self._branches
        )
        return Paths(*(column[:count] for column in self._paths))  # type: ignore[arg-type]


@kernel
def _walk(
    first_slot: Ids,
    first_edge: Ids,
    relations: Ids,
    targets: Ids,
    steps: Ids,
    first_child: Ids,
    start: int,
    root: int,
    depth: int,
    base: int,
    hidden_slot: int,
    hidden_mirror: int,
    hidden: int,
    ends: Ids,
    nodes: Ids,
    parents: Ids,
    chances: Floats,
    branches: Ids,
) -> int:
    ends[0], nodes[0], parents[0], chances[0] = start, root, -1, 1
    first, count = 0, 1
    for length in range(depth):
        # List each slot by which a path can go on.
        listed, total, cap = 0, 0, 1
        for path in range(first, count):
            if path % int(1 + 1 / (chances[path] * (_ONWARD + 1))):
                continue
            node, child, last = nodes[path], 0, 0
            if len(steps):
                child, last = first_child[node], first_child[node + 1]
            for slot in range(first_slot[ends[path]], first_slot[ends[path] + 1]):
                following = node * base + relations[slot] + 1
                if len(steps):
                    while child < last and steps[child] < relations[slot]:
                        child += 1
                    if child == last:
                        break
                    if steps[child] != relations[slot]:
                        continue
                    following = child
                if listed == BUDGET:
                    break
                size = first_edge[slot + 1] - first_edge[slot]
                branches[listed, 0], branches[listed, 1] = path, slot
                branches[listed, 2], branches[listed, 3] = following, size
                listed, total, cap = listed + 1, total + size, max(cap, size)
        if listed == BUDGET and length > 1:
            break
        while total > BUDGET:
            cap, total = min(cap * 2 // 3, BUDGET), 0
            for branch in range(listed):
                total += min(branches[branch, 3], cap)
        first = count
        for branch in range(listed):
            path, slot, size = (
                branches[branch, 0],
                branches[branch, 1],
                branches[branch, 3],
            )
            taken = min(size, cap)
            chance = chances[path] / max(
                1, size - (slot in (hidden_slot, hidden_mirror))
            )
            for place in range(taken):
                edge = (
                    place if taken == size else (place * size + branch % size) // taken
                )
                end, before = targets[first_edge[slot] + edge], path
                while before >= 0 and ends[before] != end:
                    before = parents[before]
                if before < 0 and (slot != hidden_slot or end != hidden):
                    ends[count], nodes[count] = end, branches[branch, 2]
                    parents[count], chances[count] = path, chance
                    count += 1
    return count
