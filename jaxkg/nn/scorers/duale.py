"""DualE (Cao et al., AAAI 2021)."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxkg.nn.scorers.base import Queries, Relations, Vectors
from jaxkg.nn.scorers.bilinear import Bilinear, cubed_moduli
from jaxkg.nn.scorers.quate import hamilton_product, unit_quaternions


class DualE(Bilinear):
    """`<h ⊗ r, t>` over dual quaternions `a + εb`, with r a rigid motion.

    A vector holds a, then b, each laid out as in QuatE.
    """

    dim_multiple = 8

    def query(self, heads: Vectors, relations: Relations) -> Queries:
        a, b = jnp.split(heads, 2, axis=-1)
        rotation, shift = _rigid_motion(relations)
        dual = hamilton_product(a, shift) + hamilton_product(b, rotation)
        return jnp.concatenate([hamilton_product(a, rotation), dual], axis=-1)

    def n3(
        self, heads: Vectors, relations: Relations, tails: Vectors
    ) -> Float[Array, " batch"]:
        # The rotation has unit length, so only the shift is penalised.
        _, shift = _rigid_motion(relations)
        return cubed_moduli(8, heads, tails) + cubed_moduli(4, shift)


def _rigid_motion(relations: Relations) -> tuple[Array, Array]:
    """A unit real part, and the dual part made orthogonal to it."""
    real, dual = jnp.split(relations, 2, axis=-1)
    rotation = unit_quaternions(real)
    first, *rest = jnp.split(rotation * dual, 4, axis=-1)
    return rotation, dual - jnp.tile(sum(rest, first), 4) * rotation
