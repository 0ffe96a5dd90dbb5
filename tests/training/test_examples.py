import numpy as np
import pytest

from jaxkg.config.training import TrainSettings
from jaxkg.training.examples import query_weights

FACTS = np.unique(np.random.default_rng(0).integers(0, (4, 2, 9), (40, 3)), axis=0)
HEADS, RELATIONS, TAILS = FACTS.T


def subsampling(head, relation, tail):
    """RotatE's: each query's count starts at 4 with its first answer."""
    same = relation == RELATIONS
    count = 3 + np.sum(same & (head == HEADS)) + 3 + np.sum(same & (tail == TAILS))
    return count**-0.5, count**-0.5


def frequency(head, relation, tail):
    counts = np.bincount([*HEADS, *TAILS])
    return 0.1 + 0.9 * counts[[tail, head]] / counts.max()


def bernoulli(head, relation, tail):
    """Wang et al. corrupt the head with probability tph / (tph + hpt)."""
    same = relation == RELATIONS
    tph, hpt = (same.sum() / len(set(ends[same])) for ends in (HEADS, TAILS))
    return 2 * hpt / (tph + hpt), 2 * tph / (tph + hpt)


@pytest.mark.parametrize(
    ("settings", "equation"),
    [
        (TrainSettings(weighting="subsampling"), subsampling),
        (TrainSettings(weighting="frequency"), frequency),
        (TrainSettings(corruption="bernoulli"), bernoulli),
    ],
)
def test_weights_of_tail_then_head_queries(settings, equation):
    expected = np.array([equation(*fact) for fact in FACTS]).T.ravel()
    # Relation 2 has no facts.
    np.testing.assert_allclose(query_weights(FACTS, 3, settings), expected, rtol=1e-6)
