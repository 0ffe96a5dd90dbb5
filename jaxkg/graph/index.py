"""The one index of a graph's facts, which filters, samplers and rules all share."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from jaxkg.errors import JaxkgError
from jaxkg.graph.ragged import Ids, distinct, expand
from jaxkg.graph.signed import with_inverses


class Groups(NamedTuple):
    """The runs of edges that share a source and a signed relation."""

    keys: Int[np.ndarray, " groups"]  # source × 2R + signed relation
    starts: Int[np.ndarray, " groups"]
    sizes: Int[np.ndarray, " groups"]
    members: Int[np.ndarray, " edges"]  # The edges' targets.


class Graph:
    """Facts as distinct signed edges, sorted by source, relation and target.

    With R relations, the fact (h, r, t) gives the edges (h, r, t) and (t, r + R, h).
    An entity's edges are `starts[e]:starts[e + 1]` of `relations` and `targets`. Each
    array is made on first use, and none grows with entities × relations.

    Args:
        triples: Rows of (head, relation, tail) ids.
    """

    def __init__(
        self,
        triples: Int[np.ndarray, "facts 3"],
        entity_count: int,
        relation_count: int,
    ) -> None:
        if entity_count**2 * 2 * relation_count >= 2**63:
            raise JaxkgError(
                f"{entity_count:,} entities and {relation_count:,} relations are past "
                "the limit: entities² × relations must stay under 4.6e18."
            )
        self.triples = triples
        self.entity_count, self.relation_count = entity_count, relation_count

    @cached_property
    def _keys(self) -> Int[np.ndarray, " edges"]:
        return distinct(self._pack(*with_inverses(self.triples, self.relation_count).T))

    @cached_property
    def starts(self) -> Int[np.ndarray, " entities+1"]:
        firsts = self._pack(np.arange(self.entity_count + 1), 0, 0)
        return np.searchsorted(self._keys, firsts)

    @cached_property
    def degrees(self) -> Int[np.ndarray, " entities"]:
        return np.diff(self.starts)

    @cached_property
    def sources(self) -> Int[np.ndarray, " edges"]:
        return np.repeat(np.arange(self.entity_count, dtype=np.int32), self.degrees)

    @cached_property
    def relations(self) -> Int[np.ndarray, " edges"]:
        queries = self._keys // self.entity_count
        return (queries % (2 * self.relation_count)).astype(np.int32)

    @cached_property
    def targets(self) -> Int[np.ndarray, " edges"]:
        return (self._keys % self.entity_count).astype(np.int32)

    def groups(self) -> Groups:
        queries = self._keys // self.entity_count
        starts = np.flatnonzero(np.diff(queries, prepend=-1)).astype(np.int32)
        sizes = np.diff(starts, append=np.int32(len(queries)))
        return Groups(queries[starts], starts, sizes, self.targets)

    def edges_from(self, entities: Ids) -> tuple[Ids, Ids]:
        """For each edge of these entities: the entity's position, and the edge's."""
        return expand(self.starts[entities], self.degrees[entities])

    def spans(self, entities: Ids, relations: Ids) -> tuple[Ids, Ids]:
        """Each (entity, signed relation)'s first edge, and its number of answers."""
        first = self._pack(entities, relations, 0)
        starts = np.searchsorted(self._keys, first)
        return starts, np.searchsorted(self._keys, first + self.entity_count) - starts

    def answers(self, entities: Ids, relations: Ids) -> tuple[Ids, Ids]:
        """For each known answer of these queries: the query's position, the answer."""
        rows, edges = expand(*self.spans(entities, relations))
        return rows, self._keys[edges] % self.entity_count

    def contains(
        self, entities: Ids, relations: Ids, answers: Ids
    ) -> Bool[np.ndarray, "..."]:
        """Whether each edge is in the graph. The three arrays broadcast together."""
        keys = self._pack(entities, relations, answers)
        if not len(self._keys):
            return np.zeros(keys.shape, bool)
        return self._keys.take(np.searchsorted(self._keys, keys), mode="clip") == keys

    def among(
        self, entities: Ids, relations: Ids, candidates: Ids
    ) -> Bool[np.ndarray, "queries candidates"]:
        """Which candidates answer each query: its own row of them, or a sorted list."""
        if candidates.ndim == 2:
            return self.contains(entities[:, None], relations[:, None], candidates)
        known = np.zeros((len(entities), len(candidates)), bool)
        # The shorter of a query's answers and the candidates is looked up in the other.
        is_hub = self.spans(entities, relations)[1] > len(candidates)
        hubs = entities[is_hub, None], relations[is_hub, None]
        known[is_hub] = self.contains(*hubs, candidates)
        others = np.flatnonzero(~is_hub)
        rows, answers = self.answers(entities[others], relations[others])
        listed = np.zeros(self.entity_count, bool)
        listed[candidates] = True
        rows, answers = rows[listed[answers]], answers[listed[answers]]
        first = np.searchsorted(candidates, answers)
        repeats = np.searchsorted(candidates, answers, side="right") - first
        pairs, columns = expand(first, repeats)
        known[others[rows[pairs]], columns] = True
        return known

    def _pack(self, entities: Ids, relations: Ids | int, answers: Ids | int) -> Ids:
        queries = np.asarray(entities, np.int64) * (2 * self.relation_count) + relations
        return queries * self.entity_count + answers
