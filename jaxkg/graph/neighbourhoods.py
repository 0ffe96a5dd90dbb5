"""Grows a neighbourhood from its seeds, one hop at a time."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from jaxkg.graph.messages import MessageGraph
from jaxkg.graph.ragged import Ids, distinct, expand


class Size(NamedTuple):
    """Rows and edges of a neighbourhood, from its seeds up to some hop."""

    rows: int
    edges: int


class Expander:
    """Draws neighbourhoods in time that depends on the sample and not the graph.

    For that it edits tables of the graph's size in place, and then restores them.
    """

    def __init__(self, graph: MessageGraph, seed_count: int, fanout: int) -> None:
        self.edges = edges = graph.incoming
        self.seed_count, self.fanout = seed_count, fanout
        self.padding = graph.entity_count
        self.degrees = edges.degrees.copy()
        # The padding id has no edges.
        self.starts = np.append(graph.starts, len(edges.types))
        self.group_sizes = np.bincount(edges.groups).astype(np.int32)
        firsts = np.cumsum(self.group_sizes) - self.group_sizes
        self.group_receivers = edges.receivers[firsts]
        self.group_counts = np.bincount(
            self.group_receivers, minlength=self.padding + 1
        )
        self.visible = np.ones(len(edges.types), bool)
        self.row_of = np.full(self.padding + 1, -1, np.int32)
        self.lock = threading.Lock()
        self._lasting: Ids | None = None
        self._restore_lasting: Callable[[], None] = lambda: None

    @contextmanager
    def without(self, facts: Ids, lasting: Ids | None = None) -> Iterator[None]:
        """Takes the facts' edges out of the graph and of every count.

        `lasting` facts stay out, at no further cost, until another array is given.
        """
        with self.lock:
            if lasting is not self._lasting:
                self._restore_lasting()
                out = facts[:0] if lasting is None else lasting
                self._lasting, self._restore_lasting = lasting, self._hide(out)
            restore = self._hide(facts)
            try:
                yield
            finally:
                restore()

    def _hide(self, facts: Ids) -> Callable[[], None]:
        """Returns what undoes it."""
        facts = distinct(facts[facts < len(self.edges.places)])
        hidden = self.edges.places[facts].ravel()
        hidden = hidden[self.visible[hidden]]
        groups, losses = np.unique(self.edges.groups[hidden], return_counts=True)
        cells = 2 * self.edges.receivers[hidden] + self.edges.columns[hidden]
        emptied = self.group_receivers[groups[self.group_sizes[groups] == losses]]

        def change(sign: int) -> None:
            self.visible[hidden] = sign > 0
            self.group_sizes[groups] += sign * losses
            np.add.at(self.group_counts, emptied, sign)
            np.add.at(self.degrees.reshape(-1), cells, np.int32(sign))

        change(-1)
        return lambda: change(+1)

    def draw(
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
            new = new[at_most(limit.rows - rows, len(new), rng)]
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
        kept = kept[at_most(most, len(kept), rng)]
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


def at_most(limit: int, count: int, rng: np.random.Generator) -> Ids | slice:
    """Indexes all of `count` things, or a random `limit` of them in their order."""
    if count <= limit:
        return slice(None)
    return np.sort(rng.choice(count, limit, replace=False))
