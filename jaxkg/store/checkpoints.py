"""Arrays on disk or in a bucket. The only module that knows Orbax."""

import contextlib
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
import orbax.checkpoint.experimental.v1 as ocp
import tensorstore
from jaxtyping import PyTree

from jaxkg import cluster, sharding
from jaxkg.errors import JaxkgError, TemporaryError
from jaxkg.progress import say
from jaxkg.store import locations, migrations
from jaxkg.store.locations import Location, is_remote
from jaxkg.store.locks import require_lease
from jaxkg.store.records import Damaged, parsed

Result = TypeVar("Result")
_CHUNK_BYTES = 2**25  # An array is written in pieces, so it is never copied whole.
_CHECKPOINT = re.compile(r"(best-)?\d+(\.orbax-checkpoint-tmp.*)?")
# TensorStore raises ValueError for everything, and starts its message with a status.
_LOST_DATA = ("DATA_LOSS", "NOT_FOUND", "OUT_OF_RANGE")


def save(path: Location, tree: PyTree, notes: dict[str, Any] | None = None) -> None:
    """Writes a tree and JSON `notes` to a folder that can be read only when whole."""
    _begin_saving(path, tree, notes or {})()


def _begin_saving(path: Location, tree: PyTree, notes: dict) -> Callable[[], None]:
    """Takes a snapshot, writes it in the background, and returns a way to wait."""
    require_lease(path)
    arrays, counts = {}, {}
    for name, leaf in _named(tree).items():
        if sharding.is_sharded(leaf):
            arrays[name], counts[name] = leaf.padded, leaf.count
        elif leaf.size:  # Orbax refuses empty arrays.
            array = jax.random.key_data(leaf) if _is_key(leaf) else leaf
            # With many devices, Orbax refuses a JAX array that only one process has.
            arrays[name] = np.asarray(array) if jax.device_count() > 1 else array
    context = ocp.Context()
    context.array.saving.use_compression = False  # Weights hardly compress.
    context.array.saving.storage_options.chunk_byte_size = _CHUNK_BYTES
    notes = notes | ({"unpadded": counts} if counts else {})
    with _writing(path), context:
        saving = ocp.save_async(
            _absolute(path), arrays, custom_metadata=notes, overwrite=True
        )

    def wait() -> None:
        with _writing(path):
            saving.result()

    return wait


def load(path: Location, like: PyTree, *, partial: bool = False) -> PyTree:
    """Reads what `save` wrote onto this job's devices, whichever devices saved it.

    If `partial`, arrays that `like` lacks are skipped.
    """
    wanted, counts = _named(like), _notes(path).get("unpadded", {})
    with _reading(path):
        about: Any = ocp.metadata(_absolute(path)).metadata
        targets = {}
        for name, stored in about.items():
            if (leaf := wanted.get(migrations.weight_name(name))) is None:
                if not partial:
                    raise Damaged.at(path, f"it holds an unknown array, {name}")
                leaf = jax.ShapeDtypeStruct(tuple(stored.shape), stored.dtype)
                counts.pop(name, None)
            shape = tuple(stored.shape)
            shape = (counts[name], *shape[1:]) if name in counts else shape
            if shape != leaf.shape and not _is_key(leaf):
                raise Damaged.at(path, f"it holds shape {shape}, not {leaf.shape}")
            targets[name] = _target(leaf, shape, stored.dtype)
        arrays: Any = ocp.load(_absolute(path), targets)
    arrays = {migrations.weight_name(name): array for name, array in arrays.items()}
    for name, leaf in wanted.items():
        if name not in arrays and (sharding.is_sharded(leaf) or leaf.size):
            raise Damaged.at(path, f"it has no array {name}")
    leaves = [_restored(arrays, name, leaf) for name, leaf in wanted.items()]
    structure = jax.tree.structure(like, is_leaf=sharding.is_sharded)
    return jax.tree.unflatten(structure, leaves)


def load_notes(path: Location) -> dict[str, Any]:
    return {name: note for name, note in _notes(path).items() if name != "unpadded"}


def _notes(path: Location) -> dict[str, Any]:
    """Read here, because Orbax gives empty notes when it fails to read them."""
    file = path / "_CHECKPOINT_METADATA"
    return parsed(file, locations.read(file), ".json").get("custom_metadata") or {}


def unless_damaged(read: Callable[[], Result]) -> Result | None:
    """What `read` gives, or None in every process if any of them finds damage."""
    result = None
    try:
        result = read()
    except Damaged as error:
        say(f"{error} Going back to the state before it.")
    return None if cluster.anywhere(result is None)[0] else result


class Checkpoints:
    """A fit's last two checkpoints, and the best weights that each of them refers to.

    Orbax's preservation policies cannot tie one checkpoint to another, so this prunes.
    """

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
        names = locations.children(self._folder)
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
            require_lease(self._folder)
            for name in set(locations.children(self._folder)) - kept:
                if _CHECKPOINT.fullmatch(name):
                    for file in locations.files_in(self._folder / name):
                        locations.remove(self._folder / name / file)
                    locations.remove_empty_folders(self._folder / name)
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
    """Reports damage only on positive signs, since a damaged checkpoint is deleted."""
    context = ocp.Context()
    context.array.loading.enable_padding_and_truncation = True
    # A process reads alone, so one that finds damage leaves none waiting for it.
    context.multiprocessing.primary_host = jax.process_index()
    context.multiprocessing.active_processes = {jax.process_index()}
    try:
        with context:
            yield
    except (JaxkgError, MemoryError, jax.errors.JaxRuntimeError):
        raise
    except Exception as error:  # Orbax, TensorStore and gcsfs raise many types.
        _require_no_lost_data(path, error)
        _require_sound_index(path)
        raise _storage_error(path, "read", error) from error


def _require_no_lost_data(path: Location, error: Exception) -> None:
    if isinstance(error, ValueError) and str(error).startswith(_LOST_DATA):
        raise Damaged.at(path, "some of its data is missing or cut short") from error


def _require_sound_index(path: Location) -> None:
    """Orbax hides why it could not read the index, so check a local copy of that."""
    names = [n for n in locations.files_in(path) if "ocdbt.process" not in n]
    # Without folders to rename, a bucket marks a whole checkpoint with a file.
    marker = ["commit_success.txt"] * is_remote(path)
    for name in ("state/_METADATA", "state/manifest.ocdbt", *marker):
        if name not in names:
            raise Damaged.at(path, f"it has no {name}")
    with tempfile.TemporaryDirectory() as scratch:
        for name in names:
            locations.copy(path / name, copy := Path(scratch, name))
            if copy.name in ("_METADATA", "_sharding"):
                parsed(path / name, locations.read(copy), ".json")
        base = {"driver": "file", "path": f"{scratch}/state/"}
        try:
            index = tensorstore.KvStore.open({"driver": "ocdbt", "base": base})
            index.result().list().result()
        except ValueError as error:
            _require_no_lost_data(path, error)


@contextlib.contextmanager
def _writing(path: Location) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        is_storage = is_remote(path) or isinstance(error, OSError | ValueError)
        if not is_storage or cluster.is_loss_of_contact(error):
            raise
        raise _storage_error(path, "write", error) from error


def _storage_error(path: Location, verb: str, error: Exception) -> JaxkgError:
    # TensorStore gives the system's error number only in its message.
    if found := re.search(r"os_error_code='(\d+)'", str(error)):
        error = OSError(int(found[1]), os.strerror(int(found[1])))
    message = locations.storage_error(path, verb, error)
    return message if isinstance(error, OSError) else TemporaryError(str(message))
