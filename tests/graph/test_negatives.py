import numpy as np
import pytest

from jaxkg.graph.negatives import NegativeSampler

POOL = np.array([0, 2, 3, 5, 6])
OCCURRENCES = np.array([10, 99, 0, 1, 99, 6, 3])


@pytest.mark.parametrize("popular", [0, 0.5])
def test_draws_follow_the_mixture_and_offsets_undo_it(popular):
    sampler = NegativeSampler(POOL, OCCURRENCES, popular=popular)
    drawn, offsets = sampler.draw((20_000, 3), np.random.default_rng(0))
    expected = np.zeros(7)
    expected[POOL] = (1 - popular) / 5 + popular * OCCURRENCES[POOL] / 20
    shares = np.bincount(drawn.ravel()) / drawn.size
    np.testing.assert_allclose(shares, expected, rtol=0.04)
    # So corrected, a sampled softmax's denominator counts each entity once on average.
    counted = np.bincount(drawn.ravel(), np.exp(offsets).ravel()) / len(drawn)
    np.testing.assert_allclose(counted[POOL], 1, rtol=0.04)


@pytest.mark.parametrize("popular", [0, 0.5])
def test_rows_are_sorted_as_the_filter_needs(popular):
    sampler = NegativeSampler(POOL, OCCURRENCES, popular=popular)
    drawn, _ = sampler.draw((100, 12), np.random.default_rng(0))
    assert (np.diff(drawn) >= 0).all()
