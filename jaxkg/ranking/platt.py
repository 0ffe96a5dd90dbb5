"""Logistic calibration (Platt, 1999), and the measures of its quality."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

Values = Float[np.ndarray, " examples"]
Truths = Bool[np.ndarray, " examples"]
BASE_RATE = 0.5


class Examples(NamedTuple):
    margins: Values
    groups: Int[np.ndarray, " examples"]
    truths: Truths

    @property
    def has_both(self) -> bool:
        return bool(self.truths.any() and not self.truths.all())


def sigmoid(log_odds: Values) -> Values:
    return np.exp(-np.logaddexp(0, -log_odds))


def fit_lines(
    examples: Examples, group_count: int, *, by_group: bool
) -> Float[np.ndarray, "groups 2"]:
    """Each group's slope, always positive, and intercept, from margins to log-odds.

    With `by_group`, a group leaves the common line as far as its examples demand:
    its log-slope and intercept have a standard normal prior around the common ones.
    """
    from scipy import optimize

    margins, groups, truths = examples
    weights, count = _weights(truths), int(truths.sum())
    # Softened targets keep the line finite when the two classes do not overlap.
    targets = (truths * count + 1) / (count + 2)
    centre, scale = margins.mean(), margins.std() or 1.0
    inputs = (margins - centre) / scale

    def lines(flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        log_slopes, intercepts = (flat[:2] + flat[2:].reshape(-1, 2)).T
        return np.exp(log_slopes), intercepts

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        slopes, intercepts = lines(flat)
        rises = slopes[groups] * inputs
        odds = rises + intercepts[groups]
        misses = 2 * count * weights * (sigmoid(odds) - targets)
        pulls = [np.bincount(groups, m, group_count) for m in (misses * rises, misses)]
        own = by_group * (np.stack(pulls, axis=1).ravel() + flat[2:])
        total = 2 * count * weights @ (np.logaddexp(0, odds) - targets * odds)
        return total + flat[2:] @ flat[2:] / 2, np.append(np.sum(pulls, axis=1), own)

    start = np.zeros(2 + 2 * group_count)
    fitted = optimize.minimize(
        loss, start, jac=True, method="L-BFGS-B", bounds=[(-7, 7)] * len(start)
    )
    slopes, intercepts = lines(fitted.x)
    return np.stack([slopes / scale, intercepts - slopes * centre / scale], axis=1)


def judged(probabilities: Values, truths: Truths) -> tuple[float, float]:
    """The calibration error over ten equal bins, and the accuracy, at the base rate."""
    weights, bins = _weights(truths), np.minimum(10 * probabilities, 9).astype(int)
    gaps = np.bincount(bins, weights * (probabilities - truths))
    return float(np.abs(gaps).sum()), float(weights @ ((probabilities > 0.5) == truths))


def _weights(truths: Truths) -> Values:
    return np.where(truths, BASE_RATE / truths.sum(), (1 - BASE_RATE) / np.sum(~truths))
