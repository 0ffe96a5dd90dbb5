"""How many facts each entity has, and bands of that number that double."""

import numpy as np
from jaxtyping import Int

from jaxkg.data.dataset import Triples


def degrees(triples: Triples, entity_count: int) -> Int[np.ndarray, " entities"]:
    """The facts that mention each entity. A self-loop is one fact."""
    heads, _, tails = triples.T
    as_tail = np.bincount(tails[heads != tails], minlength=entity_count)
    return np.bincount(heads, minlength=entity_count) + as_tail


def end_counts(triples: Triples, entity_count: int) -> Int[np.ndarray, " entities"]:
    """How often each entity is a head or a tail. A self-loop counts twice."""
    return np.bincount(triples[:, ::2].ravel(), minlength=entity_count)


def degree_bands(values: Int[np.ndarray, "..."]) -> dict[str, np.ndarray]:
    """A mask of `values` for each of "0", "1", "2-3", "4-7", ... that has any."""
    bits = np.frexp(values)[1]
    return {
        f"{2 ** (b - 1)}-{2**b - 1}" if b > 1 else str(b): bits == b
        for b in np.unique(bits).tolist()
    }
