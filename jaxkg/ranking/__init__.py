"""Filtered ranks, best answers and metrics, from one blocked scan over candidates."""

from jaxkg.ranking.metrics import rank_metrics
from jaxkg.ranking.ranks import filtered_ranks

__all__ = ["filtered_ranks", "rank_metrics"]
