"""A query's candidates, and their features from the graph and the first stage."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import logsumexp

from jaxkg import cluster
from jaxkg.families.reasoner.counting import (
    CELLS,
    COUNTED,
    FAINT,
    POOL,
    Counter,
    Evidence,
)
from jaxkg.families.reasoner.mining import Rules
from jaxkg.families.reasoner.network import FEATURES, LOGIT_SCALE, Examples, folds_of
from jaxkg.families.reasoner.popularity import Popularity
from jaxkg.graph.index import Graph
from jaxkg.graph.signed import as_facts
from jaxkg.progress import bar
from jaxkg.ranking.allowed import Allowed
from jaxkg.ranking.ranker import Filter, Queries, Questions, Ranker
from jaxkg.ranking.scan_ranker import ScanRanker

BATCH = 512
# The first stage's best that are sure of a place in the pool.
_KEPT_OF_VECTORS, _KEPT_OF_POPULARITY = 80, 24


class Pools(NamedTuple):
    ids: Int[np.ndarray, "questions width"]  # Padded with -1.
    features: Float[np.ndarray, "questions width features"]
    logits: Float[np.ndarray, "questions width"]  # The first stage's scores.


@dataclass(frozen=True)
class Describer:
    """Its questions end in an answer whose fact is to be hidden, or in -1.

    Attributes:
        learned: The facts that the first stage learned, which it need not propose.
        mined: The entities whose facts the rules' supports include.
    """

    first: Ranker
    learned: Graph
    evidence: Evidence
    rules: Rules
    mined: Bool[np.ndarray, " entities"]
    _threads: threading.local = field(default_factory=threading.local, init=False)

    @property
    def has_vectors(self) -> bool:
        return not isinstance(self.first, Popularity)

    @property
    def counter(self) -> Counter:
        if not hasattr(self._threads, "counter"):
            self._threads.counter = Counter(self.evidence, self.rules, self.mined)
        return self._threads.counter

    def pools(self, questions: Questions, allowed: Allowed | None = None) -> Pools:
        """The candidates never depend on held-out facts."""
        queries, first = questions[:, :2], self.first
        if isinstance(first, Popularity) and allowed is None:
            best, listed = None, first.commonest(queries[:, 1], POOL)
        else:
            best, listed = self._best(questions)
            if allowed is not None:
                listed = first.top(queries, POOL, Filter(self.learned, False, allowed))[
                    1
                ]
        kept = _KEPT_OF_VECTORS if self.has_vectors else _KEPT_OF_POPULARITY
        return self._described(questions, best, listed, kept, allowed)

    def listed(self, questions: Questions, ids: Int[np.ndarray, "n width"]) -> Pools:
        best = self._best(questions)[0] if self.has_vectors else None
        return self._described(questions, best, ids, None, None)

    def examples(self, questions: Questions, true: Graph) -> Iterator[Examples]:
        """To learn on. Other `true` answers do not compete."""
        with bar("Counting evidence", len(questions), "query") as progress:
            for start in range(0, len(questions), BATCH):
                asked = questions[start : start + BATCH]
                ids, features, _ = self.pools(self.hiding(asked))
                is_answer = ids == asked[:, 2:]
                competes = (ids >= 0) & ~true.among(
                    asked[:, 0], asked[:, 1], ids
                ) | is_answer
                yield Examples(
                    features.astype(np.float16),
                    asked[:, 1],
                    is_answer.argmax(axis=1).astype(np.int32),
                    competes,
                    folds_of(asked).astype(np.int32),
                ).take(is_answer.any(axis=1))
                progress.update(len(asked))

    def hiding(self, questions: Questions) -> Questions:
        """Keeps only the answers that the graph holds, which must be hidden."""
        held = self.evidence.facts.contains(*questions.T)
        return np.column_stack([questions[:, :2], np.where(held, questions[:, 2], -1)])

    def _best(self, questions: Questions) -> tuple[np.ndarray, np.ndarray]:
        scores, ids = self.first.top(questions[:, :2], POOL, Filter(self.learned))
        return scores, np.where(scores > -np.inf, ids, -1).astype(np.int32)

    def _described(
        self, questions: Questions, best: Any, listed: np.ndarray, *options: Any
    ) -> Pools:
        def count(rows: slice) -> tuple[np.ndarray, np.ndarray]:
            ids, counted = self.counter.count(questions[rows], listed[rows], *options)
            features = np.zeros((*ids.shape, FEATURES), np.float32)
            features[ids >= 0, :COUNTED] = counted
            return ids, features

        ids, features = cluster.shared_out(count, len(questions))
        if columns := self.evidence.columns:
            rows, places = np.nonzero(ids >= 0)
            asked = np.column_stack([questions[rows, :2], ids[rows, places]])
            shares = columns.shares(as_facts(asked, self.learned.relation_count))
            features[rows, places, CELLS] = shares.clip(-0.5, 1.5)
            features[rows, places, CELLS + 1] = np.log1p(shares.clip(0) / FAINT) / 3
        logits, reverse, cosines = self._logits(questions[:, :2], np.maximum(ids, 0))
        if self.has_vectors:
            best = np.maximum(best, -1e4)
            total = logsumexp(best, axis=1, keepdims=True)
            # The margin keeps rounding from placing a candidate behind itself.
            ahead = np.sum(best[:, None] > logits[..., None] + 1e-3, axis=2)
            parts = (
                logits - total,
                logits,
                reverse,
                10 * cosines,
                2 * np.log1p(ahead),
                best[:, :1] - total,
            )
            stacked = np.stack(np.broadcast_arrays(*parts), axis=-1)
            features[..., COUNTED:] = np.clip(stacked, -40, 40) / LOGIT_SCALE
        return Pools(ids, features, logits)

    def _logits(self, queries: Queries, ids: np.ndarray) -> Any:
        """As `ScanRanker.score_lists`, for any first stage."""
        if isinstance(self.first, ScanRanker):
            return self.first.score_lists(queries, ids)
        asked = np.column_stack([queries.repeat(ids.shape[1], axis=0), ids.ravel()])
        return self.first.score(asked).reshape(ids.shape), 0, 0
