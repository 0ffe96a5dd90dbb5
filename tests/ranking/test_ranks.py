"""Ranks, the baseline and top-k against brute force."""

import tracemalloc
from typing import NamedTuple

import jax
import numpy as np
import pytest

from jaxkg.errors import JaxkgError
from jaxkg.graph.index import Graph
from jaxkg.graph.signed import with_inverses
from jaxkg.ranking import scan
from jaxkg.ranking.excluded import Excluded
from jaxkg.ranking.metrics import rank_metrics, sided_metrics
from jaxkg.ranking.ranker import Filter
from jaxkg.ranking.ranks import filtered_ranks, frequency_ranks
from jaxkg.ranking.scan_ranker import ScanRanker

ENTITIES, RELATIONS = 23, 3
RNG = np.random.default_rng(0)
TRIPLES = RNG.integers(0, (ENTITIES, RELATIONS, ENTITIES), (300, 3), np.int32)
TRIPLES[:3, 2] = TRIPLES[:3, 0]
QUESTIONS = with_inverses(TRIPLES[:35], RELATIONS)
KNOWN = Graph(TRIPLES, ENTITIES, RELATIONS)


class Dot(NamedTuple):
    candidates: np.ndarray
    relations: np.ndarray

    def query(self, entities, relations):
        return self.candidates[entities] * self.relations[relations]

    def compare(self, queries, candidates):
        return queries @ candidates.T


# Small whole numbers: the scores are exact, and many of them tie.
MODEL = Dot(*(RNG.integers(-2, 3, (n, 4)).astype(np.float32) for n in (ENTITIES, 6)))
SCORES = MODEL.compare(MODEL.query(*QUESTIONS.T[:2]), MODEL.candidates)


def scanned(model, questions, known, *, batch_size, block, drop_self=False):
    ranker = ScanRanker(model, block=block)
    return ranker.ranks(questions, Filter(known, drop_self), batch_size=batch_size)


def brute_force(scores, drop_self):
    facts = set(map(tuple, with_inverses(TRIPLES, RELATIONS).tolist()))
    counts = []
    for (entity, relation, answer), row in zip(QUESTIONS, scores, strict=True):
        rivals = [
            row[other]
            for other in range(ENTITIES)
            if (entity, relation, other) not in facts
            and not (drop_self and other == entity)
        ]
        counts.append([np.sum(rivals > row[answer]), np.sum(rivals == row[answer])])
    return np.transpose(counts)


@pytest.mark.parametrize("drop_self", [False, True])
@pytest.mark.parametrize(
    ("batch_size", "block"), [(512, None), (1, 1), (7, 5), (16, 22), (70, 2)]
)
def test_filtered_ranks(batch_size, block, drop_self):
    options = {"batch_size": batch_size, "block": block, "drop_self": drop_self}
    ranks = scanned(MODEL, QUESTIONS, KNOWN, **options)
    np.testing.assert_array_equal(ranks, brute_force(SCORES, drop_self))


def test_any_scoring_function_is_ranked():
    def score(entities, relations):
        return MODEL.compare(MODEL.query(entities, relations), MODEL.candidates)

    ranks = filtered_ranks(score, TRIPLES[:35], KNOWN, batch_size=16)
    np.testing.assert_array_equal(ranks, brute_force(SCORES, False))


def test_a_hubs_answers_are_not_listed_for_each_of_its_questions():
    count = 40_000
    triples = np.stack([np.zeros(count), np.zeros(count), np.arange(count)], 1)
    questions = with_inverses(triples.astype(np.int32), 1)
    asked, filter = questions[:4000], Filter(Graph(questions[:count], count, 1))
    model = Dot(np.ones((count, 2), np.float32), np.ones((2, 2), np.float32))

    tracemalloc.start()
    baseline = frequency_ranks(questions, asked, filter, count)
    ranks = ScanRanker(model).ranks(asked, filter)
    scores, _ = ScanRanker(model).top(asked[:, :2], 1, filter)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < 2**27  # A batch of 512 queries would list 20 million answers.
    assert set(baseline.mean) == set(ranks.mean) == {1}
    assert set(scores.ravel()) == {-np.inf}


@pytest.mark.parametrize("limit", ["MOST_FROM_HOST", "MOST_MASKED"])
def test_a_large_graph_excludes_the_same_candidates_by_other_means(limit, monkeypatch):
    monkeypatch.setattr(f"jaxkg.ranking.excluded.{limit}", 0)
    monkeypatch.setattr("jaxkg.ranking.excluded.AT_ONCE", 4)  # Several goes a block.
    ranks = scanned(MODEL, QUESTIONS, KNOWN, batch_size=16, block=7)
    np.testing.assert_array_equal(ranks, brute_force(SCORES, False))


@pytest.mark.parametrize("drop_self", [False, True])
def test_frequency_baseline(drop_self):
    training = with_inverses(TRIPLES[35:][TRIPLES[35:, 1] != 2], RELATIONS)
    counts = np.zeros((2 * RELATIONS, ENTITIES))
    np.add.at(counts, (training[:, 1], training[:, 2]), 1)
    ranks = frequency_ranks(training, QUESTIONS, Filter(KNOWN, drop_self), ENTITIES)
    expected = brute_force(counts[QUESTIONS[:, 1]], drop_self)
    np.testing.assert_array_equal(ranks, expected)


@pytest.mark.parametrize(
    ("count", "block"), [(5, None), (5, 1), (5, 2), (5, 3), (301, 37), (70_001, None)]
)
def test_identical_vectors_tie_whatever_the_block(count, block):
    vector, relation = np.random.default_rng(1).standard_normal((2, 1, 67), np.float32)
    model = Dot(np.repeat(vector, count, axis=0), relation)
    questions = np.int32([[0, 0, answer] for answer in (0, 2, count - 1)])
    nothing = Graph(questions[:0], count, 1)
    ranks = scanned(model, questions, nothing, batch_size=8, block=block)
    assert set(ranks.optimistic) == {1} and set(ranks.pessimistic) == {count}
    assert rank_metrics(ranks.mean)["mrr"] == pytest.approx(2 / (count + 1))


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("table", Dot._fields)
def test_a_non_finite_score_is_an_error(table, value):
    broken = getattr(MODEL, table).copy()
    broken[-1] = value
    model = MODEL._replace(**{table: broken})
    with pytest.raises(JaxkgError, match="non-finite"):
        scanned(model, QUESTIONS, KNOWN, batch_size=7, block=5)


@pytest.mark.parametrize(("k", "block"), [(1, None), (4, 1), (7, 5), (30, 22)])
def test_top_k(k, block):
    excluded = np.random.default_rng(2).random(SCORES.shape) < 0.3
    excluded[0] = True
    places = Excluded.at(*np.nonzero(excluded), excluded.shape)
    found = scan.top_k(MODEL, tuple(QUESTIONS.T[:2]), places, k=k, block=block)
    best, ids, finite = jax.device_get(found)
    assert finite
    for row, scores in enumerate(SCORES):
        order = [i for i in np.argsort(-scores, kind="stable") if not excluded[row, i]]
        missing = k - len(order[:k])
        assert ids[row].tolist() == order[:k] + [-1] * missing
        assert best[row].tolist() == [*scores[order[:k]], *[-np.inf] * missing]


def test_metrics():
    metrics = sided_metrics(np.array([[1, 4], [1.5, 20]]))
    assert metrics["tail"]["mrr"] == 0.625 and metrics["head"]["mean_rank"] == 10.75
    assert [metrics[f"hits@{k}"] for k in (1, 3, 10)] == [0.25, 0.5, 0.75]
    assert metrics["count"] == 4
    assert set(rank_metrics(np.zeros(0)).values()) == {None, 0}
