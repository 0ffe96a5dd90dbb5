"""ComplEx (Trouillon et al., 2016, https://arxiv.org/abs/1606.06357)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxkg.models.scorers.base import Queries, Relations, Scorer, Vectors, transposed


class ComplEx(Scorer):
    """`Re sum(h * r * conj(t))`; a vector holds its real parts, then its imaginary."""

    dim_multiple = 2

    def init_entities(self, key: Array, count: int) -> Float[Array, "count dim"]:
        return 1e-3 * jax.random.normal(key, (count, self.dim))

    init_relations = init_entities

    def query(self, heads: Vectors, relations: Relations) -> Queries:
        a, b = jnp.split(heads, 2, axis=-1)
        c, d = jnp.split(relations, 2, axis=-1)
        return jnp.concatenate([a * c - b * d, a * d + b * c], axis=-1)

    def head_query(self, tails: Vectors, relations: Relations) -> Queries:
        return transposed(lambda heads: self.query(heads, relations), tails, tails)

    def relation_query(self, heads: Vectors, tails: Vectors) -> Relations:
        return transposed(lambda relations: self.query(heads, relations), heads, tails)

    def n3(
        self, heads: Vectors, relations: Relations, tails: Vectors
    ) -> Float[Array, " batch"]:
        # The small term keeps the gradient of the root finite at zero.
        squares = [_squared_moduli(x) for x in (heads, relations, tails)]
        return jnp.sum(sum(s * jnp.sqrt(s + 1e-30) for s in squares), axis=-1)

    def dura(
        self, heads: Vectors, relations: Relations, tails: Vectors
    ) -> Float[Array, " batch"]:
        ends = _squared_moduli(heads) + _squared_moduli(tails)
        return jnp.sum(ends * (0.5 + 1.5 * _squared_moduli(relations)), axis=-1)


def _squared_moduli(vectors: Vectors) -> Float[Array, "batch half"]:
    real, imaginary = jnp.split(vectors, 2, axis=-1)
    return real**2 + imaginary**2
