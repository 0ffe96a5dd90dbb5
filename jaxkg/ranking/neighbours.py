"""Nearest neighbours by cosine, and the densifier built on them."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from jaxkg import sharding
from jaxkg.nn.products import unit
from jaxkg.progress import bar
from jaxkg.ranking import scan


class _Cosine(NamedTuple):
    candidates: Float[Array, "candidates dim"]

    def query(self, vectors: Float[Array, "batch dim"]) -> Float[Array, "batch dim"]:
        return unit(vectors)

    def compare(self, queries: Array, candidates: Array) -> Array:
        return queries @ candidates.T


@jax.jit
def _units(vectors: Any) -> Any:
    return sharding.pinned(jax.tree.map(unit, vectors))


def nearest(
    vectors: Float[np.ndarray, "queries dim"],
    among: Float[Array | np.ndarray, "candidates dim"],
    k: int,
) -> tuple[Float[np.ndarray, "queries k"], Int[np.ndarray, "queries k"]]:
    """Each vector's k largest cosines, and their rows; -1 where there are too few."""
    scoring = _Cosine(_units(sharding.split(among)))
    cosines = np.empty((len(vectors), k), np.float32)
    rows = np.empty((len(vectors), k), np.int32)
    # Each block costs a selection, so on a CPU wide ones pay.
    batch_size, block = (256, 2**14) if jax.default_backend() == "cpu" else (4096, None)
    done, enough = 0, scan.selected(k, len(vectors))
    with bar("Finding neighbours", len(vectors), "entity") as progress:
        for real, inputs in scan.query_batches([vectors], batch_size):
            found = scan.top_k(scoring, inputs, None, k=enough, block=block)
            best, ids, finite = jax.device_get(found)
            scan.require_finite(finite)
            cosines[done : done + real], rows[done : done + real] = (
                best[:real, :k],
                ids[:real, :k],
            )
            done += real
            progress.update(real)
    return cosines, rows


def similarity_edges(
    vectors: Float[np.ndarray, "entities dim"],
    wanted: Int[np.ndarray, " entities"],
    senders: Int[np.ndarray, " senders"],
    *,
    least_cosine: float | None = None,
) -> Int[np.ndarray, "edges 2"]:
    """(sender, receiver) edges: i receives from its `wanted[i]` nearest other senders.

    There are `wanted.sum()` rows whatever the vectors, so that new edges never change
    a compiled shape. A row without an edge holds -1.
    """
    receivers = np.flatnonzero(wanted)
    if not len(receivers):
        return np.zeros((0, 2), np.int32)
    most = int(wanted.max())
    cosines, rows = nearest(vectors[receivers], vectors[senders], most + 1)
    found = senders[rows]
    usable = (rows >= 0) & (found != receivers[:, None])
    if least_cosine is not None:
        usable &= cosines >= least_cosine
    order = np.argsort(~usable, axis=1, kind="stable")[:, :most]
    edges = np.stack(np.broadcast_arrays(found, receivers[:, None]), axis=-1)
    edges = np.where(usable[..., None], edges, -1)
    edges = np.take_along_axis(edges, order[..., None], axis=1)
    return edges[np.arange(most) < wanted[receivers, None]].astype(np.int32)
