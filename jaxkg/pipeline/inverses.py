"""Signed relations: with R relations, r + R is the inverse of r."""

import numpy as np
from jaxtyping import Int


def with_inverses(
    triples: Int[np.ndarray, "triples 3"], relation_count: int
) -> Int[np.ndarray, "twice 3"]:
    """The triples, then `(tail, relation + R, head)` for each, in the same order."""
    inverses = triples[:, ::-1].copy()
    inverses[:, 1] += relation_count
    return np.concatenate([triples, inverses])
