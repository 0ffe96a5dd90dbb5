"""Filtered ranks for any scoring function, and for the frequency baseline."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Float, Int

from jaxkg.graph.index import Graph
from jaxkg.graph.ragged import Ids
from jaxkg.graph.signed import with_inverses
from jaxkg.ranking.ranker import Filter, Questions, Ranks
from jaxkg.ranking.scan_ranker import ScanRanker


class _GivenScores(NamedTuple):
    """A `Scoring` whose query is already a row of scores."""

    candidates: Int[np.ndarray, " entities"]

    def query(self, scores: Float[Array, "batch entities"]) -> Array:
        return scores

    def compare(self, scores: Array, ids: Array) -> Array:
        return scores[:, ids]


def filtered_ranks(
    score: Callable[[Ids, Ids], Any],
    triples: Int[np.ndarray, "triples 3"],
    known: Graph,
    *,
    batch_size: int = 512,
) -> Ranks:
    """Ranks each triple's tail among all entities, and then each one's head.

    The result's `mean` counts a tie as half a place, and `optimistic` and
    `pessimistic` are the two extremes.

    Args:
        score: Maps a batch of entities and signed relations to an array with a row of
            scores for each, a column for every entity. With R relations, `r + R` asks
            for the heads of `r`.
        known: All true facts. A query's other true answers do not compete.
    """
    ranker = ScanRanker(
        _GivenScores(np.arange(known.entity_count)),
        inputs=lambda *query: (score(*query),),
    )
    questions = with_inverses(np.asarray(triples), known.relation_count)
    return ranker.ranks(questions, Filter(known), batch_size=batch_size)


def frequency_ranks(
    training: Questions, questions: Questions, filter: Filter, entity_count: int
) -> Ranks:
    """Ranks by how often each entity answers the relation in training."""
    ranks = np.zeros((2, len(questions)), np.int64)
    by_relation = training[np.argsort(training[:, 1], kind="stable")]
    relations = np.ascontiguousarray(by_relation[:, 1])
    for relation in np.unique(questions[:, 1]):
        start, stop = np.searchsorted(relations, [relation, relation + 1])
        scores = np.bincount(by_relation[start:stop, 2], minlength=entity_count)
        levels = np.bincount(scores)
        asked = np.flatnonzero(questions[:, 1] == relation)
        entities, query = np.unique(questions[asked, 0], return_inverse=True)
        # The filtered entities' scores, once for each distinct query, in order.
        rows, filtered = filter.pairs(entities, np.full_like(entities, relation))
        keys = np.sort(rows * len(levels) + scores[filtered])
        target, first = scores[questions[asked, 2]], query * len(levels)
        level, above, end = np.searchsorted(
            keys, [first + target, first + target + 1, first + len(levels)]
        )
        competes = filter.admits(*questions[asked].T)
        ranks[0, asked] = entity_count - np.cumsum(levels)[target] - (end - above)
        ranks[1, asked] = levels[target] - (above - level) - competes
    return Ranks(*ranks)
