"""What scorers of the form `margin - distance` have in common."""

import dataclasses

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Int

from jaxkg.nn.scorers.base import Queries, Scorer, Vectors, root
from jaxkg.nn.scorers.pairs import Parts, Term, sum_pairs

_MOST_BROADCAST = 2**28


class Pairs:
    """A way to pair queries with candidates; this one pairs row i with row i."""

    def sum(self, term: Term, queries: Parts, candidates: Parts) -> Array:
        """Sums the elementwise `term(*query's parts, *candidate's parts)` by pair."""
        parts = *jnp.unstack(queries, axis=1), *jnp.unstack(candidates, axis=1)
        return jnp.sum(term(*parts), axis=-1)

    def euclidean(
        self, queries: Array, candidates: Array, scales: Array | None = None
    ) -> Array:
        """`‖q - scales * c‖₂` for each pair; the scales belong to the query."""
        rows = candidates[:, None]
        if scales is None:
            return root(self.sum(lambda q, c: (q - c) ** 2, queries[:, None], rows))
        both = jnp.stack([queries, scales], axis=1)
        return root(self.sum(lambda q, s, c: (q - s * c) ** 2, both, rows))


@dataclasses.dataclass
class ChosenPairs(Pairs):
    """Each query with its own list of candidates."""

    chosen: Int[Array, "batch each"]

    def sum(self, term: Term, queries: Parts, candidates: Parts) -> Array:
        return sum_pairs(term, queries, candidates, self.chosen)


class AllPairs(Pairs):
    """Every query with every candidate."""

    def sum(self, term: Term, queries: Parts, candidates: Parts) -> Array:
        size = len(queries) * len(candidates) * queries.shape[-1]
        if jax.default_backend() == "cpu" or size > _MOST_BROADCAST:
            return sum_pairs(
                term, queries, candidates, jnp.arange(len(candidates))[None]
            )
        # An accelerator fuses this, and compiles it far sooner than the scan.
        rows = (part[:, None] for part in jnp.unstack(queries, axis=1))
        return jnp.sum(term(*rows, *jnp.unstack(candidates, axis=1)), axis=-1)

    def euclidean(
        self, queries: Array, candidates: Array, scales: Array | None = None
    ) -> Array:
        # Expanding the square gives matrix products. Rounding then shows only in
        # distances below a thousandth of the vectors' lengths.
        lengths = jnp.sum(queries**2, axis=-1, keepdims=True)
        if scales is None:
            rest = jnp.sum(candidates**2, axis=-1) - 2 * queries @ candidates.T
        else:
            rest = scales**2 @ candidates.T**2 - 2 * (queries * scales) @ candidates.T
        return root(jax.nn.relu(lengths + rest))


class DistanceScorer(Scorer):
    """`margin - distance`. A subclass writes its distance once, for any `Pairs`."""

    def __init__(self, dim: int, *, margin: float = 9.0, rngs: nnx.Rngs) -> None:
        super().__init__(dim, rngs=rngs)
        self.margin = margin
        # Distances start near the margin, where the logistic loss has a gradient.
        self.init_range = (margin + 2) / (dim // self.dim_multiple)

    def distance(self, pairs: Pairs, queries: Queries, candidates: Array) -> Array:
        raise NotImplementedError

    def init_entities(self, key: Array, count: int) -> Float[Array, "count dim"]:
        return self.init_range * jax.random.uniform(key, (count, self.dim), minval=-1)

    def init_relations(
        self, key: Array, count: int
    ) -> Float[Array, "count relation_dim"]:
        shape = (count, self.relation_dim)
        return self.init_range * jax.random.uniform(key, shape, minval=-1)

    def angles(self, values: Array) -> Array:
        """Radians: the initial range spans one turn."""
        return values * (jnp.pi / self.init_range)

    def compare(
        self, queries: Queries, candidates: Float[Array, "candidates dim"]
    ) -> Float[Array, "batch candidates"]:
        return self.margin - self.distance(AllPairs(), queries, candidates)

    def compare_chosen(
        self,
        queries: Queries,
        entities: Float[Array, "entities dim"],
        chosen: Int[Array, "batch each"],
    ) -> Float[Array, "batch each"]:
        return self.margin - self.distance(ChosenPairs(chosen), queries, entities)

    def compare_paired(
        self, queries: Queries, tails: Vectors
    ) -> Float[Array, " batch"]:
        return self.margin - self.distance(Pairs(), queries, tails)
