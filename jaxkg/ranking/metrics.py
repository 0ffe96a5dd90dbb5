"""Ranking metrics."""

from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.special import stdtrit


def rank_metrics(ranks: Float[np.ndarray, "..."]) -> dict[str, Any]:
    """MRR with its 95% interval, hits and mean rank; None when there are no ranks.

    Give a triple's two ranks as a column of two rows, since they are not independent.
    """

    def mean(values: np.ndarray) -> float | None:
        return float(values.mean()) if values.size else None

    return {
        "mrr": mean(1 / ranks),
        "interval": _interval(np.atleast_2d(1 / ranks)) if ranks.size else None,
        **{f"hits@{k}": mean(ranks <= k) for k in (1, 3, 10)},
        "mean_rank": mean(ranks),
        "count": ranks.size,
    }


def _interval(reciprocals: Float[np.ndarray, "sides triples"]) -> list[float]:
    """Student's, widened as if by one more triple that lies a half from the mean.

    Otherwise a few triples that happen to agree would claim certainty.
    """
    values = reciprocals.mean(axis=0)
    count, mean = len(values), values.mean()
    error = np.sqrt(np.sum((values - mean) ** 2) + 0.25) / count
    half = stdtrit(max(count - 1, 1), 0.975) * error
    return [float(max(mean - half, 0)), float(min(mean + half, 1))]


def sided_metrics(ranks: Float[np.ndarray, "2 triples"]) -> dict[str, Any]:
    """Metrics over the tail and head queries' ranks, together and apart."""
    tail, head = ranks
    return rank_metrics(ranks) | {
        "head": rank_metrics(head),
        "tail": rank_metrics(tail),
    }
