"""RotatE (Sun et al., 2019, https://arxiv.org/abs/1902.10197)."""

import jax.numpy as jnp
from jaxtyping import Array

from jaxkg.nn.scorers.base import Queries, Relations, Vectors, root
from jaxkg.nn.scorers.complex import complex_product
from jaxkg.nn.scorers.distance import DistanceScorer, Pairs


class RotatE(DistanceScorer):
    """`margin - sum |h * exp(iθ) - t|`; entities are laid out as in ComplEx."""

    dim_multiple = 2

    @property
    def relation_dim(self) -> int:
        return self.dim // 2

    def query(self, heads: Vectors, relations: Relations) -> Queries:
        angles = self.angles(relations)
        rotations = jnp.concatenate([jnp.cos(angles), jnp.sin(angles)], axis=-1)
        return complex_product(heads, rotations)

    def head_query(self, tails: Vectors, relations: Relations) -> Queries:
        return self.query(tails, -relations)

    def distance(self, pairs: Pairs, queries: Queries, candidates: Array) -> Array:
        return pairs.sum(
            lambda a, b, c, d: root((a - c) ** 2 + (b - d) ** 2),
            queries.reshape(len(queries), 2, -1),
            candidates.reshape(len(candidates), 2, -1),
        )
