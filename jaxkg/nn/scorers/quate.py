"""QuatE (Zhang et al., 2019, https://arxiv.org/abs/1904.10281)."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxkg.nn.scorers.base import Queries, Relations, Vectors, root
from jaxkg.nn.scorers.bilinear import Bilinear, cubed_moduli, squared_moduli


class QuatE(Bilinear):
    """`<h ⊗ r/|r|, t>`; a vector holds its real parts, then those of i, j and k."""

    dim_multiple = 4

    def query(self, heads: Vectors, relations: Relations) -> Queries:
        return hamilton_product(heads, unit_quaternions(relations))

    def n3(
        self, heads: Vectors, relations: Relations, tails: Vectors
    ) -> Float[Array, " batch"]:
        # A relation's length does not reach the score, so it is not penalised.
        return cubed_moduli(4, heads, tails)


def hamilton_product(left: Vectors, right: Vectors) -> Vectors:
    a, b, c, d = jnp.split(left, 4, axis=-1)
    p, q, r, s = jnp.split(right, 4, axis=-1)
    components = [
        a * p - b * q - c * r - d * s,
        a * q + b * p + c * s - d * r,
        a * r - b * s + c * p + d * q,
        a * s + b * r - c * q + d * p,
    ]
    return jnp.concatenate(components, axis=-1)


def unit_quaternions(vectors: Vectors) -> Vectors:
    return vectors / jnp.tile(root(squared_moduli(4, vectors)), 4)
