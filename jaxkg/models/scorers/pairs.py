"""Sums of a term over the coordinates of query-candidate pairs, in bounded memory."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

Term = Callable[..., Array]
Parts = tuple[Float[Array, "rows width"], ...]


def _rows(pairs_width: int) -> int:
    budget = 2**16 if jax.default_backend() == "cpu" else 2**26
    return max(1, budget // pairs_width)


def sum_all(term: Term, queries: Parts, candidates: Parts) -> Array:
    @jax.checkpoint
    def one(query: Parts) -> Array:
        return jnp.sum(term(*query, *candidates), axis=-1)

    return jax.lax.map(one, queries, batch_size=_rows(candidates[0].size))


def sum_chosen(
    term: Term, queries: Parts, table: Parts, chosen: Int[Array, "batch each"]
) -> Array:
    @jax.checkpoint
    def one(row: tuple[Parts, Array]) -> Array:
        query, ids = row
        return jnp.sum(term(*query, *(part[ids] for part in table)), axis=-1)

    rows = _rows(chosen.shape[1] * table[0].shape[1])
    return jax.lax.map(one, (queries, chosen), batch_size=rows)
