"""The sides of `steps.py` and `race.py`, each of which reads jaxkg's settings."""

import time
from collections.abc import Callable

import numpy as np

from jaxkg.config.data import DataSettings
from jaxkg.data.dataset import Dataset
from jaxkg.data.loading import load_dataset

# ComplEx's entities and signed relations, as jaxkg lays them out.
Tables = tuple[np.ndarray, np.ndarray]
_SNAPSHOTS = 14


def read(data: str) -> Dataset:
    return load_dataset(data, DataSettings(), seed=0)


class Course:
    """A peer's training, which ends at some seconds from launch.

    It keeps the weights at even intervals, to be ranked off the peer's clock.
    """

    def __init__(self, launched: float, seconds: float) -> None:
        self.snapshots: list[tuple[float, Tables]] = []
        self._launched, self._seconds, self._first = launched, seconds, 0.0

    def stepped(self, tables: Callable[[], Tables]) -> float:
        """Notes a step, and gives the share of the course that is left."""
        now = time.time() - self._launched
        self._first = self._first or now
        done = (now - self._first) / max(self._seconds - self._first, 1e-9)
        if done * _SNAPSHOTS >= len(self.snapshots) + 1:
            kept = tables()  # Waits for the device.
            self.snapshots.append((time.time() - self._launched, kept))
        return max(0.0, 1 - done)
