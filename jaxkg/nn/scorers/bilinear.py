"""What scorers that are linear in the head, or in the relation too, have in common."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxkg.nn.scorers.base import Queries, Relations, Scorer, Vectors, root


class Bilinear(Scorer):
    """A score linear in head and tail: the head's query is the transposed map."""

    def head_query(self, tails: Vectors, relations: Relations) -> Queries:
        transposed = jax.linear_transpose(lambda h: self.query(h, relations), tails)
        return transposed(tails)[0]


class Trilinear(Bilinear):
    """A score linear in the relation as well."""

    def relation_query(self, heads: Vectors, tails: Vectors) -> Relations:
        like = jax.ShapeDtypeStruct((len(heads), self.relation_dim), heads.dtype)
        return jax.linear_transpose(lambda r: self.query(heads, r), like)(tails)[0]


class Diagonal(Trilinear):
    """A product by coordinates, each a number made of `dim_multiple` reals."""

    def init_entities(self, key: Array, count: int) -> Float[Array, "count dim"]:
        return 1e-3 * jax.random.normal(key, (count, self.dim))

    init_relations = init_entities

    def n3(
        self, heads: Vectors, relations: Relations, tails: Vectors
    ) -> Float[Array, " batch"]:
        return cubed_moduli(self.dim_multiple, heads, relations, tails)

    def dura(
        self, heads: Vectors, relations: Relations, tails: Vectors
    ) -> Float[Array, " batch"]:
        h, r, t = (
            squared_moduli(self.dim_multiple, x) for x in (heads, relations, tails)
        )
        return jnp.sum((h + t) * (0.5 + 1.5 * r), axis=-1)


def squared_moduli(components: int, vectors: Vectors) -> Float[Array, "batch numbers"]:
    """`|x|²` of each number, in vectors that hold one component after another."""
    first, *rest = jnp.split(vectors**2, components, axis=-1)
    return sum(rest, first)


def cubed_moduli(components: int, *factors: Vectors) -> Float[Array, " batch"]:
    """The N3 penalty (Lacroix et al., 2018): `sum |x|³` over all the factors."""
    squares = (squared_moduli(components, factor) for factor in factors)
    first, *rest = (jnp.sum(square * root(square), axis=-1) for square in squares)
    return sum(rest, first)
