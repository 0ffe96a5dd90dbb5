"""RESCAL (Nickel, Tresp and Kriegel, ICML 2011)."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxkg.nn.scorers.base import Queries, Relations, Vectors
from jaxkg.nn.scorers.bilinear import Trilinear


class Rescal(Trilinear):
    """`hᵀ W t`; a relation's vector is its matrix W, row after row."""

    @property
    def relation_dim(self) -> int:
        return self.dim**2

    def init_relations(
        self, key: Array, count: int
    ) -> Float[Array, "count relation_dim"]:
        # Near the identity, linked entities attract from the first step.
        return jnp.eye(self.dim).ravel() + 0.1 * super().init_relations(key, count)

    def query(self, heads: Vectors, relations: Relations) -> Queries:
        matrices = relations.reshape(-1, self.dim, self.dim)
        return jnp.einsum("bi,bij->bj", heads, matrices)

    def dura(
        self, heads: Vectors, relations: Relations, tails: Vectors
    ) -> Float[Array, " batch"]:
        forward = self.query(heads, relations)
        backward = self.head_query(tails, relations)
        return jnp.sum(heads**2 + tails**2 + forward**2 + backward**2, axis=-1)
