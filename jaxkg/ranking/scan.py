"""The blocked scan over candidates, and the two things folded from it.

Memory is bounded by the block, whatever the number of queries or candidates. On many
devices each scans its own rows, and their counts or best answers are merged.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PyTree

from jaxkg import sharding
from jaxkg.errors import JaxkgError
from jaxkg.graph.ragged import padded
from jaxkg.ranking.excluded import Excluded, rounded_up

FEW_QUERIES = 64  # For so few, compiling a new shape takes far longer than answering.


class Scoring(Protocol):
    """A pytree that makes queries, and scores them against rows of its candidates."""

    @property
    def candidates(self) -> PyTree: ...

    def query(self, *inputs: Any, **named: Any) -> PyTree: ...

    def compare(self, queries: Any, candidates: Any) -> Float[Array, "batch block"]: ...


class _Asked(NamedTuple):
    scoring: Scoring
    queries: PyTree
    excluded: Excluded | None

    def scores(self, candidates: PyTree) -> Float[Array, "batch block"]:
        return self.scoring.compare(self.queries, candidates)


def candidate_count(scoring: Scoring) -> int:
    return len(jax.tree.leaves(scoring.candidates, is_leaf=sharding.is_sharded)[0])


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def batch_rows(queries: int, most: int) -> int:
    return min(most, rounded_up(queries, 1))


def selected(k: int, queries: int) -> int:
    """How many best answers to select, from a ladder so that few `k` are compiled."""
    return rounded_up(k, 32) if queries <= FEW_QUERIES else 2 ** int(k - 1).bit_length()


def query_batches(
    inputs: Sequence[np.ndarray], batch_size: int
) -> Iterator[tuple[int, list[np.ndarray]]]:
    """Cuts arrays into batches of one shape, each with its count of real rows."""
    total = len(inputs[0])
    size = batch_rows(total, batch_size)
    for start in range(0, total, size):
        parts = [padded(values[start : start + size], size, 0) for values in inputs]
        yield min(size, total - start), parts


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
    excluded: Excluded,
    *,
    block: int | None = None,
) -> tuple[Array, Array, Bool[Array, ""]]:
    """The candidates above and level with each answer, and whether all are finite.

    `owners` gives the query that each answer belongs to.
    """
    block = _block_size(scoring, len(inputs[0]), block)
    own = sharding.map_arrays(lambda rows: rows[answers], scoring.candidates)
    asked = _Asked(scoring, scoring.query(*inputs), excluded)
    count = functools.partial(_count_in_shard, block=block)
    (better, tied), finite = _over_candidates(count, asked, own, owners, answers)
    return sharding.pinned((better.sum(0), tied.sum(0), finite.all()))


def _count_in_shard(
    shard: PyTree,
    first_id: Array,
    asked: _Asked,
    own: PyTree,
    owners: Array,
    answers: Array,
    *,
    block: int,
) -> Any:
    # The answers are scored as a block of the same shape as every other, by the same
    # kernel, so that equal vectors tie to the last bit.
    place = jnp.arange(len(answers))
    own_scores = jax.lax.map(
        lambda ids: asked.scores(jax.tree.map(lambda rows: rows[ids], own)),
        jnp.resize(place, (-(-len(answers) // block), block)),
    )
    target = own_scores[place // block, owners, place % block][:, None]

    def fold(counts: Any, scores: Array, ids: Array) -> Any:
        scores = scores[owners]
        # One sum counts both: a block has fewer than 2**15 candidates.
        codes = jnp.where(scores > target, 1 << 15, scores == target)
        packed = jnp.sum(jnp.where(ids != answers[:, None], codes, 0), axis=1)
        return counts[0] + (packed >> 15), counts[1] + (packed & (1 << 15) - 1)

    zeros = jnp.zeros(len(answers), jnp.int32)
    return _scan(shard, first_id, asked, block, fold, (zeros, zeros))


@functools.partial(jax.jit, static_argnames=("k", "block"))
@jax.default_matmul_precision("highest")
def top_k(
    scoring: Scoring,
    inputs: Sequence[Array],
    excluded: Excluded | None,
    *,
    k: int,
    block: int | None = None,
) -> tuple[Float[Array, "batch k"], Int[Array, "batch k"], Bool[Array, ""]]:
    """The best scores in order (-inf past the last eligible), their ids, finiteness."""
    asked, batch = _Asked(scoring, scoring.query(*inputs), excluded), len(inputs[0])
    block = _block_size(scoring, batch, block)

    def merged(scores: Any, ids: Any) -> tuple[Array, Array]:
        best, order = jax.lax.top_k(jnp.hstack(scores), k)
        return best, jnp.take_along_axis(jnp.hstack(ids), order, 1)

    def fold(best: Any, scores: Array, ids: Array) -> Any:
        found, places = largest(scores, min(k, block))
        return merged([best[0], found], [best[1], ids[places]])

    def search(shard: PyTree, first_id: Array, asked: _Asked) -> Any:
        nothing = jnp.full((batch, k), -jnp.inf), jnp.full((batch, k), -1)
        return _scan(shard, first_id, asked, block, fold, nothing)

    (scores, ids), finite = sharding.pinned(_over_candidates(search, asked))
    best = merged(list(scores), list(ids)) if len(ids) > 1 else (scores[0], ids[0])
    return sharding.pinned((*best, finite.all()))


def largest(scores: Float[Array, "batch width"], k: int) -> tuple[Array, Array]:
    """`jax.lax.top_k`, which on a wide row first drops most of it by a cheap pass.

    The k largest scores lie within the k groups that have the largest maxima.
    """
    batch, width = scores.shape
    size = int((width / k) ** 0.5)
    if size < 4:
        return tuple(jax.lax.top_k(scores, k))  # type: ignore[return-value]
    groups = -(-width // size)
    padding = [(0, 0), (0, size * groups - width)]
    grid = jnp.pad(scores, padding, constant_values=-jnp.inf)
    chosen = jax.lax.top_k(grid.reshape(batch, groups, size).max(axis=2), k)[1]
    # In order, so that of equal scores the first still wins.
    places = (size * jnp.sort(chosen)[..., None] + jnp.arange(size)).reshape(batch, -1)
    best, order = jax.lax.top_k(jnp.take_along_axis(grid, places, 1), k)
    return best, jnp.take_along_axis(places, order, 1)


def _over_candidates(work: Callable[..., Any], asked: _Asked, *others: Any) -> Any:
    candidates = sharding.map_arrays(sharding.split, asked.scoring.candidates)
    return sharding.over_shards(work, candidates, asked, *others)


def _block_size(scoring: Scoring, batch: int, wanted: int | None) -> int:
    """Equal blocks whose scores fit a CPU's cache, or keep an accelerator busy."""
    count = candidate_count(scoring)
    count = -(-count // sharding.parts(count))
    scores = 2**19 if on_cpu() else 2**23
    most = min(wanted or max(scores // batch, 256), 2**14)
    even = -(-count // -(-count // most))
    # Product kernels are a tenth faster on whole tiles of 64.
    return min(even if wanted else -(-even // 64) * 64, count)


def _scan(
    shard: PyTree,
    first_id: Array,
    asked: _Asked,
    block: int,
    fold: Callable[[Any, Array, Array], Any],
    initial: Any,
) -> tuple[Any, Bool[Array, ""]]:
    """Folds a shard's scores, in which those that do not compete are -inf."""
    rows, count = len(jax.tree.leaves(shard)[0]), candidate_count(asked.scoring)
    # A shard's padding is zeros, which a cosine, say, cannot score.
    is_padded = count % sharding.parts(count)

    def visit(carry: Any, due: Array) -> tuple[Any, Array]:
        start = jnp.minimum(due, rows - block)  # The last block overlaps.
        candidates = jax.tree.map(
            lambda rows: jax.lax.dynamic_slice_in_dim(rows, start, block), shard
        )
        scores = asked.scores(candidates)
        ids = first_id + start + jnp.arange(block)
        eligible, checked = ids >= first_id + due, scores
        if is_padded:
            eligible, checked = (
                eligible & (ids < count),
                jnp.where(ids < count, scores, 0),
            )
        if asked.excluded is not None:
            eligible &= ~asked.excluded.among(first_id + start, scores.shape)
        folded = fold(carry, jnp.where(eligible, scores, -jnp.inf), ids)
        return folded, jnp.isfinite(jnp.sum(checked))

    result, finite = jax.lax.scan(visit, initial, jnp.arange(0, rows, block))
    return result, jnp.all(finite)
