"""Arrays over every visible device. With one device, all of this changes nothing.

Large tables are split by row, batches by their leading axis, and everything else is
copied to each device. The compiler derives the communication.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Int, PyTree

from jaxkg.nn.tables import has_entity_rows

LEAST_ROWS = 2**15  # A shorter table is cheaper to copy than to split.
_AXIS = "devices"
_BY_ROW, _WHOLE = PartitionSpec(_AXIS), PartitionSpec()


@functools.cache
def _mesh() -> Mesh:
    return Mesh(np.array(jax.devices()), (_AXIS,), axis_types=(AxisType.Auto,))


def layout(split_axis: int | None = None) -> NamedSharding:
    axes = () if split_axis is None else (*[None] * split_axis, _AXIS)
    return NamedSharding(_mesh(), PartitionSpec(*axes))


def parts(rows: int) -> int:
    """How many devices share a table of this many rows."""
    return jax.device_count() if rows >= LEAST_ROWS else 1


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Sharded:
    """The first `count` rows of an array that is padded to split evenly by row.

    It stands in for a table: `len` and indexing by rows work without gathering it,
    and `np.asarray` fetches it.
    """

    padded: Array
    count: int = field(metadata={"static": True})

    def __len__(self) -> int:
        return self.count

    @property
    def shape(self) -> tuple[int, ...]:
        return self.count, *self.padded.shape[1:]

    def __getitem__(self, ids: Any) -> Any:
        if ids is ... or (isinstance(ids, slice) and ids == slice(self.count)):
            return self
        ids = jnp.asarray(ids)
        return take_rows(self, jnp.where(ids < 0, ids + self.count, ids))

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        rows = self.padded
        if isinstance(rows, jax.Array) and not rows.is_fully_addressable:
            rows = jax.jit(lambda rows: rows, out_shardings=layout())(rows)
        return np.array(np.asarray(rows)[: self.count], dtype, copy=copy)


def is_sharded(node: object) -> bool:
    return isinstance(node, Sharded)


def map_arrays(function: Callable[..., Any], *trees: PyTree) -> PyTree:
    """`jax.tree.map`, with a `Sharded` as one array."""
    return jax.tree.map(function, *trees, is_leaf=is_sharded)


def split(table: Any) -> Any:
    """The table as a `Sharded`, if it is long enough."""
    if is_sharded(table) or (devices := parts(len(table))) == 1:
        return table
    padding = [(0, -len(table) % devices)] + [(0, 0)] * (table.ndim - 1)
    if isinstance(table, np.ndarray):
        return Sharded(_from_host(np.pad(table, padding), 0), len(table))
    return Sharded(_constrained(jnp.pad(table, padding), 0), len(table))


def built(make: Callable[[Array, Array], Array], key: Array, count: int) -> Any:
    """Within a compiled function: a table, a block of `make(key, ids)` at a time."""
    rows = -(-count // parts(count))
    block = min(rows, 2**12)
    like = jax.eval_shape(make, key, jnp.arange(block))

    def fill(key: Array, first: Any) -> Array:
        def write(index: Array, table: Array) -> Array:
            start = jnp.minimum(index * block, rows - block)
            made = make(key, first + start + jnp.arange(block))
            return jax.lax.dynamic_update_slice_in_dim(table, made, start, 0)

        empty = jnp.zeros((rows, *like.shape[1:]), like.dtype)
        return jax.lax.fori_loop(0, -(-rows // block), write, empty)

    if parts(count) == 1:
        return fill(key, 0)
    on_shard = _each_device(
        lambda key: fill(key, jax.lax.axis_index(_AXIS) * rows), _WHOLE
    )
    return Sharded(on_shard(key), count)


def joined(tree: PyTree) -> PyTree:
    """Within a compiled function: plain arrays, which the compiler may gather."""
    return map_arrays(lambda x: x.padded[: x.count] if is_sharded(x) else x, tree)


def pinned(tree: PyTree) -> PyTree:
    """Within a compiled function: each `Sharded` by row, and the rest copied."""
    if jax.device_count() == 1:
        return tree

    def pin(node: Any) -> Any:
        axis = 0 if is_sharded(node) else None
        return jax.tree.map(lambda array: _constrained(array, axis), node)

    return map_arrays(pin, tree)


def placed(tree: PyTree) -> PyTree:
    """A model or its state on every device, with its long tables split."""
    arrays = jax.tree.leaves(tree)
    return (
        tree
        if jax.device_count() == 1 or all(map(_is_placed, arrays))
        else _place(tree)
    )


def _is_placed(array: Any) -> bool:
    is_concrete = isinstance(array, jax.Array) and not isinstance(
        array, jax.core.Tracer
    )
    return is_concrete and len(array.sharding.device_set) == jax.device_count()


@jax.jit
def _place(tree: PyTree) -> PyTree:
    def place(node: Any) -> Any:
        return map_arrays(split, node) if has_entity_rows(node) else node

    return pinned(jax.tree.map(place, tree, is_leaf=has_entity_rows))


def fed(tree: PyTree, split_axis: int | None = None) -> PyTree:
    """NumPy arrays that every process has; each sends its own devices their share.

    An array whose axis does not divide evenly is sent whole.
    """
    if (devices := jax.device_count()) == 1:
        return jax.device_put(tree)

    def send(array: np.ndarray) -> Array:
        sizes = () if split_axis is None else np.shape(array)[split_axis:]
        divides = sizes and sizes[0] and sizes[0] % devices == 0
        return _from_host(np.asarray(array), split_axis if divides else None)

    return jax.tree.map(send, tree)


def shared_out(batch: PyTree) -> PyTree:
    """Within a compiled function: splits each array's leading axis, evenly or not."""

    def share(array: Array) -> Array:
        is_long = array.ndim and len(array) >= jax.device_count() > 1
        return _constrained(array, 0) if is_long else array

    return jax.tree.map(share, batch)


def over_shards(work: Callable[..., PyTree], tables: PyTree, *others: Any) -> PyTree:
    """Stacks each device's `work(its rows, its first row's id, *others)`.

    `tables` are of one length; if they are not split, there is one such call. `work`
    must close over no array.
    """
    if not any(map(is_sharded, jax.tree.leaves(tables, is_leaf=is_sharded))):
        return jax.tree.map(lambda x: x[None], work(tables, 0, *others))

    def on_shard(rows: PyTree, others: Any) -> PyTree:
        first = jax.lax.axis_index(_AXIS) * len(jax.tree.leaves(rows)[0])
        return jax.tree.map(lambda x: x[None], work(rows, first, *others))

    layouts = map_arrays(lambda x: _BY_ROW if is_sharded(x) else _WHOLE, others)
    padded = map_arrays(lambda table: table.padded, tables)
    return _each_device(on_shard, _BY_ROW, layouts)(padded, others)


def take_rows(table: Any, ids: Int[Array, "..."]) -> Array:
    """The rows with these ids; zeros for an id past the end."""
    if is_sharded(table):
        return _take_sharded(table, ids)
    return table.at[ids].get(mode="fill", fill_value=0, wrap_negative_indices=False)


@jax.jit
def _take_sharded(table: Sharded, ids: Array) -> Array:
    ids = jnp.where(ids < table.count, ids, -1)  # The padding need not be zeros.
    found = over_shards(
        lambda rows, first, ids: take_rows(rows, ids - first), table, ids
    )
    return pinned(jnp.sum(found, axis=0, dtype=found.dtype))


def put_rows(table: Any, ids: Int[Array, " ids"], rows: Array) -> Any:
    """Writes rows at distinct ids, but for those past the end."""
    if not is_sharded(table):
        return table.at[ids].set(rows, mode="drop", wrap_negative_indices=False)

    def put(own: Array, ids: Array, rows: Array) -> Array:
        return put_rows(own, ids - jax.lax.axis_index(_AXIS) * len(own), rows)

    ids = jnp.where(ids < table.count, ids, -1)
    on_shard = _each_device(put, _BY_ROW, _WHOLE, _WHOLE)
    return Sharded(on_shard(table.padded, ids, rows), table.count)


def _each_device(function: Callable[..., Any], *inputs: Any) -> Any:
    """Runs it on each device's part of the inputs, and joins the results by row."""
    return jax.shard_map(
        function, mesh=_mesh(), in_specs=inputs, out_specs=_BY_ROW, check_vma=False
    )


def _constrained(array: Array, split_axis: int | None) -> Array:
    return jax.lax.with_sharding_constraint(array, layout(split_axis))


def _from_host(array: np.ndarray, split_axis: int | None) -> Array:
    return jax.make_array_from_callback(
        array.shape, layout(split_axis), lambda index: array[index]
    )
