"""Row-sparse updates: a step reads and writes only the entities that it names."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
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


class RowAdamState(NamedTuple):
    step: Int[Array, ""]
    squares: PyTree
    last_steps: PyTree  # When each row was last updated.


def scale_by_row_adam(
    decay: float = 0.999, eps: float = 1e-8
) -> optax.GradientTransformation:
    """Adam for tables of which each step sees only some rows.

    Over a whole table, Adam spreads a gradient over the next ten or so steps, and a
    row's mean square keeps decaying while no batch names it. Plain Adam on rows does
    neither, so rare entities learn far more slowly. This spends each gradient at once,
    and decays the mean square for all the steps that the row has missed.
    """

    def init(params: PyTree) -> RowAdamState:
        last_steps = jax.tree.map(lambda p: jnp.zeros(len(p), jnp.int32), params)
        return RowAdamState(jnp.int32(0), optax.tree.zeros_like(params), last_steps)

    def update(grads: PyTree, state: Any, params: Any = None) -> tuple[PyTree, Any]:
        step = state.step + 1

        def mean_square(grad: Array, old: Array, last: Array) -> Array:
            kept = jnp.exp(math.log(decay) * (step - last))
            return old * kept.reshape(-1, *[1] * (old.ndim - 1)) + (1 - decay) * grad**2

        squares = jax.tree.map(mean_square, grads, state.squares, state.last_steps)
        unbiased = 1 / (1 - decay**step)
        updates = jax.tree.map(
            lambda grad, square: grad / (jnp.sqrt(square * unbiased) + eps),
            grads,
            squares,
        )
        now = jax.tree.map(lambda last: jnp.full_like(last, step), state.last_steps)
        return updates, RowAdamState(step, squares, now)

    return optax.GradientTransformation(init, update)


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
