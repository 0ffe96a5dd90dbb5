"""The graph that an encoder reads, and its edges as arrays of fixed shape.

With R relations, the fact (head, r, tail) is an edge of type r from head to tail
and one of type r + R back. Similarity edges have type 2R.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxkg.graph.ragged import expand
from jaxkg.graph.signed import with_inverses


class Edges(NamedTuple):
    """The edges that one layer reads; a pytree.

    Edges lie in equal tiles, each of one type, so that a relation's parameters are
    fetched once a tile and not once an edge. Receivers are a prefix of the rows.

    Attributes:
        senders: The row that each edge reads.
        receivers: The row that it writes.
        types: Each tile's edge type.
        weights: How many of the graph's edges each stands for: 0 if it is padding
            or hidden, above 1 in a sample.
        shares: Its weight in the mean over its receiver's edges of its type.
        degrees: Edges that each row receives in the unsampled graph: forward and
            similarity edges, then inverse ones.
        outputs: Which receiving rows are not padding.
        groups: Equal for edges of one receiver and type. None in a sample.
        slots: Where each fact's two edges lie. None in a sample.
    """

    senders: Int[np.ndarray, " edges"]
    receivers: Int[np.ndarray, " edges"]
    types: Int[np.ndarray, " tiles"]
    weights: Float[np.ndarray, " edges"]
    shares: Float[np.ndarray, " edges"]
    degrees: Float[np.ndarray, "rows 2"]
    outputs: Bool[np.ndarray, " outputs"]
    groups: Int[np.ndarray, " edges"] | None = None
    slots: Int[np.ndarray, "facts 2"] | None = None


class Tiling(NamedTuple):
    """Room for edges: `tiles` tiles of `width` slots."""

    tiles: int
    width: int

    @classmethod
    def holding(cls, edge_count: int, type_count: int) -> "Tiling":
        """Room for this many edges, however they are spread over the types."""
        type_count = max(1, min(type_count, edge_count))
        # Wide tiles fetch fewer parameters, but waste more of each type's last tile.
        balanced = 4 * np.sqrt(max(edge_count, 1) / type_count)
        width = min(2 ** int(np.log2(balanced)), 256)
        return cls(max(1, (edge_count + type_count * (width - 1)) // width), width)

    def pack(
        self,
        senders: Int[np.ndarray, " edges"],
        receivers: Int[np.ndarray, " edges"],
        types: Int[np.ndarray, " edges"],
        weights: Float[np.ndarray, " edges"],
        shares: Float[np.ndarray, " edges"],
        degrees: Int[np.ndarray, "rows 2"],
        outputs: Bool[np.ndarray, " outputs"],
    ) -> tuple[Edges, Int[np.ndarray, " edges"]]:
        """Lays edges out in tiles; also returns the slot that each was given."""
        counts = np.bincount(types)
        tiles = -(-counts // self.width)
        slots = np.empty(len(types), np.intp)
        # NumPy sorts narrow integers by radix.
        order = np.argsort(types.astype(np.min_scalar_type(len(counts))), kind="stable")
        slots[order] = expand((np.cumsum(tiles) - tiles) * self.width, counts)[1]
        tile_types = np.zeros(self.tiles, np.int32)
        tile_types[: tiles.sum()] = np.repeat(np.arange(len(counts)), tiles)

        # Padding is spread over the rows, since a GPU queues writes to the same one.
        size = self.tiles * self.width
        idle = np.repeat(
            np.arange(self.tiles, dtype=np.int32) % len(outputs), self.width
        )
        edges = Edges(
            senders=idle,
            receivers=idle.copy(),
            types=tile_types,
            weights=np.zeros(size, np.float32),
            shares=np.zeros(size, np.float32),
            degrees=degrees.astype(np.float32),
            outputs=outputs,
        )
        edges.senders[slots], edges.receivers[slots] = senders, receivers
        edges.weights[slots], edges.shares[slots] = weights, shares
        return edges, slots


class Incoming(NamedTuple):
    """Every edge, sorted by receiver and then by type.

    Attributes:
        groups: Numbers the runs of one receiver and type.
        columns: The column of `degrees` that counts the edge.
        places: Where each fact's two edges lie.
        degrees: As in `Edges`, with a last row of zeros for the padding id.
    """

    senders: Int[np.ndarray, " edges"]
    receivers: Int[np.ndarray, " edges"]
    types: Int[np.ndarray, " edges"]
    groups: Int[np.ndarray, " edges"]
    columns: Int[np.ndarray, " edges"]
    places: Int[np.ndarray, "facts 2"]
    degrees: Int[np.ndarray, "entities+1 2"]


class MessageGraph:
    """Facts, their inverses and similarity edges. A fact's id is its row.

    `similar` holds (sender, receiver) rows, unused ones filled with -1. The shapes
    of everything made from a graph depend on how many rows it has and not on what
    they hold, so that new similarity edges cause no recompilation.
    """

    def __init__(
        self,
        triples: Int[np.ndarray, "facts 3"],
        entity_count: int,
        relation_count: int,
        *,
        similar: Int[np.ndarray, "similar 2"] | None = None,
    ) -> None:
        self.triples = triples
        self.entity_count = entity_count
        self.relation_count = relation_count
        self.type_count = 2 * relation_count + 1
        self.similar = np.empty((0, 2), np.int32) if similar is None else similar

    @cached_property
    def fact_degrees(self) -> Int[np.ndarray, " entities"]:
        """How many edges each entity receives, not counting similarity edges."""
        return np.bincount(self.triples[:, ::2].ravel(), minlength=self.entity_count)

    @cached_property
    def incoming(self) -> Incoming:
        similar = self.similar[(self.similar >= 0).all(axis=1)]
        senders, types, receivers = np.concatenate(
            [
                with_inverses(self.triples, self.relation_count),
                np.insert(similar, 1, self.type_count - 1, axis=1),
            ],
            dtype=np.int32,
        ).T
        keys = receivers.astype(np.int64) * self.type_count + types
        order = np.argsort(keys, kind="stable")
        senders, types, receivers = senders[order], types[order], receivers[order]
        groups = np.cumsum(np.diff(keys[order], prepend=-1) > 0, dtype=np.int32) - 1
        places = np.empty(len(order), np.int32)
        places[order] = np.arange(len(order))
        columns = (types // self.relation_count == 1).astype(np.int8)
        degrees = np.bincount(
            2 * receivers + columns, minlength=2 * self.entity_count + 2
        )
        return Incoming(
            senders,
            receivers,
            types,
            groups,
            columns,
            places[: 2 * len(self.triples)].reshape(2, -1).T,
            degrees.astype(np.int32).reshape(-1, 2),
        )

    @cached_property
    def starts(self) -> Int[np.ndarray, " entities+1"]:
        """Where each entity's edges start in `incoming`."""
        return np.concatenate([[0], np.cumsum(self.incoming.degrees[:-1].sum(axis=1))])

    def edges_into(
        self, entities: Int[np.ndarray, " entities"]
    ) -> tuple[Int[np.ndarray, " edges"], Int[np.ndarray, " edges"]]:
        """For each edge that they receive, a place in `entities` and in `incoming`."""
        starts = self.starts[entities]
        return expand(starts, self.starts[entities + 1] - starts)

    def whole(self, tiling: Tiling | None = None) -> Edges:
        """Every edge, with a row for each entity; by default in the least room."""
        incoming = self.incoming
        tiling = tiling or self._snug_tiling()
        edges, slots = tiling.pack(
            incoming.senders,
            incoming.receivers,
            incoming.types,
            np.ones(len(incoming.types), np.float32),
            1 / np.bincount(incoming.groups)[incoming.groups],
            incoming.degrees[:-1],
            np.ones(self.entity_count, bool),
        )
        groups = np.zeros_like(edges.senders)
        groups[slots] = incoming.groups
        return edges._replace(
            groups=groups, slots=slots[incoming.places].astype(np.int32)
        )

    def _snug_tiling(self) -> Tiling:
        facts = np.bincount(self.triples[:, 1])
        counts = np.concatenate([facts, facts, [len(self.similar)]])
        width = Tiling.holding(int(counts.sum()), self.type_count).width
        return Tiling(max(1, int(np.sum(-(-counts // width)))), width)
