"""Means and paired differences over trials, with their 95% intervals."""

from collections.abc import Mapping
from typing import Any

import numpy as np

Scores = Mapping[tuple[int | None, int], float]  # By the split's seed and the trial's.


def estimate(scores: Scores) -> dict[str, Any]:
    """The mean, and half the width of Student's interval; one sample has none."""
    from scipy.special import stdtrit

    samples = _samples(scores)
    count, interval = len(samples), None
    if count > 1:
        error = np.std(samples, ddof=1) / np.sqrt(count)
        interval = float(stdtrit(count - 1, 0.975) * error)
    return {"mean": float(np.mean(samples)), "interval": interval}


def paired_difference(first: Scores, second: Scores) -> dict[str, Any] | None:
    """`first - second` over the trials that both have, or None if they share none."""
    if not (gaps := {key: first[key] - second[key] for key in first if key in second}):
        return None
    samples = _samples(gaps)
    return estimate(gaps) | {"wins": sum(x > 0 for x in samples), "pairs": len(samples)}


def _samples(scores: Scores) -> list[float]:
    """The seeds of one split are not independent, so several splits count once each."""
    by_split: dict[int | None, list[float]] = {}
    for (split, _), score in scores.items():
        by_split.setdefault(split, []).append(score)
    if len(by_split) == 1:
        return list(scores.values())
    return [float(np.mean(own)) for own in by_split.values()]
