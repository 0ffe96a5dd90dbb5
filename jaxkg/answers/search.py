"""The best answers to queries, among those that the rules allow."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxkg.answers.answerer import Answerer
from jaxkg.data.dataset import Triples
from jaxkg.evaluation.calibration import both_logits
from jaxkg.graph.ragged import Ids, places_in_runs
from jaxkg.graph.signed import as_facts, reversed_questions
from jaxkg.ranking.ranker import Filter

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

    def scored(self, triples: Triples) -> Found:
        """A row for each triple, whatever the rules say."""
        answerer = self.answerer
        logits = both_logits(answerer.ranker, triples, self._relation_count)
        odds = answerer.calibration.log_odds(triples[:, 1], logits.sum(axis=0))
        return Found(np.arange(len(triples)), triples, logits[0], odds)

    def entities(self, asked: Ids, relations: Ids, top: int) -> Iterator[Found]:
        """Batches of answers to (entity, signed relation), each query's by score."""
        answerer, count = self.answerer, self._relation_count
        top = min(top, len(answerer.dataset.entities))
        size = min(answerer.family.settings.eval.batch_size, -(-_MOST_ROWS // top))
        queries = np.stack([asked, relations], axis=1, dtype=np.int32)
        for start in range(0, len(queries), _BATCHES_A_PART * size):
            part = queries[start : start + _BATCHES_A_PART * size]
            best, ids = answerer.ranker.top(part, top, self._filter, batch_size=size)
            rows, ranks = np.nonzero(best > -np.inf)
            questions = np.column_stack([part[rows], ids[rows, ranks]])
            back = answerer.ranker.score(reversed_questions(questions, count))
            triples, scores = as_facts(questions, count), best[rows, ranks]
            odds = answerer.calibration.log_odds(triples[:, 1], scores + back)
            yield Found(start + rows, triples, scores, odds)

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
