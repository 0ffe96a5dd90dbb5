"""How near an entity is to the query's, by a random walk along any relations.

In a sparse graph most long paths are too rare to make a rule, yet still mean something.
"""

import numpy as np
from jaxtyping import Float32

from jaxkg.families.reasoner.compiled import Floats, kernel
from jaxkg.families.reasoner.slots import Slots
from jaxkg.graph.ragged import Ids

STEPS = 8
# A chance too small to give each edge this much stops, which bounds a step's work.
LEAST_SHARE = 1e-4


class Nearness:
    """Holds the room for one walk."""

    def __init__(self, slots: Slots) -> None:
        self._slots = slots
        self._chances = np.zeros(len(slots.first_slot), np.float32)
        self._reached = np.empty((2, int(1.01 / LEAST_SHARE)), np.int32)
        self._shares = np.empty(self._reached.shape[1], np.float32)

    def of(
        self, start: int, hidden: tuple[int, int, int], candidates: Ids
    ) -> Float32[np.ndarray, "steps candidates"]:
        """The chance of being at each candidate after each step.

        `hidden` is a fact's two slots and its answer.
        """
        found = np.zeros((STEPS, len(candidates)), np.float32)
        room = self._chances, self._reached, self._shares
        _spread(*self._slots[:4], start, *hidden, candidates, *room, found)
        return found


@kernel
def _spread(
    first_slot: Ids,
    first_edge: Ids,
    relations: Ids,
    targets: Ids,
    start: int,
    hidden_slot: int,
    hidden_mirror: int,
    hidden: int,
    candidates: Ids,
    chances: Floats,
    reached: Ids,
    shares: Floats,
    found: Floats,
) -> None:
    reached[0, 0], chances[start], count = start, 1, 1
    for step in range(STEPS + 1):
        sources, ends, listed = reached[step % 2], reached[1 - step % 2], 0
        for row in range(count):
            entity = sources[row]
            degree = first_edge[first_slot[entity + 1]] - first_edge[first_slot[entity]]
            degree -= hidden >= 0 and entity in (start, hidden)
            shares[row], chances[entity] = chances[entity] / max(1, degree), 0
        if step == STEPS:
            break
        for row in range(count):
            entity = sources[row]
            if shares[row] < LEAST_SHARE:
                continue
            for slot in range(first_slot[entity], first_slot[entity + 1]):
                skipped = -1
                if slot in (hidden_slot, hidden_mirror):
                    skipped = start + hidden - entity
                for end in targets[first_edge[slot] : first_edge[slot + 1]]:
                    if end != skipped:
                        if chances[end] == 0:
                            ends[listed] = end
                            listed += 1
                        chances[end] += shares[row]
        count = listed
        for place in range(len(candidates)):
            found[step, place] = chances[candidates[place]]
