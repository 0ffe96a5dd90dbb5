"""Means over seeds, and paired differences, with their 95% intervals."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np


def estimate(values: Sequence[float]) -> dict[str, Any]:
    """The mean, and half the width of Student's interval; one value has none."""
    from scipy.special import stdtrit

    count, interval = len(values), None
    if count > 1:
        error = np.std(values, ddof=1) / np.sqrt(count)
        interval = float(stdtrit(count - 1, 0.975) * error)
    return {"mean": float(np.mean(values)), "interval": interval}


def paired_difference(
    first: Mapping[int, float], second: Mapping[int, float]
) -> dict[str, Any] | None:
    """`first - second` over the seeds that both have, or None if they share none."""
    gaps = [first[seed] - second[seed] for seed in first if seed in second]
    if not gaps:
        return None
    return estimate(gaps) | {"wins": sum(gap > 0 for gap in gaps), "pairs": len(gaps)}
