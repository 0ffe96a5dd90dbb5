"""The reasoner as a `Ranker` around a first stage."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from jaxkg.families.reasoner.counting import POOL
from jaxkg.families.reasoner.network import Network, folds_of, members_of, weigh
from jaxkg.families.reasoner.pools import BATCH, Describer, Pools
from jaxkg.families.reasoner.popularity import Popularity
from jaxkg.families.reasoner.reasons import Wording
from jaxkg.graph.index import Graph
from jaxkg.graph.ragged import Ids, expand, places_in_runs
from jaxkg.progress import bar
from jaxkg.ranking.ranker import Filter, Queries, Questions, Ranker, Ranks, Reason
from jaxkg.ranking.scan import require_finite

_QUERY_COST = 10_000  # Entities that a scan scores in the time of one query's counting.
_NARROW = 8  # Answers of one query that `score` describes together.


@dataclass(frozen=True)
class Reasoner:
    """The network orders a pool of candidates, and the first stage all the others.

    A known fact is scored with that fact hidden, so it is never evidence for itself.

    Attributes:
        bare: The network that reads no first stage.
        validated: Facts that the network learned on. `ranks` cross-fits them.
    """

    describer: Describer
    network: Network
    bare: Network
    wording: Wording
    validated: Graph | None = None

    @property
    def cost(self) -> float:
        return self._first.cost + _QUERY_COST / self._facts.entity_count

    @property
    def vectors(self) -> tuple[Any, Any]:
        return self._first.vectors

    @property
    def first_stage(self) -> Ranker | None:
        return self._first if self.describer.has_vectors else None

    @property
    def without_vectors(self) -> "Reasoner":
        """Counts alone, which have no memory of the facts that were trained on."""
        describer = replace(self.describer, first=Popularity(self._facts))
        return replace(self, describer=describer, network=self.bare)

    def score(self, questions: Questions) -> Float[np.ndarray, " questions"]:
        asked, places = np.unique(questions, axis=0, return_inverse=True)
        hiding, scores = self.describer.hiding(asked), np.zeros(len(asked), np.float32)
        order = np.lexsort(hiding.T[::-1])
        runs = np.cumsum(np.diff(hiding[order], axis=0, prepend=-1).any(axis=1))
        # With few answers a query, a full pool would be mostly padding.
        width = _NARROW if len(runs) <= _NARROW * runs.max(initial=0) else POOL
        columns = places_in_runs(runs) % width
        rows = np.cumsum(columns == 0) - 1
        ids = np.full((np.sum(columns == 0), width), -1, np.int32)
        ids[rows, columns], hidden = asked[order, 2], hiding[order[columns == 0]]
        weighed = np.zeros(ids.shape, np.float32)
        for part in _batches(len(ids)):
            pools = self.describer.listed(hidden[part], ids[part])
            weighed[part] = self._weigh(pools, hidden[part]).mean(axis=0)
        scores[order] = weighed[rows, columns]
        return scores[places]

    def top(
        self, queries: Queries, k: int, filter: Filter, *, batch_size: int = 512
    ) -> tuple[Float[np.ndarray, "queries k"], Int[np.ndarray, "queries k"]]:
        none = np.zeros((0, k), np.float32), np.zeros((0, k), np.int32)
        parts = (self._top(queries[part], k, filter) for part in _batches(len(queries)))
        scores, ids = map(np.concatenate, zip(none, *parts, strict=True))
        return scores, ids

    def _top(self, queries: Queries, k: int, filter: Filter) -> tuple[Any, Any]:
        asked = np.column_stack([queries, np.full(len(queries), -1)])
        pools, members, admitted = self._ordered(asked, filter)
        scores, ids = np.where(admitted, members.mean(axis=0), -np.inf), pools.ids
        floor = np.min(scores, axis=1, where=admitted, initial=0, keepdims=True)
        if filter.known is None:
            known = self._known(queries, max(k, POOL), filter)
            scores, ids = np.hstack([scores, known[0]]), np.hstack([ids, known[1]])
        if len(short := np.flatnonzero(admitted.sum(axis=1) < k)):
            most = min(k + POOL, self._facts.entity_count)
            unknown = replace(filter, known=filter.known or self._facts)
            logits, others = self._first.top(queries[short], most, unknown)
            pooled = (others[:, :, None] == pools.ids[short, None]).any(axis=2)
            rest = np.full((2, len(queries), most), -np.inf)
            below = floor[short] - 1 - (np.maximum(logits[:, :1], -1e30) - logits)
            rest[:, short] = np.where(pooled, -np.inf, below), others
            scores, ids = np.hstack([scores, rest[0]]), np.hstack([ids, rest[1]])
        padding = [(0, 0), (0, max(0, k - scores.shape[1]))]
        scores = np.pad(scores, padding, constant_values=-np.inf)
        order = np.argsort(-scores, axis=1, kind="stable")[:, :k]
        scores, ids = (
            np.take_along_axis(x, order, 1) for x in (scores, np.pad(ids, padding))
        )
        return scores.astype(np.float32), np.where(scores > -np.inf, ids, -1).astype(
            "i4"
        )

    def _known(self, queries: Queries, most: int, filter: Filter) -> tuple[Any, Any]:
        """Each costs a count of its own, so a hub gives only `most` of its answers."""
        starts, sizes = self._facts.spans(*queries.T)
        rows, edges = expand(starts, np.minimum(sizes, most))
        questions = np.column_stack([queries[rows], self._facts.targets[edges]])
        kept = filter.admits(*questions.T)
        cells = rows[kept], places_in_runs(rows)[kept]
        scores, ids = np.full((2, len(queries), min(most, sizes.max())), -np.inf)
        scores[cells], ids[cells] = self.score(questions[kept]), questions[kept, 2]
        return scores, ids

    def ranks(
        self, questions: Questions, filter: Filter, *, batch_size: int = 512
    ) -> Ranks:
        # A known fact's rivals are counted with it hidden too.
        hiding = self.describer.hiding(questions)
        asked, owners = np.unique(hiding, axis=0, return_inverse=True)
        order = np.argsort(owners, kind="stable")
        ranks = np.zeros((2, len(questions)), np.int64)
        outside = np.zeros(len(questions), bool)
        with bar("Reasoning", len(asked), "query") as progress:
            for part in _batches(len(asked)):
                bounds = np.searchsorted(owners[order], [part.start, part.stop])
                own = order[slice(*bounds)]
                ranks[:, own], outside[own] = self._ranks(
                    asked[part], owners[own] - part.start, questions[own], filter
                )
                progress.update(len(asked[part]))
        behind = self._first.ranks(questions[outside], filter, batch_size=batch_size)
        ranks[:, outside] = np.maximum(0, ranks[:, outside] + behind)
        return Ranks(*ranks)

    def _ranks(
        self, asked: Questions, rows: Ids, questions: Questions, filter: Filter
    ) -> tuple[Any, Any]:
        """For an answer outside the pool, what to add to the first stage's counts."""
        pools, members, admitted = self._ordered(asked, filter)
        scores = members.mean(axis=0)[rows]
        if self.validated is not None:
            seen = np.flatnonzero(self.validated.contains(*questions.T))
            scores[seen] = members[folds_of(questions[seen]), rows[seen]]
        is_answer = pools.ids[rows] == questions[:, 2:]
        rivals, inside = admitted[rows] & ~is_answer, is_answer.any(axis=1)
        own = np.sum(scores, axis=1, where=is_answer)
        known = self._facts.contains(*questions.T) & ~inside
        own[known] = self.score(questions[known])
        inside |= known
        logit = self._first.score(questions)[:, None]

        def count(marked: np.ndarray) -> np.ndarray:
            return np.sum(marked & rivals, axis=1)

        logits = pools.logits[rows]
        within = count(scores > own[:, None]), count(scores == own[:, None])
        without = count(logits <= logit), -count(logits == logit)
        return np.where(inside, within, without), ~inside

    def reasons(self, triples: Int[np.ndarray, "triples 3"]) -> list[list[Reason]]:
        describer = self.describer
        return [
            self.wording.reasons(
                describer.counter,
                *triple,
                hidden=hidden,
                has_vectors=describer.has_vectors,
            )
            for triple, hidden in zip(
                triples.tolist(), describer.hiding(triples)[:, 2].tolist(), strict=True
            )
        ]

    def _ordered(self, asked: Questions, filter: Filter) -> tuple[Pools, Any, Any]:
        """The pools, every member's scores, and which candidates compete."""
        pools = self.describer.pools(asked, filter.allowed)
        admitted = filter.admits(asked[:, :1], asked[:, 1:2], pools.ids)
        return pools, self._weigh(pools, asked), admitted & (pools.ids >= 0)

    def _weigh(self, pools: Pools, queries: Queries) -> Float[np.ndarray, "m n width"]:
        scores = weigh(self._members, pools.features, queries[:, 1])
        require_finite(np.isfinite(scores))
        return scores

    @functools.cached_property
    def _members(self) -> list[Network]:
        return members_of(self.network)

    @property
    def _first(self) -> Ranker:
        return self.describer.first

    @property
    def _facts(self) -> Graph:
        return self.describer.evidence.facts


def _batches(count: int) -> list[slice]:
    return [slice(start, start + BATCH) for start in range(0, count, BATCH)]
