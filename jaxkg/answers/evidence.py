"""The evidence for a triple: the model's own reasons, or else what the facts say."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from jaxkg.data.dataset import Dataset, Triples

NOTE = "Evidence is drawn from the training facts. It is not the model's reasoning."
_SHOWN = 3
_MOST_EDGES = 200_000  # That one search follows, so that hubs cost no more.


def columns(answerer: Any, triples: Triples) -> dict[str, list[list[str]]]:
    """For each triple, sentences on its paths and on its peers."""
    if not answerer.has_reasons:
        finders = {"paths": answerer.evidence.paths, "peers": answerer.evidence.peers}
        rows = triples.tolist()
        return {kind: [find(*row) for row in rows] for kind, find in finders.items()}
    reasons = answerer.ranker.reasons(triples)
    return {
        column: [[one.text for one in own if one.kind in kinds] for own in reasons]
        for column, kinds in {"paths": ("rule", "none"), "peers": ("peers",)}.items()
    }


class Evidence:
    """For a model without the reasoner."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._count = dataset, len(dataset.relations)
        self._graph = dataset.graph

    def paths(self, head: int, relation: int, tail: int) -> list[str]:
        """The shortest paths of up to three facts; those through hubs come last."""
        return [text for text, _ in self.walks(head, relation, tail)]

    def walks(self, head: int, relation: int, tail: int) -> list[tuple[str, tuple]]:
        """Each of `paths` with its ids: an entity, a signed relation, an entity, ..."""
        walks = [(head, *p) for p in islice(self._paths(head, relation, tail), _SHOWN)]
        return [(self._written(*walk), walk) for walk in walks]

    def peers(self, head: int, relation: int, tail: int) -> list[str]:
        """Entities that have the fact, and share another fact with its head or tail."""
        sides = ((head, relation, tail), (tail, relation + self._count, head))
        peers = [peer for side in sides for peer in self._peers(*side)]
        return [text for _, text in sorted(peers, key=lambda peer: -peer[0])[:_SHOWN]]

    def _steps(self, entities: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The edges out of these: a place among them, a signed relation, an entity."""
        degrees = self._graph.degrees[entities]
        affordable = max(1, np.searchsorted(np.cumsum(degrees), _MOST_EDGES))
        owners, edges = self._graph.edges_from(entities[:affordable])
        return owners, self._graph.relations[edges], self._graph.targets[edges]

    def _paths(self, head: int, relation: int, tail: int) -> Iterator[tuple]:
        degrees = self._graph.degrees
        _, firsts, near = self._steps(np.array([head]))
        yield from (
            (first, tail) for first in firsts[near == tail] if first != relation
        )
        _, lasts, far = self._steps(np.array([tail]))
        far, where = np.unique(far, return_index=True)
        into_tail = dict(zip(far, self._inverse(lasts[where]), strict=True))
        far = np.setdiff1d(far, [head, tail])
        near, where = np.unique(near, return_index=True)
        order = np.argsort(degrees[near], kind="stable")
        order = order[~np.isin(near[order], [head, tail])]
        near, firsts = near[order], firsts[where][order]
        for place in np.flatnonzero(np.isin(near, far)):
            yield firsts[place], near[place], into_tail[near[place]], tail
        owners, seconds, beyond = self._steps(near)
        linked = np.flatnonzero(np.isin(beyond, far) & (beyond != near[owners]))
        crowding = degrees[near[owners[linked]]] * degrees[beyond[linked]]
        for edge in linked[np.argsort(crowding, kind="stable")]:
            start, middle = owners[edge], beyond[edge]
            yield (
                firsts[start],
                near[start],
                seconds[edge],
                middle,
                into_tail[middle],
                tail,
            )

    def _peers(self, entity: int, relation: int, other: int) -> list[tuple[float, str]]:
        _, links, holders = self._steps(np.array([other]))
        holders = holders[(links == self._inverse(relation)) & (holders != entity)]
        holders = holders[np.argsort(self._graph.degrees[holders], kind="stable")]
        _, own_links, own_pivots = self._steps(np.array([entity]))
        owners, links, pivots = self._steps(holders)
        width = np.int64(2 * self._count)
        shared = np.isin(pivots * width + links, own_pivots * width + own_links)
        shared &= (pivots != other) | (links != relation)
        owners, links, pivots = owners[shared], links[shared], pivots[shared]
        rarity = 1 / self._graph.degrees[pivots]  # Sharing a hub says little.
        likeness, peers = np.bincount(owners, rarity), []
        for owner in np.argsort(-likeness, kind="stable")[:_SHOWN]:
            if likeness[owner]:
                edge = np.argmax(np.where(owners == owner, rarity, 0))
                has = self._written(holders[owner], relation, other)
                both = self._dataset.arrow(links[edge], pivots[edge])
                (name,) = self._dataset.entities.shown([entity])
                peers.append((likeness[owner], f"{has}, and like {name} {both}"))
        return peers

    def _inverse(self, signed: np.ndarray | int) -> np.ndarray:
        return (np.asarray(signed) + self._count) % (2 * self._count)

    def _written(self, start: int, *path: int) -> str:
        steps = map(self._dataset.arrow, path[::2], path[1::2])
        return " ".join([*self._dataset.entities.shown([start]), *steps])
