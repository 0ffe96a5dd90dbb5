"""What all batches share: a step's random stream, its examples, and their entities."""

import numpy as np
from jaxtyping import Float, Int

Ids = Int[np.ndarray, "..."]


def step_rng(seed: int, step: int) -> np.random.Generator:
    return np.random.default_rng([seed, 1, step])


def epoch_rng(seed: int, epoch: int) -> np.random.Generator:
    return np.random.default_rng([seed, 2, epoch])


def dealt(
    order: Int[np.ndarray, " examples"], position: int, size: int
) -> tuple[Int[np.ndarray, " size"], Float[np.ndarray, " size"]]:
    """The examples of an epoch's step, and a weight of 0 for repeats that fill it."""
    places = position * size % len(order) + np.arange(size)
    return order.take(places, mode="wrap"), (places < len(order)).astype(np.float32)


def named_in(*parts: Ids | None) -> Int[np.ndarray, " named"]:
    """Each id once, sorted, and no padding. `np.unique` hashes, which is slower."""
    ids = np.sort(np.concatenate([part.ravel() for part in parts if part is not None]))
    return ids[np.diff(ids, prepend=-1) > 0]


def places_among(named: Int[np.ndarray, " named"], ids: Ids) -> Ids:
    """Each id's place in the sorted `named`; -1 for one that is not there."""
    places = np.searchsorted(named, ids).astype(np.int32)
    return np.where(named.take(places, mode="clip") == ids, places, -1)
