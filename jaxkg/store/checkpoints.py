"""Arrays on disk or in a bucket. The only module that knows Orbax."""

import contextlib
import errno
import os
import re
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import jax
import numpy as np
import orbax.checkpoint.experimental.v1 as ocp
from jaxtyping import PyTree

from jaxkg import cluster, sharding
from jaxkg.errors import JaxkgError
from jaxkg.locations import Location, children, is_remote, remove
from jaxkg.progress import say

Result = TypeVar("Result")
_CHUNK_BYTES = 2**25  # An array is written in pieces, so it is never copied whole.
_PASSING = ("UNAVAILABLE", "RESOURCE_EXHAUSTED", "PERMISSION_DENIED", "UNAUTHENTICATED")


class Damaged(JaxkgError):
    """What is stored cannot be read, now or later."""


def save(path: Location, tree: PyTree, notes: dict[str, Any] | None = None) -> None:
    """Writes a tree and JSON `notes` to a folder that can be read only when whole."""
    _begin_saving(path, tree, notes or {})()


def _begin_saving(path: Location, tree: PyTree, notes: dict) -> Callable[[], None]:
    """Takes a snapshot, writes it in the background, and returns a way to wait."""
    arrays, counts = {}, {}
    for name, leaf in _named(tree).items():
        if sharding.is_sharded(leaf):
            arrays[name], counts[name] = leaf.padded, leaf.count
        elif leaf.size:  # Orbax refuses empty arrays.
            array = jax.random.key_data(leaf) if _is_key(leaf) else leaf
            # It would copy a NumPy array, but takes no JAX array of one process alone.
            arrays[name] = np.asarray(array) if jax.device_count() > 1 else array
    context = ocp.Context()
    context.array.saving.use_compression = False  # Weights hardly compress.
    context.array.saving.storage_options.chunk_byte_size = _CHUNK_BYTES
    notes = notes | ({"unpadded": counts} if counts else {})
    with _naming_failure(path), context:
        saving = ocp.save_async(
            _absolute(path), arrays, custom_metadata=notes, overwrite=True
        )

    def wait() -> None:
        with _naming_failure(path):
            saving.result()

    return wait


def load(path: Location, like: PyTree) -> PyTree:
    """Reads what `save` wrote onto this job's devices, whichever devices saved it."""
    wanted = _named(like)
    with _reading(path):
        about: Any = ocp.metadata(_absolute(path))
        counts, targets = (about.custom_metadata or {}).get("unpadded", {}), {}
        for name, stored in about.metadata.items():
            leaf, shape = wanted[name], tuple(stored.shape)
            shape = (counts[name], *shape[1:]) if name in counts else shape
            if shape != leaf.shape and not _is_key(leaf):
                raise ValueError(f"it holds shape {shape}, not {leaf.shape}.")
            targets[name] = _target(leaf, shape, stored.dtype)
        arrays: Any = ocp.load(_absolute(path), targets)
        leaves = [_restored(arrays, name, leaf) for name, leaf in wanted.items()]
    structure = jax.tree.structure(like, is_leaf=sharding.is_sharded)
    return jax.tree.unflatten(structure, leaves)


def load_notes(path: Location) -> dict[str, Any]:
    with _reading(path):
        notes: Any = ocp.metadata(_absolute(path)).custom_metadata
        return {name: value for name, value in notes.items() if name != "unpadded"}


def unless_damaged(read: Callable[[], Result]) -> Result | None:
    """What `read` gives, or None in every process if any of them finds damage."""
    result = None
    try:
        result = read()
    except Damaged as error:
        say(f"{error} Going back to the state before it.")
    return None if cluster.anywhere(result is None)[0] else result


class Checkpoints:
    """A folder with a fit's last two checkpoints and their best weights, by step."""

    def __init__(self, folder: Location) -> None:
        self._folder = folder
        self._kept: list[tuple[int, int | None]] = []  # Steps, and their best steps.
        self._saving: tuple[Callable[[], None], int, int | None] | None = None
        self.best_step: int | None = None  # Of the newest best weights here.

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        self.wait()

    def steps(self) -> list[int]:
        """Those with a checkpoint, newest first."""
        names = (path.name for path in children(self._folder))
        return cluster.from_first(sorted(map(int, filter(str.isdigit, names)))[::-1])

    def save(self, step: int, tree: PyTree, notes: dict[str, Any]) -> None:
        """Takes a snapshot, and writes it in the background."""
        self.wait()
        notes = notes | {"best_step": self.best_step}
        wait = _begin_saving(self._folder / str(step), tree, notes)
        self._saving = wait, step, self.best_step

    def wait(self) -> None:
        """Returns once the last checkpoint is whole."""
        if self._saving:
            (wait, step, best_step), self._saving = self._saving, None
            wait()
            self._kept = [*self._kept[-1:], (step, best_step)]
            self._prune()

    def save_best(self, step: int, tree: PyTree) -> None:
        self.wait()
        save(self._folder / f"best-{step}", tree)
        self.best_step = step
        self._prune()

    def best(self, like: PyTree) -> PyTree:
        return load(self._folder / f"best-{self.best_step}", like)

    def latest(self, like: PyTree, best_like: PyTree) -> tuple[PyTree, Any] | None:
        """The newest checkpoint that can be read, with its best weights; its notes."""

        def read() -> tuple[PyTree, Any]:
            notes = load_notes(self._folder / str(step))
            self.best_step = notes.pop("best_step", None)
            if self.best_step:
                self.best(best_like)
            return load(self._folder / str(step), like), notes

        for step in self.steps():
            if found := unless_damaged(read):
                self._kept = [(step, self.best_step)]
                return found
        self.best_step = None
        return None

    def _prune(self) -> None:
        """Also removes what a killed job left half written."""
        kept = {f"best-{self.best_step}"}
        kept |= {n for step, best in self._kept for n in (str(step), f"best-{best}")}
        if cluster.is_first():
            for path in children(self._folder):
                if path.name not in kept:
                    remove(path)
        cluster.meet()


def _named(tree: PyTree) -> dict[str, Any]:
    return {
        jax.tree_util.keystr(path, simple=True, separator="-"): leaf
        for path, leaf in jax.tree.leaves_with_path(tree, is_leaf=sharding.is_sharded)
    }


def _absolute(path: Location) -> Location:
    return path if is_remote(path) else path.absolute()


def _is_key(leaf: Any) -> bool:
    is_array = not sharding.is_sharded(leaf)
    return is_array and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _target(like: Any, shape: tuple[int, ...], dtype: Any) -> Any:
    """Each device reads its own rows of a split table. The rest come through NumPy."""
    if not sharding.is_sharded(like):
        return np.broadcast_to(np.zeros((), dtype), shape)
    return jax.ShapeDtypeStruct(like.padded.shape, dtype, sharding=sharding.layout(0))


def _restored(arrays: dict[str, Any], name: str, like: Any) -> Any:
    if sharding.is_sharded(like):
        return sharding.Sharded(arrays[name], like.count)
    # Each array's host copy is freed before the next one is moved.
    array = arrays.pop(name) if like.size else np.zeros(like.shape, like.dtype)
    if like.ndim and not _is_key(like):
        array = array[: like.shape[0]]  # Less any padding.
    moved = jax.block_until_ready(sharding.fed(array))
    return jax.random.wrap_key_data(moved) if _is_key(like) else moved


@contextlib.contextmanager
def _reading(path: Location) -> Iterator[None]:
    context = ocp.Context()
    context.array.loading.enable_padding_and_truncation = True
    # A process reads alone, so one that finds damage leaves none waiting for it.
    context.multiprocessing.primary_host = jax.process_index()
    context.multiprocessing.active_processes = {jax.process_index()}
    try:
        with context:
            yield
    except (MemoryError, jax.errors.JaxRuntimeError):
        raise
    except Exception as error:  # Orbax and TensorStore raise many types.
        # A checkpoint is not given up for a fault that may pass.
        if _may_pass(error):
            raise JaxkgError(f"Cannot read {path}: {_cause(error)}") from None
        raise Damaged(f"{path} is damaged: {_cause(error)}") from None


def _may_pass(error: Exception) -> bool:
    number = _os_error(error) or getattr(error, "errno", None)
    is_missing = number in (None, errno.ENOENT, errno.ENOTDIR, errno.EISDIR)
    refused = isinstance(error, PermissionError | ConnectionError | TimeoutError)
    return refused or not is_missing or any(s in str(error) for s in _PASSING)


@contextlib.contextmanager
def _naming_failure(path: Location) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        if cluster.is_loss_of_contact(error):
            raise
        raise JaxkgError(f"Cannot write {path}: {_cause(error)}") from None


def _os_error(error: Exception) -> int | None:
    # TensorStore names the system's error last, after a long path.
    found = re.search(r"os_error_code='(\d+)'", str(error))
    return int(found[1]) if found else None


def _cause(error: Exception) -> str:
    if number := _os_error(error):
        return f"{os.strerror(number)}."
    return (str(error) or type(error).__name__).splitlines()[0][:200]
