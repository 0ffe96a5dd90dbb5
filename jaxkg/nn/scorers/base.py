"""What a scorer is: a query and a comparison."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Int

from jaxkg.nn.scorers.pairs import sum_pairs

Vectors = Float[Array, "batch dim"]
Relations = Float[Array, "batch relation_dim"]
Queries = Float[Array, "batch query_dim"]


class Scorer(nnx.Module):
    """Maps (head, relation) vectors to a query, and compares it with candidates.

    A scorer owns no entity or relation table, so any encoder can feed it. Only
    `query` is required; the comparison is then a dot product. A constructor may
    take further keyword arguments named after `model.*` settings.

    Optional methods, each of which makes one more setting valid:

    - `head_query(tails, relations)`: `model.reciprocal=false`.
    - `relation_query(heads, tails)`, whose dot product with a relation's vector
      is the score: `train.relation_prediction`.
    - `n3` and `dura(heads, relations, tails)`, one value a triple: `train.penalty`.
      A dot product needs no `dura`: its query's and answer's squared norms serve.
    """

    dim_multiple: ClassVar[int] = 1

    def __init__(self, dim: int, *, rngs: nnx.Rngs) -> None:
        self.dim = dim

    @classmethod
    def is_dot_product(cls) -> bool:
        """Whether it keeps the default comparison."""
        return cls.compare is Scorer.compare

    @property
    def relation_dim(self) -> int:
        """The numbers in a relation's vector."""
        return self.dim

    def init_entities(self, key: Array, count: int) -> Float[Array, "count dim"]:
        """The entities' first vectors."""
        return jax.random.normal(key, (count, self.dim)) / self.dim**0.5

    def init_relations(
        self, key: Array, count: int
    ) -> Float[Array, "count relation_dim"]:
        """The relations' first vectors."""
        shape = (count, self.relation_dim)
        return jax.random.normal(key, shape) / self.dim**0.5

    def query(self, heads: Vectors, relations: Relations) -> Queries:
        """What `compare` takes, to score the tails of these heads and relations."""
        raise NotImplementedError

    def compare(
        self, queries: Queries, candidates: Float[Array, "candidates dim"]
    ) -> Float[Array, "batch candidates"]:
        """Scores every query against every candidate; higher is likelier."""
        return queries @ candidates.T

    def compare_chosen(
        self,
        queries: Queries,
        entities: Float[Array, "entities dim"],
        chosen: Int[Array, "batch each"],
    ) -> Float[Array, "batch each"]:
        """Scores each query against its own rows of `entities`."""
        return sum_pairs(jnp.multiply, queries[:, None], entities[:, None], chosen)

    def compare_paired(
        self, queries: Queries, tails: Vectors
    ) -> Float[Array, " batch"]:
        """Scores query i against tail i."""
        return jnp.sum(queries * tails, axis=-1)


def root(squares: Array) -> Array:
    """The square root, with a finite gradient at zero."""
    return jnp.sqrt(squares + 1e-18)
