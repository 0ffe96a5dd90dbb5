"""Sums over the coordinates of query-candidate pairs, in bounded memory.

Both passes scan a few candidates or coordinates at a time, and the backward pass
recomputes each term, so nothing holds a queries × candidates × width array.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

Term = Callable[..., Array]
Parts = Float[Array, "rows parts width"]

# Elements in one step of the scan: a CPU wants them in cache, others want few steps.
CPU_STEP = 2**19
ACCELERATOR_STEP = 2**26
# A CPU adds a step's columns one by one: XLA's own sum over a short leading axis is
# up to twenty times slower.
UNROLLED_COLUMNS = 8


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def sum_pairs(
    term: Term, queries: Parts, table: Parts, chosen: Int[Array, "#batch each"]
) -> Float[Array, "batch each"]:
    """Sums `term(*query's parts, *candidate's parts)` over the width, for each pair.

    `term` is elementwise and closes over no array. `chosen` holds rows of `table`:
    one list for each query, or a single list for all of them.
    """
    if len(chosen) == 1:
        return _sum_shared(term, queries, table.at[chosen[0]].get(mode="clip"))
    rows, query_parts = _flat(table), jnp.unstack(queries, axis=1)

    def step(ids: Array) -> Array:
        parts = [jnp.take(rows, i, axis=0, mode="clip") for i in _part_ids(table, ids)]
        return jnp.sum(term(*query_parts, *parts), axis=-1)

    sums = jax.lax.map(step, _in_steps(chosen, block_width(queries, chosen)))
    return sums.reshape(-1, len(queries))[: chosen.shape[1]].T


def _sum_shared(term: Term, queries: Parts, candidates: Parts) -> Array:
    """Adds whole coordinates to all pairs, which is far quicker than summing each."""

    def add(sums: Array, coordinates: tuple[Array, Array]) -> tuple[Array, None]:
        for query_parts, parts in zip(*coordinates, strict=True):
            sums += term(*query_parts[..., None], *parts)
        return sums, None

    both, odd = (queries.T, candidates.T), queries.shape[-1] % UNROLLED_COLUMNS
    sums = jnp.zeros((len(queries), len(candidates)), queries.dtype)
    sums, _ = add(sums, (both[0][:odd], both[1][:odd]))
    steps = tuple(x[odd:].reshape(-1, UNROLLED_COLUMNS, *x.shape[1:]) for x in both)
    return jax.lax.scan(add, sums, steps)[0]  # type: ignore[arg-type]


def _forward(term: Term, *arguments: Array) -> tuple[Array, tuple[Array, ...]]:
    return sum_pairs(term, *arguments), arguments


def _backward(
    term: Term, arguments: tuple[Array, ...], weights: Array
) -> tuple[Array, Array, None]:
    queries, table, chosen = arguments
    rows, query_parts = _flat(table), jnp.unstack(queries, axis=1)
    on_cpu = jax.default_backend() == "cpu"
    columns = block_width(queries, chosen)
    columns = min(columns, UNROLLED_COLUMNS) if on_cpu else columns

    def step(totals: tuple, chunk: tuple[Array, Array]) -> tuple[tuple, None]:
        (query_totals, row_totals), (ids, weights) = totals, chunk
        part_ids = _part_ids(table, ids)
        parts = [jnp.take(rows, i, axis=0, mode="clip") for i in part_ids]
        shape = (*weights.shape, queries.shape[-1])
        tiled = [jnp.broadcast_to(part, shape) for part in query_parts]
        _, pull_back = jax.vjp(lambda q, c: term(*q, *c), tiled, parts)
        by_query, by_row = pull_back(jnp.broadcast_to(weights[..., None], shape))
        query_totals = [
            sum(jnp.unstack(gradient), total) if on_cpu else total + gradient.sum(0)
            for total, gradient in zip(query_totals, by_query, strict=True)
        ]
        for i, gradient in zip(part_ids, by_row, strict=True):
            row_totals = row_totals.at[i].add(gradient, mode="clip")
        return (query_totals, row_totals), None

    zeros = jax.tree.map(jnp.zeros_like, (list(query_parts), rows))
    chunks = _in_steps(chosen, columns), _in_steps(weights, columns)
    (by_query, by_row), _ = jax.lax.scan(step, zeros, chunks)
    return jnp.stack(by_query, axis=1), by_row.reshape(table.shape), None


sum_pairs.defvjp(_forward, _backward)


def block_width(queries: Parts, chosen: Array) -> int:
    step = CPU_STEP if jax.default_backend() == "cpu" else ACCELERATOR_STEP
    if len(chosen) > 1:
        step //= 4  # Each pair's candidate, and its gradient, take room too.
    return max(1, step // (len(queries) * queries.shape[-1]))


def _in_steps(array: Array, most: int) -> Array:
    """Cuts the columns into even steps, padded with zeros: (steps, columns, rows)."""
    rows, count = array.shape
    steps = max(1, -(-count // most))
    columns = max(1, -(-count // steps))
    padded = jnp.pad(array.T, [(0, steps * columns - count), (0, 0)])
    return padded.reshape(steps, columns, rows)


def _flat(table: Parts) -> Float[Array, "rows_by_parts width"]:
    # Gathering each part by itself saves copying it out of a gathered row.
    return table.reshape(-1, table.shape[-1])


def _part_ids(table: Parts, ids: Array) -> list[Array]:
    return [ids * table.shape[1] + part for part in range(table.shape[1])]
