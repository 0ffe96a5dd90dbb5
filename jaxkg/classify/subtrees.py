"""Count features: Weisfeiler-Lehman subtrees around an entity, or its degrees."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import UInt64

from jaxkg.graph.messages import MessageGraph
from jaxkg.graph.ragged import Ids, expand

Hashes = UInt64[np.ndarray, " hashes"]

MOST_PATHS = 20_000  # Of one length from one entity. More are thinned evenly.


class Occurrences(NamedTuple):
    """A row for each time that a feature occurs around an entity."""

    owners: Ids  # The entity's place among those asked for.
    keys: Hashes


def degree_features(graph: MessageGraph, entities: Ids) -> Iterator[Occurrences]:
    """Each edge counts for its signed relation."""
    owners, edges = graph.edges_into(entities)
    yield Occurrences(owners, graph.incoming.types[edges].astype(np.uint64))


class Subtrees:
    """A feature is a path of signed relations, and a colour of the node at its end.

    A node's colours are its identity and its Weisfeiler-Lehman relabellings, each a
    hash of its facts' relations and of their tails' previous colours. Relabelling
    starts from the identity of values, which are the head of no fact or the tail of
    many, and from a blank for the rest, so that like structures get like colours.

    Args:
        most_depth: The largest depth that will be asked for.
        hub: Past its first edge, a path follows no relation that gives a node more
            than this many neighbours, nor goes straight back.
    """

    def __init__(self, graph: MessageGraph, *, most_depth: int, hub: int) -> None:
        self.graph, self.most_depth, self.hub = graph, most_depth, hub

    def __call__(self, entities: Ids, depth: int) -> Iterator[Occurrences]:
        """A path's length and its colour's relabellings sum to at most `depth`."""
        edges = self.graph.incoming
        owners, nodes = np.arange(len(entities)), entities
        paths, previous = np.zeros(len(entities), np.uint64), np.full(len(nodes), -1)
        for length in range(depth + 1):
            if length:
                yield Occurrences(owners, paths)
            # An entity's own identity would say nothing about another.
            for colours in self._colours[not length : depth - length + 1]:
                yield Occurrences(owners, _mix(paths, colours[nodes]))
            if length < depth:
                rows, followed = self._follow(owners, nodes, past_hubs=not length)
                onward = edges.senders[followed] != previous[rows]
                rows, followed = rows[onward], followed[onward]
                owners, previous = owners[rows], nodes[rows]
                nodes = edges.senders[followed]
                paths = _mix(paths[rows], edges.types[followed])

    def _follow(self, owners: Ids, nodes: Ids, past_hubs: bool) -> tuple[Ids, Ids]:
        """The paths that go on, and the edge that each takes."""
        if past_hubs:
            return self.graph.edges_into(nodes)
        narrow, starts = self._narrow_edges
        counts = starts[nodes + 1] - starts[nodes]
        strides = np.bincount(owners, counts).astype(int) // MOST_PATHS + 1
        ranks = np.arange(len(owners)) - np.searchsorted(owners, owners)
        rows, places = expand(starts[nodes], counts * (ranks % strides[owners] == 0))
        return rows, narrow[places]

    @cached_property
    def _narrow_edges(self) -> tuple[Ids, Ids]:
        """The edges that no hub receives, and where each receiver's start."""
        edges = self.graph.incoming
        narrow = np.flatnonzero(np.bincount(edges.groups)[edges.groups] <= self.hub)
        receivers = np.arange(self.graph.entity_count + 1)
        return narrow, np.searchsorted(edges.receivers[narrow], receivers)

    @cached_property
    def _colours(self) -> list[Hashes]:
        heads, relations, tails = self.graph.triples.T
        count = self.graph.entity_count
        identities = _mix(np.ones(count, np.uint64), -np.arange(1, count + 1))
        is_value = np.bincount(heads, minlength=count) == 0
        is_value |= np.bincount(tails, minlength=count) > self.hub
        colours, current = [identities], identities * is_value
        for iteration in range(self.most_depth):
            sums = np.zeros(count, np.uint64)  # A sum hashes a multiset.
            np.add.at(sums, heads, _mix(current[tails], relations))
            current = np.where(is_value, identities, sums)
            colours.append(_mix(current, np.array([iteration])))
        return colours


def _mix(hashes: Hashes, values: np.ndarray) -> Hashes:
    """Hashes pairs, with SplitMix64's finaliser."""
    bits = hashes * np.uint64(0xD1342543DE82EF95) + values.astype(np.uint64)
    bits += np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> 31)
