import numpy as np
import pytest

from jaxkg.ranking.neighbours import nearest, similarity_edges
from jaxkg.ranking.scan import largest

VECTORS = np.random.default_rng(0).standard_normal((600, 5), np.float32)
UNITS = VECTORS / np.linalg.norm(VECTORS, axis=1, keepdims=True)
COSINES = UNITS @ UNITS.T


def test_nearest_over_several_batches():
    cosines, rows = nearest(VECTORS, VECTORS[:40], 3)
    np.testing.assert_array_equal(rows, np.argsort(-COSINES[:, :40])[:, :3])
    np.testing.assert_allclose(cosines, -np.sort(-COSINES[:, :40])[:, :3], atol=1e-5)


@pytest.mark.parametrize("least", [-1.0, 0.6])
@pytest.mark.parametrize("senders", [np.arange(0, 30, 2), np.array([3, 7])])
def test_each_entity_receives_from_its_nearest_other_senders(senders, least):
    wanted = np.arange(30) % 4
    expected = []
    for receiver, count in enumerate(wanted):
        ordered = sorted(senders, key=lambda sender: -COSINES[receiver, sender])
        near = [s for s in ordered if s != receiver and COSINES[receiver, s] >= least]
        expected += ([[s, receiver] for s in near] + [[-1, -1]] * count)[:count]
    edges = similarity_edges(VECTORS[:30], wanted, senders, least_cosine=least)
    assert edges.tolist() == expected


@pytest.mark.parametrize("value", [0, 1])
def test_equal_vectors_give_no_self_loops(value):
    vectors = np.full((30, 5), value, np.float32)
    edges = similarity_edges(vectors, np.arange(30) % 4, np.arange(0, 30, 2))
    assert edges.min() >= 0 and (edges[:, 0] != edges[:, 1]).all()
    assert len(np.unique(edges, axis=0)) == len(edges)


@pytest.mark.parametrize(("width", "k"), [(599, 1), (599, 7), (600, 30), (40, 7)])
def test_largest_is_the_head_of_a_full_sort(width, k):
    scores = np.where(COSINES > 0.9, COSINES, -np.inf)[:50, :width]

    best, places = map(np.asarray, largest(scores, k))

    np.testing.assert_array_equal(best, -np.sort(-scores)[:, :k])
    np.testing.assert_array_equal(places, np.argsort(-scores, kind="stable")[:, :k])
