"""ComplEx (Trouillon et al., 2016, https://arxiv.org/abs/1606.06357)."""

import jax.numpy as jnp

from jaxkg.nn.scorers.base import Queries, Relations, Vectors
from jaxkg.nn.scorers.bilinear import Diagonal


class ComplEx(Diagonal):
    """`Re sum(h * r * conj(t))`; a vector holds its real parts, then its imaginary."""

    dim_multiple = 2

    def query(self, heads: Vectors, relations: Relations) -> Queries:
        return complex_product(heads, relations)


def complex_product(left: Vectors, right: Vectors) -> Vectors:
    a, b = jnp.split(left, 2, axis=-1)
    c, d = jnp.split(right, 2, axis=-1)
    return jnp.concatenate([a * c - b * d, a * d + b * c], axis=-1)
