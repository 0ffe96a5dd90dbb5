"""The graph that the reasoner counts over, and its statistics by relation."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float32

from jaxkg.families.reasoner.columns import Columns
from jaxkg.families.reasoner.slots import Slots
from jaxkg.graph.index import Graph
from jaxkg.graph.ragged import Ids


@dataclass(frozen=True)
class Evidence:
    """The graph that is counted over: the facts, and edges that are only evidence.

    Its entities and relations begin with those of `facts`.
    """

    facts: Graph
    graph: Graph
    restates: Ids  # For each signed relation, the one that it was made from, or -1.
    columns: Columns | None = None  # Those of any keyed tables.

    @functools.cached_property
    def slots(self) -> Slots:
        return Slots.of(self.graph)

    def signed(self, relations: Ids) -> Ids:
        """Signed relations of the facts, as `graph` numbers them."""
        count = self.facts.relation_count
        return relations + (relations >= count) * (self.graph.relation_count - count)

    def beside(self, other: "Evidence") -> "Evidence":
        """For mining: this graph, then the other's facts on entities of their own."""
        count, shift = self.graph.relation_count, self.graph.entity_count
        same = other.graph.relation_count == count
        triples = (other.graph if same else other.facts).triples + np.array(
            [shift, 0, shift], np.int32
        )
        both = np.vstack([self.graph.triples, triples])
        graph = Graph(both, shift + other.graph.entity_count, count)
        return Evidence(self.facts, graph, self.restates)

    @functools.cached_property
    def kinds(self) -> tuple[Any, Any, Float32[np.ndarray, " signed"]]:
        """Entities by relations; how many have both of two relations; and each one."""
        signed = self.signed(np.arange(2 * self.facts.relation_count))
        holders = self.slots.holders(2 * self.graph.relation_count)[:, signed].tocsr()
        return holders, (holders.T @ holders).tocsr(), holders.sum(axis=0)

    @functools.cached_property
    def mean_answers(self) -> Float32[np.ndarray, " signed"]:
        sizes = np.bincount(self.facts.triples[:, 1], None, self.facts.relation_count)
        return np.tile(sizes, 2) / np.maximum(self.kinds[2], 1)
