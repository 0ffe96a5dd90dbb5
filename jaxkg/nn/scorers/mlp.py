"""A scorer for vectors that already mean something, such as a text model's."""

import jax
import jax.numpy as jnp
from flax import nnx

from jaxkg.nn.products import Linear
from jaxkg.nn.scorers.base import Queries, Relations, Scorer, Vectors


class Mlp(Scorer):
    """The head's own vector plus a correction, both rescaled by the relation.

    It starts out asking for what resembles the head, which is often half the answer.
    """

    def __init__(self, dim: int, *, rngs: nnx.Rngs) -> None:
        super().__init__(dim, rngs=rngs)
        small = nnx.initializers.normal(0.3 / dim**0.5)
        self.widen = Linear(dim, dim, rngs=rngs)
        self.narrow = Linear(dim, dim, kernel_init=small, rngs=rngs)
        self.sharpness = nnx.Param(jnp.zeros(()))

    @property
    def relation_dim(self) -> int:
        return 4 * self.dim

    def query(self, heads: Vectors, relations: Relations) -> Queries:
        # Adam moves every number alike, and these few have far to go.
        shift, gain, own_gain, own_shift = jnp.split(4 * relations, 4, axis=-1)
        heads = heads * jax.lax.rsqrt(jnp.mean(heads**2, -1, keepdims=True) + 1e-9)
        hidden = jax.nn.relu(self.widen(heads) + shift) * (1 + gain)
        query = self.narrow(hidden) + heads * (1 + own_gain) + own_shift
        return query * jnp.exp(3 * self.sharpness[...]) * 2 / self.dim**0.5
