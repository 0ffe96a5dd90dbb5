"""Ranking metrics."""

from typing import Any

import numpy as np
from jaxtyping import Float


def rank_metrics(ranks: Float[np.ndarray, "..."]) -> dict[str, Any]:
    """MRR, hits and mean rank; each is None when there are no ranks."""

    def mean(values: np.ndarray) -> float | None:
        return float(values.mean()) if values.size else None

    return {
        "mrr": mean(1 / ranks),
        **{f"hits@{k}": mean(ranks <= k) for k in (1, 3, 10)},
        "mean_rank": mean(ranks),
        "count": ranks.size,
    }


def sided_metrics(ranks: Float[np.ndarray, "2 triples"]) -> dict[str, Any]:
    """Metrics over the tail and head queries' ranks, together and apart."""
    tail, head = ranks
    return rank_metrics(ranks) | {
        "head": rank_metrics(head),
        "tail": rank_metrics(tail),
    }
