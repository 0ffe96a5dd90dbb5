"""A graph as the counting loops read it: each entity's slots, and their edges.

A slot is the run of edges that share an entity and a signed relation: the known
answers of one query.
"""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int32

from jaxkg.graph.index import Graph
from jaxkg.graph.ragged import Ids


class Slots(NamedTuple):
    first_slot: Int32[np.ndarray, " entities+1"]
    first_edge: Int32[np.ndarray, " slots+1"]
    relations: Int32[np.ndarray, " slots"]
    targets: Int32[np.ndarray, " edges"]
    # The slot that holds each edge's inverse. Its members are the source's peers.
    mirrors: Int32[np.ndarray, " edges"]

    @classmethod
    def of(cls, graph: Graph) -> "Slots":
        groups, count = graph.groups(), graph.relation_count
        inverses = graph.targets * np.int64(2 * count)
        inverses += (graph.relations + count) % (2 * count)
        # Sorted, the edges' inverses are the edges again.
        mirrors = np.empty(len(inverses), np.int32)
        slots = np.arange(len(groups.keys), dtype=np.int32)
        mirrors[np.argsort(inverses)] = np.repeat(slots, groups.sizes)
        return cls(
            np.searchsorted(groups.starts, graph.starts).astype(np.int32),
            np.append(groups.starts, np.int32(len(inverses))),
            graph.relations[groups.starts],
            graph.targets,
            mirrors,
        )

    def find(self, entity: int, relation: int) -> int:
        """The slot, or -1 if the query has no known answer."""
        first, end = self.first_slot[entity : entity + 2].tolist()
        slot = first + int(self.relations[first:end].searchsorted(relation))
        return slot if slot < end and self.relations[slot] == relation else -1

    def members(self, slot: int) -> Ids:
        if slot < 0:
            return self.targets[:0]
        return self.targets[self.first_edge[slot] : self.first_edge[slot + 1]]

    def neighbours(self, entity: int) -> Ids:
        first, end = self.first_edge[self.first_slot[entity : entity + 2]]
        return self.targets[first:end]

    def owner(self, slot: int) -> int:
        return int(self.first_slot.searchsorted(slot, side="right")) - 1

    def holders(self, signed_count: int) -> Any:
        """Entities by signed relations, with a one for each slot."""
        from scipy import sparse

        cells = np.ones(len(self.relations), np.float32), self.relations
        shape = len(self.first_slot) - 1, signed_count
        return sparse.csr_array((*cells, self.first_slot), shape)
