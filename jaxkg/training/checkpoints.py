"""Arrays on disk. The only module that knows Orbax."""

import shutil
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint.experimental.v1 as ocp
from jaxtyping import PyTree

from jaxkg.errors import JaxkgError
from jaxkg.progress import say


def save(path: Path, tree: PyTree, notes: dict[str, Any] | None = None) -> None:
    """Writes a tree and JSON `notes` to a new folder, which appears only when whole."""
    arrays = {
        name: np.asarray(jax.random.key_data(leaf) if _is_key(leaf) else leaf)
        for name, leaf in _named(tree).items()
        if leaf.size  # Orbax refuses empty arrays.
    }
    try:
        ocp.save(path.absolute(), arrays, custom_metadata=notes or {})
    except (OSError, ValueError) as error:
        raise JaxkgError(f"Cannot write {path}: {_first_line(error)}") from None


def load(path: Path, like: PyTree) -> PyTree:
    """Reads what `save` wrote onto this machine's device, whichever device saved it."""
    try:
        arrays: Any = ocp.load(path.absolute())
        leaves = [
            _restored(
                arrays[name] if leaf.size else np.zeros(leaf.shape, leaf.dtype), leaf
            )
            for name, leaf in _named(like).items()
        ]
    except Exception as error:  # Orbax and TensorStore raise many types.
        raise JaxkgError(f"{path} is damaged: {_first_line(error)}") from None
    return jax.tree.unflatten(jax.tree.structure(like), leaves)


def load_notes(path: Path) -> Any:
    try:
        return ocp.metadata(path.absolute()).custom_metadata
    except Exception as error:
        raise JaxkgError(f"{path} is damaged: {_first_line(error)}") from None


class Checkpoints:
    """A folder with the last two checkpoints of a training run, named by step."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def _newest_first(self) -> list[Path]:
        paths = [path for path in self._folder.glob("*") if path.name.isdigit()]
        return sorted(paths, key=lambda path: -int(path.name))

    def save(self, step: int, tree: PyTree, notes: dict[str, Any]) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        save(self._folder / str(step), tree, notes)
        for old in self._newest_first()[2:]:
            shutil.rmtree(old)

    def latest(self, like: PyTree) -> tuple[PyTree, Any] | None:
        """The newest checkpoint that can be read, and its notes."""
        for path in self._newest_first():
            try:
                return load(path, like), load_notes(path)
            except JaxkgError as error:
                say(f"{error} Going back to the state before it.")
                shutil.rmtree(path)
        return None


def _named(tree: PyTree) -> dict[str, Any]:
    return {
        jax.tree_util.keystr(path, simple=True, separator="-"): leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def _is_key(leaf: Any) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _restored(array: np.ndarray, like: Any) -> jax.Array:
    restored = jax.device_put(array)
    if _is_key(like):
        restored = jax.random.wrap_key_data(restored)
    if restored.shape != like.shape:
        raise ValueError(f"it holds shape {restored.shape}, not {like.shape}.")
    return restored


def _first_line(error: Exception) -> str:
    return (str(error) or type(error).__name__).splitlines()[0][:200]
