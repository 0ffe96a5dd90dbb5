"""TransE (Bordes et al., NeurIPS 2013)."""

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array

from jaxkg.errors import JaxkgError
from jaxkg.nn.scorers.base import Queries, Relations, Vectors
from jaxkg.nn.scorers.distance import DistanceScorer, Pairs


class TransE(DistanceScorer):
    """`margin - ‖h + r - t‖`, in the L1 or the L2 norm."""

    def __init__(
        self, dim: int, *, margin: float = 9.0, norm: int = 1, rngs: nnx.Rngs
    ) -> None:
        if norm not in (1, 2):
            raise JaxkgError(f"model.norm is {norm}, but TransE takes 1 or 2.")
        super().__init__(dim, margin=margin, rngs=rngs)
        self.norm = norm
        self.init_range = (margin + 2) / dim ** (1 / norm)

    def query(self, heads: Vectors, relations: Relations) -> Queries:
        return heads + relations

    def head_query(self, tails: Vectors, relations: Relations) -> Queries:
        return tails - relations

    def distance(self, pairs: Pairs, queries: Queries, candidates: Array) -> Array:
        if self.norm == 2:
            return pairs.euclidean(queries, candidates)
        return pairs.sum(
            lambda q, t: jnp.abs(q - t), queries[:, None], candidates[:, None]
        )
