"""What all batches share: a step's random stream, its examples, and their entities."""

import numpy as np
from jaxtyping import Float, Int

from jaxkg.graph.ragged import Ids, distinct


def step_rng(seed: int, step: int) -> np.random.Generator:
    return np.random.default_rng([seed, 1, step])


def epoch_rng(seed: int, epoch: int) -> np.random.Generator:
    return np.random.default_rng([seed, 2, epoch])


def epoch_slice(
    order: Int[np.ndarray, " examples"], position: int, size: int
) -> tuple[Int[np.ndarray, " size"], Float[np.ndarray, " size"]]:
    """The examples of an epoch's step, and a weight of 0 for repeats that fill it."""
    places = position * size % len(order) + np.arange(size)
    return order.take(places, mode="wrap"), (places < len(order)).astype(np.float32)


def named_in(*parts: Ids | None) -> Int[np.ndarray, " named"]:
    """The distinct ids in these arrays, sorted, without padding."""
    return distinct(np.concatenate([p.ravel() for p in parts if p is not None]))


def places_among(named: Int[np.ndarray, " named"], ids: Ids) -> Ids:
    """Each id's place in the sorted `named`; -1 for one that is not there."""
    places = np.searchsorted(named, ids).astype(np.int32)
    return np.where(named.take(places, mode="clip") == ids, places, -1)
