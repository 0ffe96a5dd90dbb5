"""Parts of a graph, in fixed shapes, so that a step need not encode all of it."""

from collections.abc import Iterable

import numpy as np

from jaxkg.graph.messages import Edges, MessageGraph, Tiling
from jaxkg.graph.neighbourhoods import Expander, Ids, Size, at_most
from jaxkg.graph.ragged import padded, places_in_runs

TRIALS = 4


class NeighbourSampler:
    """Draws the neighbourhood of a batch, at most `fanout` edges into each entity.

    The room for each hop is measured on trial draws, since the worst case is far
    above the usual one; a draw that overflows loses random edges. A fanout of at
    least the largest degree gets the worst case's room, and so loses nothing.

    Args:
        typical_seeds: A few batches' seeds to measure the room on.
    """

    def __init__(
        self,
        graph: MessageGraph,
        *,
        seed_count: int,
        layers: int,
        fanout: int,
        typical_seeds: Iterable[Ids],
    ) -> None:
        self.graph = graph
        self.seed_count = seed_count
        self._expander = Expander(graph, seed_count, fanout)
        self._room = [Size(seed_count, 0)]
        edge_count = 2 * len(graph.triples) + len(graph.similar)
        for _ in range(layers):
            edges = min(self._room[-1].rows * fanout, edge_count)
            self._room.append(Size(seed_count + min(edges, graph.entity_count), edges))
        if fanout < graph.fact_degrees.max():
            self._room = self._measured_room(fanout, typical_seeds)

    def sample(
        self,
        seeds: Ids,
        hidden_facts: Ids,
        rng: np.random.Generator,
        lasting: Ids | None = None,
    ) -> tuple[Ids, tuple[Edges, ...]]:
        """The entities to encode, and each layer's edges between their rows.

        Entities come hop by hop, the seeds first, and are padded with the entity
        count. Each layer outputs the prefix that the next reads, and the last
        `seed_count` rows. Hidden facts outside 0..F-1 are padding. `lasting` facts are
        hidden too, and cost nothing when the last call had the same array.
        """
        with self._expander.without(hidden_facts, lasting):
            entities, columns, sizes = self._expander.draw(seeds, self._room, rng)
            degrees = self._expander.degrees[entities]
        layers = []
        for hop in range(len(sizes) - 1, 0, -1):
            outputs = entities[: self._room[hop - 1].rows] < self.graph.entity_count
            outputs[sizes[hop - 1].rows :] = False
            senders, receivers, types, weights, shares = (
                column[: sizes[hop].edges] for column in columns
            )
            rows, edges = self._room[hop]
            packed, _ = Tiling.holding(edges, self.graph.type_count).pack(
                senders, receivers, types, weights, shares, degrees[:rows], outputs
            )
            layers.append(packed)
        return entities, tuple(layers)

    def _measured_room(self, fanout: int, typical_seeds: Iterable[Ids]) -> list[Size]:
        rng = np.random.default_rng(0)
        expander = self._expander
        if len(self.graph.similar):
            expander = Expander(
                _densified_at_random(self.graph, rng), self.seed_count, fanout
            )
        sizes = [expander.draw(seeds, self._room, rng)[2] for seeds in typical_seeds]
        largest = np.max(sizes, axis=0)
        room = np.minimum(1.03 * largest + 4 * np.sqrt(fanout * largest), self._room)
        return [Size(int(rows), int(edges)) for rows, edges in room]


def induced(graph: MessageGraph, nodes: Ids) -> tuple[Ids, Edges]:
    """The facts among `nodes`, and the edges among them, in which row i is `nodes[i]`.

    Facts keep their ids in `graph`, here and in `hide`. Shapes depend only on the
    graph and the number of nodes, and leave room for a uniform draw; if far more
    facts lie among the nodes, a random part of them gets no edges.
    """
    row_of = np.full(graph.entity_count + 1, -1, np.int32)
    row_of[nodes] = np.arange(len(nodes))
    row_of[-1] = -1  # For the padding id, and the -1 of unused similarity rows.
    ends = row_of[graph.triples[:, ::2]]
    facts = np.flatnonzero((ends >= 0).all(axis=1))
    room = _room_for_facts(graph, len(nodes))
    wired = facts[at_most(room, len(facts), np.random.default_rng(0))]
    subgraph = MessageGraph(
        np.insert(ends[wired], 1, graph.triples[wired, 1], axis=1),
        len(nodes),
        graph.relation_count,
        similar=row_of[graph.similar],
    )
    tiling = Tiling.holding(2 * room + len(graph.similar), graph.type_count)
    edges = subgraph.whole(tiling)
    slots = np.full((len(graph.triples), 2), len(edges.senders), np.int32)
    slots[wired] = np.asarray(edges.slots)
    return facts, edges._replace(slots=slots, outputs=nodes < graph.entity_count)


def densified_among(graph: MessageGraph, nodes: Ids, degree: int) -> MessageGraph:
    """The graph with only the similarity edges that bring `nodes` up to `degree`.

    Facts and edges count only if both their ends are among the nodes. The graph's
    similarity edges must be sorted by receiver, and each receiver's nearest first.
    """
    inside = np.zeros(graph.entity_count + 1, bool)  # The last is for unused rows.
    inside[nodes] = True
    ends = graph.triples[:, ::2]
    has = np.bincount(ends[inside[ends].all(axis=1)].ravel(), minlength=len(inside))
    edges = graph.similar[inside[graph.similar].all(axis=1)]
    edges = edges[places_in_runs(edges[:, 1]) < degree - has[edges[:, 1]]]
    similar = padded(edges, min(degree * len(nodes), len(graph.similar)), -1)
    return MessageGraph(
        graph.triples, graph.entity_count, graph.relation_count, similar=similar
    )


def _room_for_facts(graph: MessageGraph, node_count: int) -> int:
    """Five standard deviations above the facts among nodes drawn from those in use."""
    degrees = graph.fact_degrees.astype(float)
    chance = min(1, node_count / max(1, int(np.count_nonzero(degrees))))
    loops = np.count_nonzero(graph.triples[:, 0] == graph.triples[:, 2])
    mean = chance**2 * len(graph.triples) + chance * loops
    variance = mean + chance**3 * (1 - chance) * np.sum(degrees**2)
    return min(len(graph.triples), int(mean + 5 * np.sqrt(variance)) + 16)


def _densified_at_random(graph: MessageGraph, rng: np.random.Generator) -> MessageGraph:
    """The graph with every similarity row in use, raising the lowest degrees first."""
    count, degrees = len(graph.similar), graph.fact_degrees
    levels = degrees.max() + count // graph.entity_count + 2
    needed = np.cumsum(np.cumsum(np.bincount(degrees, minlength=levels)))
    lacking = np.maximum(0, np.searchsorted(needed, count) + 1 - degrees)
    receivers = rng.permutation(np.repeat(np.arange(len(degrees)), lacking))[:count]
    similar = np.stack([rng.integers(len(degrees), size=count), receivers], axis=1)
    return MessageGraph(
        graph.triples, graph.entity_count, graph.relation_count, similar=similar
    )
