"""Symmetric peers as evidence: entities that reach one pivot by one relation.

From the query's side: the share of its entity's peers that have a candidate as their
answer. From a candidate's side: the share of its peers that already answer the query.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float32, Int32

from jaxkg.families.reasoner.compiled import kernel
from jaxkg.families.reasoner.mining import SMOOTHING
from jaxkg.families.reasoner.slots import Slots
from jaxkg.graph.ragged import Ids

# Anything longer is sampled evenly.
_PIVOTS, _PEERS, _ANSWERS = 48, 48, 16  # On the query's side.
_KNOWN, _EDGES = 48, 128  # On the candidates' side.
_ROWS = _PIVOTS * _PEERS * _ANSWERS


class Votes(NamedTuple):
    """A row for each group of peers that speaks for a candidate."""

    candidates: Int32[np.ndarray, " rows"]
    groups: Int32[np.ndarray, " rows"]  # The slot whose members are the peers.
    agreeing: Int32[np.ndarray, " rows"]
    asked: Int32[np.ndarray, " rows"]

    @property
    def confidences(self) -> Float32[np.ndarray, " rows"]:
        return np.divide(self.agreeing, self.asked + SMOOTHING, dtype=np.float32)


class Peers:
    """Holds the room for one query's votes from each side."""

    def __init__(self, slots: Slots, restates: Ids) -> None:
        signed = len(restates)
        # For a group, the relation that its members' edges to the pivot restate.
        self._restates = np.roll(restates, signed // 2).astype(np.int32)
        self._slots, self._signed = slots, signed
        size = max(len(slots.first_slot), len(slots.relations))
        self._scratch, self._rows = (
            np.zeros(size, np.int32),
            np.empty((2, 4, _ROWS), "i4"),
        )

    def of_query(self, entity: int, relation: int, hidden: int) -> Votes:
        options = self._restates, entity, relation, hidden
        count = _query_side(*self._slots, *options, self._scratch, self._rows[0])
        return Votes(*self._rows[0, :, :count])

    def of_candidates(
        self, slot: int, relation: int, hidden: int, candidates: Ids
    ) -> Votes:
        """`slot` holds the query's known answers."""
        options = self._restates, slot, self._inverse(relation), hidden, candidates
        count = _candidate_side(*self._slots, *options, self._scratch, self._rows[1])
        return Votes(*self._rows[1, :, :count])

    def _inverse(self, relation: int) -> int:
        return (relation + self._signed // 2) % self._signed


@kernel
def _query_side(
    first_slot: Ids,
    first_edge: Ids,
    relations: Ids,
    targets: Ids,
    mirrors: Ids,
    restates: Ids,
    entity: int,
    relation: int,
    hidden: int,
    row_of: Ids,
    rows: Ids,
) -> int:
    count, pivots = 0, 0
    slots = first_slot[entity + 1] - first_slot[entity]
    most = _PIVOTS  # From each slot, so that no relation crowds the others out.
    while most > 1:
        total = 0
        for slot in range(first_slot[entity], first_slot[entity] + slots):
            total += min(most, first_edge[slot + 1] - first_edge[slot])
        if total <= _PIVOTS:
            break
        most = most * 2 // 3
    for slot in range(first_slot[entity], first_slot[entity] + slots):
        size = first_edge[slot + 1] - first_edge[slot]
        for edge in range(first_edge[slot], first_edge[slot + 1], -(-size // most)):
            group, first, asked = mirrors[edge], count, 0
            is_hidden = relations[slot] == relation and targets[edge] == hidden
            if is_hidden or restates[relations[group]] == relation or pivots == _PIVOTS:
                continue
            pivots += 1
            stride = -(-(first_edge[group + 1] - first_edge[group]) // _PEERS)
            for member in range(first_edge[group], first_edge[group + 1], stride):
                peer = targets[member]
                low, high = first_slot[peer], first_slot[peer + 1]
                while high - low > 1:
                    middle = (low + high) // 2
                    if relations[middle] <= relation:
                        low = middle
                    else:
                        high = middle
                if peer == entity or relations[low] != relation:
                    continue
                asked += 1
                step = -(-(first_edge[low + 1] - first_edge[low]) // _ANSWERS)
                for answer in range(first_edge[low], first_edge[low + 1], step):
                    if not row_of[targets[answer]]:
                        rows[0, count], rows[2, count] = targets[answer], 0
                        count += 1
                        row_of[targets[answer]] = count
                    rows[2, row_of[targets[answer]] - 1] += 1
            for row in range(first, count):
                rows[1, row], rows[3, row], row_of[rows[0, row]] = group, asked, 0
    return count


@kernel
def _candidate_side(
    first_slot: Ids,
    first_edge: Ids,
    relations: Ids,
    targets: Ids,
    mirrors: Ids,
    restates: Ids,
    slot: int,
    inverse: int,
    hidden: int,
    candidates: Ids,
    agreeing: Ids,
    rows: Ids,
) -> int:
    if slot < 0:
        return 0
    count, stride = 0, -(-(first_edge[slot + 1] - first_edge[slot]) // _KNOWN)
    for change in (stride, -stride):  # The second round clears the counts.
        for known in range(first_edge[slot], first_edge[slot + 1], stride):
            if targets[known] != hidden:
                first = first_edge[first_slot[targets[known]]]
                end = first_edge[first_slot[targets[known] + 1]]
                for edge in range(first, end, -(-(end - first) // _EDGES)):
                    agreeing[mirrors[edge]] += change
        for candidate in candidates[: len(candidates) * (change > 0)]:
            first = first_edge[first_slot[candidate]]
            end = first_edge[first_slot[candidate + 1]]
            for edge in range(first, end, max(1, -(-(end - first) // _EDGES))):
                group = mirrors[edge]
                if (
                    agreeing[group]
                    and group != slot
                    and restates[relations[group]] != inverse
                ):
                    asked = first_edge[group + 1] - first_edge[group] - 1
                    if hidden >= 0 and relations[group] == inverse:
                        asked -= first_slot[hidden] <= group < first_slot[hidden + 1]
                    rows[0, count], rows[1, count] = candidate, group
                    rows[2, count], rows[3, count] = min(agreeing[group], asked), asked
                    count += 1
    return count
