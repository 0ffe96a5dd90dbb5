"""Negatives, with the correction that makes a sampled softmax estimate the full one."""

import numpy as np
from jaxtyping import Float, Int


class NegativeSampler:
    """Draws from `pool`: a share by how often an entity occurs, the rest uniformly."""

    def __init__(
        self,
        pool: Int[np.ndarray, " pool"],
        occurrences: Int[np.ndarray, " entities"],
        *,
        popular: float,
    ) -> None:
        counts = occurrences[pool]
        chances = (1 - popular) / len(pool) + popular * counts / max(counts.sum(), 1)
        self._pool = pool
        self._bounds = np.cumsum(chances / chances.sum())[:-1] if popular else None
        self._log_chances = np.log(chances).astype(np.float32)

    def draw(
        self, shape: tuple[int, ...], rng: np.random.Generator
    ) -> tuple[Int[np.ndarray, "*shape"], Float[np.ndarray, "*shape"]]:
        """Entities, and minus the log of how often each is expected in a row."""
        count = shape[-1]
        # One draw from each equal slice of the distribution repeats fewer entities.
        points = (np.arange(count) + rng.random(shape)) / count
        if self._bounds is None:
            places = np.minimum(points * len(self._pool), len(self._pool) - 1)
            places = places.astype(np.intp)
        else:
            places = np.searchsorted(self._bounds, points)
        return self._pool[places], -self._log_chances[places] - np.float32(
            np.log(count)
        )
