"""The best answers to queries, among those that the rules allow."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxkg.answers.answerer import Answerer
from jaxkg.data.dataset import Triples
from jaxkg.evaluation.calibration import Assumed
from jaxkg.evaluation.clues import LEADERS, Clues
from jaxkg.graph.ragged import Ids, places_in_runs
from jaxkg.graph.signed import as_facts
from jaxkg.ranking.ranker import Filter, Queries

_MOST_ROWS = 2**18  # Of answers, or of triples to score, held at once.
_BATCHES_A_PART = 8


class Found(NamedTuple):
    queries: Int[np.ndarray, " rows"]  # The query that each row answers.
    triples: Triples
    scores: Float[np.ndarray, " rows"]
    odds: Float[np.ndarray, " rows"]  # Log-odds, which order rows of any queries.

    def take(self, rows: Any) -> "Found":
        return Found(*(column[rows] for column in self))

    @staticmethod
    def joined(parts: "list[Found]") -> "Found":
        nothing = np.zeros(0, np.float32)
        none = Found(np.zeros(0, int), np.zeros((0, 3), np.int32), nothing, nothing)
        return Found(*map(np.concatenate, zip(none, *parts, strict=True)))


@dataclass(frozen=True)
class Search:
    answerer: Answerer
    include_known: bool = False
    candidates: Ids | None = None  # None is every entity.
    assumed: Assumed = field(default_factory=Assumed)

    @functools.cached_property
    def clues(self) -> Clues:
        """Its own, so that no answer depends on earlier requests."""
        return self.answerer.clues.afresh()

    def log_odds(self, triples: Triples) -> Float[np.ndarray, " triples"]:
        calibration, clues = self.answerer.calibration, self.clues
        if self.assumed.base_rate and calibration.gives_chances(self.assumed):
            return calibration.list_odds(clues, triples)
        return calibration.log_odds(clues, triples)

    def scored(self, triples: Triples) -> Found:
        """A row for each triple, whatever the rules say."""
        scores = self.answerer.ranker.score(triples)
        return Found(np.arange(len(triples)), triples, scores, self.log_odds(triples))

    def entities(self, asked: Ids, relations: Ids, top: int | Ids) -> Iterator[Found]:
        """Batches of answers to (entity, signed relation), each query's by score."""
        tops = np.broadcast_to(top, len(asked))
        for found in self.unjudged(asked, relations, int(tops.max(initial=1))):
            found = found.take(places_in_runs(found.queries) < tops[found.queries])
            yield found._replace(odds=self.log_odds(found.triples))

    def unjudged(self, asked: Ids, relations: Ids, top: int) -> Iterator[Found]:
        """As `entities`, with each answer's log-share of the softmax for its odds."""
        top = min(top, len(self.answerer.dataset.entities))
        size = min(self.clues.batch_size, -(-_MOST_ROWS // top))
        queries = np.stack([asked, relations], axis=1, dtype=np.int32)
        for start in range(0, len(queries), _BATCHES_A_PART * size):
            part = queries[start : start + _BATCHES_A_PART * size]
            best, ids = self._best(part, top, size)
            rows, ranks = np.nonzero(best > -np.inf)
            questions = np.column_stack([part[rows], ids[rows, ranks]])
            scores, totals = best[rows, ranks], np.logaddexp.reduce(best, axis=1)
            triples = as_facts(questions, self._relation_count)
            yield Found(start + rows, triples, scores, scores - totals[rows])

    def _best(self, queries: Queries, top: int, size: int) -> tuple[np.ndarray, Ids]:
        """`Ranker.top`, which reuses the query that a probability needs, if it can."""
        clues, signed = self.clues, queries[:, 1]
        best = np.full((len(queries), top), -np.inf, np.float32)
        ids, done = np.zeros(best.shape, np.int32), np.zeros(len(queries), bool)
        if top <= LEADERS and self.candidates is None and not self.include_known:
            rows = np.flatnonzero(clues.signed(signed % self._relation_count) == signed)
            scores, leaders = clues.leaders(queries[rows])
            exhausted = scores[:, -1] == -np.inf
            offered = self._filter.admits(queries[rows, :1], queries[rows, 1:], leaders)
            scores = np.where(offered, scores, -np.inf)
            order = np.argsort(-scores, axis=1, kind="stable")[:, :top]
            best[rows] = np.take_along_axis(scores, order, 1)
            ids[rows] = np.take_along_axis(leaders, order, 1)
            done[rows] = exhausted | (best[rows, -1] > -np.inf)
        if not done.all():
            best[~done], ids[~done] = clues.ranker.top(
                queries[~done], top, self._filter, batch_size=size
            )
        return best, ids

    def relations(self, heads: Ids, tails: Ids, top: int) -> Iterator[Found]:
        """Batches of the relations that may link each pair, by probability."""
        count = self._relation_count
        size = -(-_MOST_ROWS // count)
        for start in range(0, len(heads), size):
            pairs = np.arange(start, min(start + size, len(heads)))
            queries, links = (
                np.repeat(pairs, count),
                np.tile(np.arange(count), len(pairs)),
            )
            triples = np.stack(
                [heads[queries], links, tails[queries]], 1, dtype=np.int32
            )
            offered = self.offers(triples)
            found = self.scored(triples[offered])._replace(queries=queries[offered])
            found = found.take(np.lexsort([-found.odds, found.queries]))
            yield found.take(places_in_runs(found.queries) < top)

    def offers(self, triples: Triples) -> Bool[np.ndarray, " triples"]:
        """Whether the rules on known facts, self-loops and types allow each triple."""
        heads, relations, tails = triples.T
        inverses = relations + self._relation_count
        fits = self.answerer.types.admits(inverses, heads)
        return fits & replace(self._filter, allowed=self.answerer.types).admits(
            heads, relations, tails
        )

    def is_known(self, triples: Triples) -> Bool[np.ndarray, " triples"]:
        return self.answerer.dataset.known_graph.contains(*triples.T)

    @property
    def _relation_count(self) -> int:
        return len(self.answerer.dataset.relations)

    @functools.cached_property
    def _filter(self) -> Filter:
        answerer, listed = self.answerer, self.candidates
        allowed = answerer.types if listed is None else answerer.types.among(listed)
        return Filter(
            answerer.denied if self.include_known else answerer.settled,
            answerer.lacks_loops,
            allowed if allowed.restricts else None,
        )
