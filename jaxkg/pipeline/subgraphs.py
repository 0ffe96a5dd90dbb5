"""Parts of a graph, in fixed shapes, so that a step need not encode all of it."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from jaxkg.pipeline.graph import Edges, Graph, Tiling
from jaxkg.pipeline.ragged import expand

Ids = Int[np.ndarray, " ids"]

TRIALS = 4


class Size(NamedTuple):
    """Rows and edges of a neighbourhood, from its seeds up to some hop."""

    rows: int
    edges: int


class NeighbourSampler:
    """Draws the neighbourhood of a batch, at most `fanout` edges into each entity.

    The room for each hop is measured on trial draws, since the worst case is far
    above the usual one; a draw that overflows loses random edges. A fanout of at
    least the largest degree gets the worst case's room, and so loses nothing.

    Args:
        typical_seeds: A few batches' seeds to measure the room on. By default,
            entities drawn in proportion to degree, which errs on the large side.
    """

    def __init__(
        self,
        graph: Graph,
        *,
        seed_count: int,
        layers: int,
        fanout: int,
        typical_seeds: Iterable[Ids] | None = None,
    ) -> None:
        self.graph = graph
        self.seed_count = seed_count
        self._walker = _Walker(graph, seed_count, fanout)
        self._room = [Size(seed_count, 0)]
        edge_count = 2 * len(graph.triples) + len(graph.similar)
        for _ in range(layers):
            edges = min(self._room[-1].rows * fanout, edge_count)
            self._room.append(Size(seed_count + min(edges, graph.entity_count), edges))
        if fanout < graph.fact_degrees.max():
            self._room = self._measured_room(fanout, typical_seeds)

    def sample(
        self, seeds: Ids, hidden_facts: Ids, rng: np.random.Generator
    ) -> tuple[Ids, tuple[Edges, ...]]:
        """The entities to encode, and each layer's edges between their rows.

        Entities come hop by hop, the seeds first, and are padded with the entity
        count. Each layer outputs the prefix that the next reads, and the last
        `seed_count` rows. Hidden facts outside 0..F-1 are padding.
        """
        with self._walker.without(hidden_facts):
            entities, columns, sizes = self._walker.walk(seeds, self._room, rng)
            degrees = self._walker.degrees[entities]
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

    def _measured_room(
        self, fanout: int, typical_seeds: Iterable[Ids] | None
    ) -> list[Size]:
        rng = np.random.default_rng(0)
        walker = self._walker
        if len(self.graph.similar):
            walker = _Walker(
                _densified_at_random(self.graph, rng), self.seed_count, fanout
            )
        if typical_seeds is None:
            # The smallest exponential keys are a weighted draw without replacement.
            rates = self.graph.fact_degrees + 1e-6
            count = min(self.seed_count, len(rates))
            keys = (rng.exponential(size=len(rates)) / rates for _ in range(TRIALS))
            typical_seeds = (np.argpartition(key, count - 1)[:count] for key in keys)
        sizes = [walker.walk(seeds, self._room, rng)[2] for seeds in typical_seeds]
        largest = np.max(sizes, axis=0)
        room = np.minimum(1.03 * largest + 4 * np.sqrt(fanout * largest), self._room)
        return [Size(int(rows), int(edges)) for rows, edges in room]


class _Walker:
    """Walks out from seeds, in time that depends on the sample and not the graph.

    For that it edits tables of the graph's size in place, and then restores them.
    """

    def __init__(self, graph: Graph, seed_count: int, fanout: int) -> None:
        self.edges = edges = graph.incoming
        self.seed_count, self.fanout, self.padding = (
            seed_count,
            fanout,
            graph.entity_count,
        )
        self.degrees = edges.degrees.copy()
        self.starts = np.concatenate([[0], np.cumsum(edges.degrees.sum(axis=1))])
        self.group_sizes = np.bincount(edges.groups).astype(np.int32)
        firsts = np.cumsum(self.group_sizes) - self.group_sizes
        self.group_receivers = edges.receivers[firsts]
        self.group_counts = np.bincount(
            self.group_receivers, minlength=self.padding + 1
        )
        self.visible = np.ones(len(edges.types), bool)
        self.row_of = np.full(self.padding + 1, -1, np.int32)
        self.lock = threading.Lock()

    @contextmanager
    def without(self, facts: Ids) -> Iterator[None]:
        """Takes the facts' edges out of the graph and of every count."""
        facts = np.unique(facts[(facts >= 0) & (facts < len(self.edges.places))])
        hidden = self.edges.places[facts].ravel()
        groups, losses = np.unique(self.edges.groups[hidden], return_counts=True)
        cells = 2 * self.edges.receivers[hidden] + self.edges.columns[hidden]
        with self.lock:
            emptied = self.group_receivers[groups[self.group_sizes[groups] == losses]]

            def change(sign: int) -> None:
                self.visible[hidden] = sign > 0
                self.group_sizes[groups] += sign * losses
                np.add.at(self.group_counts, emptied, sign)
                np.add.at(self.degrees.reshape(-1), cells, np.int32(sign))

            change(-1)
            try:
                yield
            finally:
                change(+1)

    def walk(
        self, seeds: Ids, room: list[Size], rng: np.random.Generator
    ) -> tuple[Ids, list[np.ndarray], list[Size]]:
        """Entities, the columns that `Tiling.pack` takes, and the size at each hop."""
        entities = np.full(room[-1].rows, self.padding, np.int32)
        entities[: self.seed_count][: len(seeds)] = seeds
        self.row_of[seeds] = np.arange(len(seeds))
        first, sizes, hops = 0, [Size(self.seed_count, 0)], []
        for limit in room[1:]:
            rows, edge_count = sizes[-1]
            frontier = entities[first:rows]
            owners, picks = self._pick(frontier, limit.edges - edge_count, rng)
            new = self._unvisited(self.edges.senders[picks])
            new = new[_at_most(limit.rows - rows, len(new), rng)]
            entities[rows : rows + len(new)] = new
            self.row_of[new] = np.arange(rows, rows + len(new))

            senders = self.row_of[self.edges.senders[picks]]
            kept = senders >= 0
            senders, owners, picks = senders[kept], owners[kept], picks[kept]
            weights, shares = self._rescale(frontier, owners, picks)
            hops.append(
                (senders, first + owners, self.edges.types[picks], weights, shares)
            )
            first = rows
            sizes.append(Size(rows + len(new), edge_count + len(picks)))
        self.row_of[entities] = -1
        return (
            entities,
            [np.concatenate(part) for part in zip(*hops, strict=True)],
            sizes,
        )

    def _pick(
        self, frontier: Ids, most: int, rng: np.random.Generator
    ) -> tuple[Ids, Ids]:
        """Edges into the frontier, and each one's place in it.

        Evenly spaced from a random offset: every edge is as likely as any other,
        none comes twice, and each relation gets its proportion.
        """
        starts = self.starts[frontier]
        degrees = self.starts[frontier + 1] - starts
        counts = np.minimum(degrees, self.fanout)
        offsets = starts * counts + (rng.random(len(frontier)) * degrees).astype(int)
        owners, steps = expand(np.zeros_like(counts), counts)
        picks = (offsets[owners] + steps * degrees[owners]) // counts[owners]
        kept = np.flatnonzero(self.visible[picks])
        kept = kept[_at_most(most, len(kept), rng)]
        return owners[kept], picks[kept]

    def _unvisited(self, entities: Ids) -> Ids:
        """Those that have no row yet, once each, found without sorting."""
        entities = entities[self.row_of[entities] < 0].astype(np.intp)
        marks = -1 - np.arange(len(entities), dtype=np.int32)
        self.row_of[entities] = marks  # Any negative number means "no row".
        return entities[self.row_of[entities] == marks]

    def _rescale(
        self, frontier: Ids, owners: Ids, picks: Ids
    ) -> tuple[np.ndarray, np.ndarray]:
        """Weights and shares that sum, for a receiver, to what all its edges' do."""
        counts = np.bincount(owners, minlength=len(frontier))
        degrees = self.degrees[frontier, 0] + self.degrees[frontier, 1]
        shares = 1 / self.group_sizes[self.edges.groups[picks]]
        totals = np.bincount(owners, shares, minlength=len(frontier))
        return (
            (degrees / np.maximum(counts, 1))[owners],
            shares * (self.group_counts[frontier] / np.maximum(totals, 1e-30))[owners],
        )


def induced(graph: Graph, nodes: Ids) -> tuple[Ids, Edges]:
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
    wired = facts[_at_most(room, len(facts), np.random.default_rng(0))]
    subgraph = Graph(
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


def _room_for_facts(graph: Graph, node_count: int) -> int:
    """Five standard deviations above the facts among nodes drawn from those in use."""
    degrees = graph.fact_degrees.astype(float)
    chance = min(1, node_count / max(1, int(np.count_nonzero(degrees))))
    loops = np.count_nonzero(graph.triples[:, 0] == graph.triples[:, 2])
    mean = chance**2 * len(graph.triples) + chance * loops
    variance = mean + chance**3 * (1 - chance) * np.sum(degrees**2)
    return min(len(graph.triples), int(mean + 5 * np.sqrt(variance)) + 16)


def _densified_at_random(graph: Graph, rng: np.random.Generator) -> Graph:
    """The graph with every similarity row in use, raising the lowest degrees first."""
    count, degrees = len(graph.similar), graph.fact_degrees
    levels = degrees.max() + count // graph.entity_count + 2
    needed = np.cumsum(np.cumsum(np.bincount(degrees, minlength=levels)))
    lacking = np.maximum(0, np.searchsorted(needed, count) + 1 - degrees)
    receivers = rng.permutation(np.repeat(np.arange(len(degrees)), lacking))[:count]
    similar = np.stack([rng.integers(len(degrees), size=count), receivers], axis=1)
    return Graph(
        graph.triples, graph.entity_count, graph.relation_count, similar=similar
    )


def _at_most(limit: int, count: int, rng: np.random.Generator) -> Ids | slice:
    """Indexes all of `count` things, or a random `limit` of them in their order."""
    if count <= limit:
        return slice(None)
    return np.sort(rng.choice(count, limit, replace=False))
