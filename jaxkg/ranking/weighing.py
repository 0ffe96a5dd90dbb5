"""A very small network from a triple's features to its log-odds."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from threadpoolctl import threadpool_limits

from jaxkg.graph.ragged import padded
from jaxkg.ranking.platt import Values, sigmoid

Features = Float[np.ndarray, "examples features"]
_HIDDEN, _ITERATIONS = 8, 60
_FURTHEST = 4.0  # Standard deviations; a feature beyond counts as there.
_SHARPNESS = 2.0
_PENALTY = 4.0  # Every weight has a normal prior with a deviation of a half.


class Inputs(NamedTuple):
    features: Features
    relations: Int[np.ndarray, " examples"]
    guesses: Values  # Log-odds before any learning, which the network corrects.

    def take(self, rows: Any) -> "Inputs":
        return Inputs(*(column[rows] for column in self))


class Network(NamedTuple):
    """One hidden layer with a linear skip, and an offset for each relation."""

    centres: Float[np.ndarray, " features"]
    scales: Float[np.ndarray, " features"]
    inner: Float[np.ndarray, "features+1 hidden"]
    outer: Float[np.ndarray, " features+1+hidden"]
    offsets: Float[np.ndarray, " relations"]
    # Log-odds level off here. Without it, the top of a list would be the rows whose
    # odds are most overrated.
    ceiling: Float[np.ndarray, ""]
    trust: Any = 1.0  # In the guess.

    def logits(self, inputs: Inputs) -> Values:
        """Before the ceiling. They order rows even where it hides their difference."""
        return self._forward(self._scaled(inputs.features), inputs)[0]

    def log_odds(self, inputs: Inputs) -> Values:
        return soft_minimum(self.logits(inputs), self.ceiling)

    def _scaled(self, features: Features) -> Features:
        scaled = np.clip((features - self.centres) / self.scales, -_FURTHEST, _FURTHEST)
        return np.column_stack([scaled, np.ones(len(scaled))])

    def _forward(self, scaled: Features, inputs: Inputs) -> tuple[Values, Features]:
        hidden, width = np.tanh(scaled @ self.inner), scaled.shape[1]
        learned = scaled @ self.outer[:width] + hidden @ self.outer[width:]
        # A relation that an update added has no offset.
        offsets = np.append(self.offsets, 0).take(inputs.relations, mode="clip")
        return self.trust * inputs.guesses + learned + offsets, hidden


def soft_minimum(values: Any, limits: Any, sharpness: float = _SHARPNESS) -> Values:
    """The lesser of the two, with a rounded corner so that the order is kept."""
    return -np.logaddexp(-sharpness * values, -sharpness * limits) / sharpness


def cross_fitted(
    inputs: Inputs,
    truths: Bool[np.ndarray, " examples"],
    weights: Values,
    halves: Bool[np.ndarray, " examples"],
    **options: Any,
) -> Network:
    """The mean of a network for each half, tempered by how it did on the other.

    A network is too sure of the rows that it fits best, which are the ones shown.
    """
    if not all(truths[half].any() for half in (halves, ~halves)):
        return fit_network(inputs, truths, weights, **options)
    scaling, unseen, members = _scaling(inputs.features), np.zeros(len(truths)), []
    for half in (halves, ~halves):
        examples = inputs.take(half), truths[half], weights[half]
        members.append(fit_network(*examples, scaling=scaling, **options))
        unseen[~half] = members[-1].logits(inputs.take(~half))
    slope, intercept, ceiling = _tempering(unseen, truths, weights, **options)
    width, count = len(members[0].inner), inputs.relations.max() + 1
    linear = np.mean([member.outer[:width] for member in members], axis=0) * slope
    linear[-1] += intercept
    return Network(
        *scaling,
        np.hstack([member.inner for member in members]),
        np.concatenate([linear, *(slope / 2 * m.outer[width:] for m in members)]),
        slope * np.mean([padded(m.offsets, count, 0) for m in members], axis=0),
        np.array(ceiling),
        np.array(slope),
    )


def _tempering(
    logits: Values,
    truths: Bool[np.ndarray, " examples"],
    weights: Values,
    ceiling: float,
    **shares: float,
) -> tuple[float, float, float]:
    from scipy import optimize

    weights = _relative(weights, truths)

    def loss(changes: np.ndarray) -> float:
        scaled = np.exp(changes[0]) * logits + changes[1]
        odds = soft_minimum(scaled, ceiling + changes[2])
        return (
            weights @ _losses(odds, truths, **shares)[0]
            + _PENALTY / 2 * changes @ changes
        )

    found = optimize.minimize(
        loss, np.zeros(3), method="L-BFGS-B", bounds=[(-5, 5)] * 3
    ).x
    return np.exp(found[0]), found[1], ceiling + found[2]


def _relative(weights: Values, truths: np.ndarray) -> Values:
    """A true row is one observation, which is what the priors are weighed against."""
    return weights / weights[truths].mean() if truths.any() else weights


def _scaling(features: Features) -> tuple[np.ndarray, np.ndarray]:
    """A feature that hardly varies is not blown up, since a refit may shift it."""
    return features.mean(axis=0), np.hypot(features.std(axis=0), 0.5)


def _losses(
    log_odds: Values, truths: np.ndarray, share: float = 1.0, unmarked: float = 0.0
) -> tuple[Values, Values]:
    """Each row's negative log-likelihood, and its slope."""
    odds = np.exp(np.minimum(log_odds, 50))
    every, others = (share + unmarked) * odds, unmarked * odds
    return (
        np.log1p(every) - np.where(truths, log_odds, np.log1p(others)),
        every / (1 + every) - np.where(truths, 1, others / (1 + others)),
    )


def fit_network(
    inputs: Inputs,
    truths: Bool[np.ndarray, " examples"],
    weights: Values,
    *,
    ceiling: float,
    share: float = 1.0,
    unmarked: float = 0.0,
    scaling: Any = None,
) -> Network:
    """Fits odds x, given that a row is true with chance sx / (1 + sx + ux).

    With the defaults that is logistic regression.

    Args:
        ceiling: Where the log-odds are expected to level off.
        share: s, the share of the facts that `truths` stand for.
        unmarked: u, the share of the facts that lie among the rows as false ones.
    """
    from scipy import optimize

    features, width = inputs.features, inputs.features.shape[1] + 1
    centres, scales = scaling or _scaling(features)
    start = Network(
        centres,
        scales,
        np.random.default_rng(0).normal(0, width**-0.5, (width, _HIDDEN)),
        np.zeros(width + _HIDDEN),
        np.zeros(inputs.relations.max() + 1),
        np.array(ceiling),
    )
    scaled, weights = start._scaled(features), _relative(weights, truths)
    bounds = np.cumsum([part.size for part in start[2:6]])
    # Whitening lets L-BFGS settle in a few dozen steps, though features correlate.
    covariance = scaled.T @ scaled / len(scaled)
    whiten = np.linalg.inv(np.linalg.cholesky(covariance + 0.1 * np.eye(width))).T

    def unpacked(flat: np.ndarray) -> Network:
        inner, outer, offsets, (rise,) = np.split(flat, bounds[:-1])
        inner = whiten @ inner.reshape(width, _HIDDEN)
        outer = np.append(whiten @ outer[:width], outer[width:])
        limit = np.array(ceiling + rise)
        return Network(start.centres, start.scales, inner, outer, offsets, limit)

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        network = unpacked(flat)
        logits, hidden = network._forward(scaled, inputs)
        below = sigmoid(_SHARPNESS * (network.ceiling - logits))
        log_odds = soft_minimum(logits, network.ceiling)
        losses, slopes = _losses(log_odds, truths, share, unmarked)
        pulls = weights * slopes * below
        inward = (1 - hidden**2) * (pulls[:, None] * network.outer[width:])
        gradient = [
            (whiten.T @ (scaled.T @ inward)).ravel(),
            whiten.T @ (pulls @ scaled),
            pulls @ hidden,
            np.bincount(inputs.relations, pulls, len(start.offsets)),
            [weights @ slopes - pulls.sum()],
        ]
        total = weights @ losses + _PENALTY / 2 * flat @ flat
        return total, np.concatenate(gradient) + _PENALTY * flat

    # No example would correct a weight along which the features do not vary.
    inner = whiten.T @ covariance @ whiten @ start.inner
    flat = np.append(inner, np.zeros(bounds[-1] - bounds[0]))
    options = {"maxiter": _ITERATIONS, "ftol": 1e-5}
    # On such thin matrices, threads spend longer waiting for each other than working.
    with threadpool_limits(1):
        fitted = optimize.minimize(
            loss, flat, jac=True, method="L-BFGS-B", options=options
        )
    return unpacked(fitted.x)
