"""The sides of `steps` and `race`, each of which reads jaxkg's settings."""

import time

import numpy as np

from jaxkg.config.data import DataSettings
from jaxkg.data.dataset import Dataset
from jaxkg.data.loading import load_dataset

# ComplEx's entities and signed relations, as jaxkg lays them out.
Tables = tuple[np.ndarray, np.ndarray]


def read(data: str) -> Dataset:
    return load_dataset(data, DataSettings(), seed=0)


class Course:
    """A peer's training, which ends at some seconds from launch, or its first step.

    A falling rate gains most at its end, so the rate reaches zero just as time is up.
    """

    def __init__(self, launched: float | None, seconds: float) -> None:
        self._launched, self._seconds, self._first = launched, seconds, 0.0

    def stepped(self) -> float:
        """Notes a step, and gives the share of the course that is left."""
        now = time.time()
        self._first = self._first or now
        end = (self._launched or self._first) + self._seconds
        return max(0.0, end - now) / max(end - self._first, 1e-9)
