"""The blocked scan over candidates, and the two things folded from it.

Memory is bounded by the block, whatever the number of queries or candidates.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PyTree

from jaxkg.errors import JaxkgError
from jaxkg.pipeline.ragged import padded

Mask = Bool[Array, "batch candidates"]
_MOST_MASKED = 2**27  # Bytes of a batch's exclusion mask.


class Scoring(Protocol):
    """A pytree that makes queries, and scores them against rows of its candidates."""

    @property
    def candidates(self) -> PyTree: ...

    def query(self, *inputs: Any, **named: Any) -> PyTree: ...

    def compare(self, queries: Any, candidates: Any) -> Float[Array, "batch block"]: ...


def candidate_count(scoring: Scoring) -> int:
    return len(jax.tree.leaves(scoring.candidates)[0])


def batch_rows(queries: int, candidates: int, most: int) -> int:
    return min(most, max(1, _MOST_MASKED // candidates), _rounded_up(queries, 1))


def query_batches(
    inputs: Sequence[np.ndarray], candidates: int, batch_size: int
) -> Iterator[tuple[int, list[np.ndarray]]]:
    """Cuts arrays into batches of one shape, each with its count of real rows."""
    total = len(inputs[0])
    size = batch_rows(total, candidates, batch_size)
    for start in range(0, total, size):
        parts = [padded(values[start : start + size], size, 0) for values in inputs]
        yield min(size, total - start), parts


def exclusion_mask(
    rows: Int[np.ndarray, " pairs"],
    columns: Int[np.ndarray, " pairs"],
    shape: tuple[int, int],
) -> Mask:
    """True at the given places. Only the places travel to the device."""
    length = _rounded_up(len(rows), 1024)
    return _mask(padded(rows, length, shape[0]), padded(columns, length, 0), shape)


@functools.partial(jax.jit, static_argnums=2)
def _mask(rows: Array, columns: Array, shape: tuple[int, int]) -> Mask:
    return jnp.zeros(shape, bool).at[rows, columns].set(True, mode="drop")


def _rounded_up(count: int, least: int) -> int:
    """A size from a short ladder, so that few shapes are ever compiled."""
    return least if count <= least else _rounded_up(count, 4 * least)


def require_finite(finite: Any) -> None:
    if not np.all(finite):
        raise JaxkgError(
            "The model gives non-finite scores, so nothing can be ranked. If training "
            "diverged, lower train.learning_rate."
        )


@functools.partial(jax.jit, static_argnames="block")
@jax.default_matmul_precision("highest")
def count_rivals(
    scoring: Scoring,
    inputs: Sequence[Array],
    owners: Int[Array, " answers"],
    answers: Int[Array, " answers"],
    excluded: Mask,
    *,
    block: int | None = None,
) -> tuple[Array, Array, Bool[Array, ""]]:
    """The candidates above and level with each answer, and whether all are finite.

    `owners` gives the query that each answer belongs to.
    """
    queries = scoring.query(*inputs)
    block = _block_size(scoring, len(excluded), block)
    # The answers are scored as a block of the same shape as every other, by the same
    # kernel, so that equal vectors tie to the last bit.
    blocks = -(-len(answers) // block)
    own = jnp.resize(answers, (blocks, block))
    own_scores = jax.lax.map(
        lambda ids: scoring.compare(
            queries, jax.tree.map(lambda rows: rows[ids], scoring.candidates)
        ),
        own,
    )
    place = jnp.arange(len(answers))
    target = own_scores[place // block, owners, place % block][:, None]

    def fold(counts: Any, scores: Array, ids: Array, eligible: Array) -> Any:
        scores = jnp.where(eligible, scores, -jnp.inf)[owners]
        # One sum counts both: a block has fewer than 2**15 candidates.
        codes = jnp.where(scores > target, 1 << 15, scores == target)
        packed = jnp.sum(jnp.where(ids != answers[:, None], codes, 0), axis=1)
        return counts[0] + (packed >> 15), counts[1] + (packed & (1 << 15) - 1)

    zeros = jnp.zeros(len(answers), jnp.int32)
    counts, finite = _scan(scoring, queries, excluded, block, fold, (zeros, zeros))
    return counts[0], counts[1], finite


@functools.partial(jax.jit, static_argnames=("k", "block"))
@jax.default_matmul_precision("highest")
def top_k(
    scoring: Scoring,
    inputs: Sequence[Array],
    excluded: Mask | None,
    *,
    k: int,
    block: int | None = None,
) -> tuple[Float[Array, "batch k"], Int[Array, "batch k"], Bool[Array, ""]]:
    """The best scores in order (-inf past the last eligible), their ids, finiteness."""
    queries, batch = scoring.query(*inputs), len(inputs[0])
    block = _block_size(scoring, batch, block)

    def fold(best: Any, scores: Array, ids: Array, eligible: Array) -> Any:
        found, places = jax.lax.top_k(
            jnp.where(eligible, scores, -jnp.inf), min(k, block)
        )
        merged, order = jax.lax.top_k(jnp.hstack([best[0], found]), k)
        return merged, jnp.take_along_axis(jnp.hstack([best[1], ids[places]]), order, 1)

    nothing = jnp.full((batch, k), -jnp.inf), jnp.full((batch, k), -1)
    best, finite = _scan(scoring, queries, excluded, block, fold, nothing)
    return best[0], best[1], finite


def _block_size(scoring: Scoring, batch: int, wanted: int | None) -> int:
    """Equal blocks whose scores fit a CPU's cache, or keep an accelerator busy."""
    count = candidate_count(scoring)
    scores = 2**19 if jax.default_backend() == "cpu" else 2**23
    most = min(wanted or max(scores // batch, 256), 2**14)
    even = -(-count // -(-count // most))
    # Product kernels are a tenth faster on whole tiles of 64.
    return min(even if wanted else -(-even // 64) * 64, count)


def _scan(
    scoring: Scoring,
    queries: PyTree,
    excluded: Mask | None,
    block: int,
    fold: Callable[[Any, Array, Array, Array], Any],
    first: Any,
) -> tuple[Any, Bool[Array, ""]]:
    count = candidate_count(scoring)

    def visit(carry: Any, due: Array) -> tuple[Any, Array]:
        start = jnp.minimum(due, count - block)  # The last block overlaps; no padding.
        candidates = jax.tree.map(
            lambda rows: jax.lax.dynamic_slice_in_dim(rows, start, block),
            scoring.candidates,
        )
        scores = scoring.compare(queries, candidates)
        ids = start + jnp.arange(block)
        eligible = ids >= due
        if excluded is not None:
            eligible &= ~jax.lax.dynamic_slice_in_dim(excluded, start, block, axis=1)
        return fold(carry, scores, ids, eligible), jnp.isfinite(jnp.sum(scores))

    result, finite = jax.lax.scan(visit, first, jnp.arange(0, count, block))
    return result, jnp.all(finite)
