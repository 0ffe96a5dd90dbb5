"""Row-sparse updates: a step reads and writes only the entities that it names."""

from collections.abc import Callable
from typing import Any

import jax
import optax
from flax import nnx
from jaxtyping import Array, Int, PyTree

from jaxkg import sharding
from jaxkg.nn.tables import has_entity_rows


def sparse_update(
    loss: Callable[[nnx.State], Array],
    optimizer: optax.GradientTransformation,
    params: nnx.State,
    state: PyTree,
    ids: Int[Array, " ids"],
) -> tuple[nnx.State, PyTree, Array]:
    """One step of any Optax optimiser that touches only some rows of the tables.

    Returns the new parameters, the new optimiser state and the loss. Call it within
    `jax.jit`, donating `params` and `state`, so that no table is copied.

    Args:
        loss: Takes the parameters, in which each `EntityTable` has just the rows
            `ids`, in that order.
        optimizer: Its state for a table must have the table's rows, as Adam's and
            Adagrad's do. Other rows keep their weights and their state.
        ids: Distinct entities. Pad them to a fixed length with the entity count.
    """
    rows, row_state = gather_rows((params, state), ids)
    value, grads = jax.value_and_grad(loss)(rows)
    updates, row_state = optimizer.update(grads, row_state, rows)
    changed = optax.apply_updates(rows, updates), row_state
    params, state = scatter_rows((params, state), changed, ids)
    return params, state, value


def gather_rows(tree: PyTree, ids: Array | None) -> PyTree:
    """Keeps the named rows, or all, of every table and of its optimiser state."""
    if ids is None:
        return sharding.joined(tree)

    def rows(node: Any) -> Any:
        if not has_entity_rows(node):
            return node
        return sharding.map_arrays(lambda table: sharding.take_rows(table, ids), node)

    return jax.tree.map(rows, tree, is_leaf=has_entity_rows)


def scatter_rows(whole: PyTree, part: PyTree, ids: Array | None) -> PyTree:
    """Writes those rows back. Padding ids lie past the end, and are dropped."""

    def written(table: Any, rows: Array) -> Any:
        if ids is not None:
            return sharding.put_rows(table, ids, rows)
        return sharding.split(rows) if sharding.is_sharded(table) else rows

    def write(old: Any, new: Any) -> Any:
        return sharding.map_arrays(written, old, new) if has_entity_rows(old) else new

    return jax.tree.map(write, whole, part, is_leaf=has_entity_rows)
