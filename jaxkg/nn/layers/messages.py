"""Message passing in bounded memory: edges × dim arrays exist a chunk at a time."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Float, Int

# Numbers in a chunk's largest array: a CPU's cache, or enough to keep a GPU busy.
CPU_CHUNK = 2**18
ACCELERATOR_CHUNK = 2**28

Lookup = tuple[Array, Int[Array, " indices"]]


def sum_messages(
    graph: jraph.GraphsTuple,
    message: Callable[..., Array],
    *lookups: Lookup,
    weights: Float[Array, "edges ..."],
    segments: Int[Array, " edges"] | None = None,
    segment_count: int | None = None,
) -> Float[Array, "segments ..."]:
    """Sums weighted messages by receiver, a checkpointed chunk of tiles at a time.

    Args:
        graph: From `as_graph`.
        message: Maps the looked-up rows to messages of shape (tiles, width, ...).
        lookups: Pairs of a table and its indices. One index an edge gives rows of
            shape (tiles, width, ...), and one a tile (tiles, 1, ...).
        weights: Scales each message, and lacks only its last axis.
        segments: Where to sum, if not by receiver.
        segment_count: The number of those segments.
    """
    tiles = len(graph.edges.types)
    if segments is None:
        segments, segment_count = graph.receivers, len(graph.edges.outputs)
    tables = [table for table, _ in lookups]
    tiled = jax.tree.map(
        lambda array: array.reshape(tiles, -1, *array.shape[1:]),
        ([indices for _, indices in lookups], weights, segments),
    )

    def messages(indices: list[Array], weights: Array) -> Array:
        rows = [
            table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
            for table, index in zip(tables, indices, strict=True)
        ]
        sent = weights[..., None] * message(*rows)
        return sent.reshape(-1, *sent.shape[2:]).astype(jnp.float32)

    everything = jax.eval_shape(messages, *tiled[:2])
    largest = max(
        everything.size, *(len(i) * math.prod(t.shape[1:]) for t, i in lookups)
    )
    budget = CPU_CHUNK if jax.default_backend() == "cpu" else ACCELERATOR_CHUNK
    chunks = min(tiles, -(-largest // budget))
    if chunks == 1:
        sent = jax.checkpoint(messages)(*tiled[:2])
        return jraph.segment_sum(sent, segments, segment_count)

    def add_chunk(sums: Array, chunk: tuple) -> tuple[Array, None]:
        indices, weights, segments = chunk
        sent = jax.checkpoint(messages, prevent_cse=False)(indices, weights)
        # A segment sum into the running total, so that no chunk writes every row.
        return sums.at[segments.ravel()].add(sent, wrap_negative_indices=False), None

    sums = jnp.zeros((segment_count, *everything.shape[1:]), jnp.float32)
    each = -(-tiles // chunks)
    return jax.lax.scan(
        add_chunk, sums, jax.tree.map(lambda a: _split(a, each), tiled)
    )[0]


def _split(tiled: Array, each: int) -> Array:
    """Chunks of `each` tiles; the last is filled with edges of weight zero."""
    padding = [(0, -len(tiled) % each)] + [(0, 0)] * (tiled.ndim - 1)
    return jnp.pad(tiled, padding).reshape(-1, each, *tiled.shape[1:])


def sum_neighbours(
    graph: jraph.GraphsTuple, weights: Float[Array, " edges"]
) -> Float[Array, "outputs dim"]:
    """For each receiver, the weighted sum of its senders' vectors."""
    return sum_messages(
        graph, lambda sent: sent, (graph.nodes, graph.senders), weights=weights
    )


def attend(
    graph: jraph.GraphsTuple, logits: Float[Array, "edges heads"]
) -> Float[Array, "edges heads"]:
    """A softmax over each receiver's edges, in which padding gets zero."""
    count, present = len(graph.edges.outputs), graph.edges.weights[:, None] > 0
    logits = jnp.where(present, logits, jnp.finfo(logits.dtype).min)
    peaks = jraph.segment_max(jax.lax.stop_gradient(logits), graph.receivers, count)
    odds = jnp.where(present, jnp.exp(logits - peaks[graph.receivers]), 0)
    totals = jraph.segment_sum(odds, graph.receivers, count)
    return odds / jnp.where(totals > 0, totals, 1)[graph.receivers]
