"""The best answers to queries, among those that the rules allow."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from jaxkg.answers.answerer import Trained
from jaxkg.background import prefetched
from jaxkg.data.dataset import Triples
from jaxkg.evaluation.calibration import Calibration, both_logits
from jaxkg.graph.ragged import places_in_runs
from jaxkg.graph.signed import as_facts, reversed_questions
from jaxkg.ranking import scan
from jaxkg.ranking.allowed import Allowed
from jaxkg.ranking.excluded import Excluded
from jaxkg.ranking.paired import paired_scores

Ids = Int[np.ndarray, " ids"]
_MOST_ROWS = 2**18  # Of answers, or of triples to score, held at once.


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
    trained: Trained
    calibration: Calibration
    include_known: bool = False
    candidates: Ids | None = None  # None is every entity.

    def scored(self, triples: Triples) -> Found:
        """A row for each triple, whatever the rules say."""
        logits = both_logits(self.trained.encoded, triples)
        odds = self.calibration.log_odds(triples[:, 1], logits.sum(axis=0))
        return Found(np.arange(len(triples)), triples, logits[0], odds)

    def entities(self, asked: Ids, relations: Ids, top: int) -> Iterator[Found]:
        """Batches of answers to (entity, signed relation), each query's by score."""
        encoded, count = self.trained.encoded, len(self.trained.dataset.entities)
        top = min(top, count)
        size = min(self.trained.setup.settings.eval.batch_size, -(-_MOST_ROWS // top))
        size = scan.most_queries(encoded, size)
        inputs = [asked.astype(np.int32), relations.astype(np.int32)]

        # Each block costs a selection, so on a CPU wider ones than ranking's pay.
        block = 2**21 // size if jax.default_backend() == "cpu" else None

        def answered(numbered: tuple[int, Any]) -> Found:
            number, (real, batch) = numbered
            excluded = self._excluded(real, batch)
            best = scan.top_k(encoded, batch, excluded, k=top, block=block)
            scores, answers, finite = jax.device_get(best)
            scan.require_finite(finite)
            rows, ranks = np.nonzero(scores[:real] > -np.inf)
            questions = np.stack([*(c[rows] for c in batch), answers[rows, ranks]], 1)
            queries = number * len(scores) + rows
            return self._with_odds(queries, questions, scores[rows, ranks])

        batches = enumerate(scan.query_batches(inputs, size))
        if jax.device_count() > 1:  # Devices must all run their programs in one order.
            return map(answered, batches)
        # Selecting uses one core, so one batch's selection overlaps the next's product.
        return prefetched(answered, batches, ahead=2)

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
        offered = (heads != tails) | self._has_loops[relations]
        offered &= self.types.admits(relations, tails)
        offered &= self.types.admits(relations + self._relation_count, heads)
        return offered if self.include_known else offered & ~self.is_known(triples)

    def is_known(self, triples: Triples) -> Bool[np.ndarray, " triples"]:
        return self.trained.setup.evaluator.known.contains(*triples.T)

    def _with_odds(self, queries: Ids, questions: Triples, scores: Any) -> Found:
        count = self._relation_count
        back = paired_scores(self.trained.encoded, reversed_questions(questions, count))
        triples = as_facts(questions, count)
        odds = self.calibration.log_odds(triples[:, 1], scores + back)
        return Found(queries, triples, scores, odds)

    def _excluded(self, real: int, queries: list[np.ndarray]) -> Excluded:
        asked, relations = (column[:real] for column in queries)
        rows = np.flatnonzero(~self._has_loops[relations % self._relation_count])
        places = [(rows, asked[rows])]
        if not self.include_known:
            places.append(self.trained.setup.evaluator.known.answers(asked, relations))
        rows, columns = map(np.concatenate, zip(*places, strict=True))
        shape = len(queries[0]), len(self.trained.dataset.entities)
        return Excluded.at(rows, columns, shape).narrowed(queries[1], self._allowed)

    @property
    def _relation_count(self) -> int:
        return len(self.trained.dataset.relations)

    @functools.cached_property
    def _has_loops(self) -> Bool[np.ndarray, " relations"]:
        heads, relations, tails = self.trained.dataset.known.T
        return (
            np.bincount(relations[heads == tails], minlength=self._relation_count) > 0
        )

    @functools.cached_property
    def types(self) -> Allowed:
        return Allowed.by_type(self.trained.dataset)

    @functools.cached_property
    def _allowed(self) -> Allowed | None:
        listed = self.candidates
        allowed = self.types if listed is None else self.types.among(listed)
        if not allowed.restricts:
            return None
        return allowed._replace(kinds=jax.device_put(allowed.kinds))
