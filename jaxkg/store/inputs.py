"""The user's input files: fetching them, and recording them so none is written over.

Every reader passes its path through `fetched`, which adds it to the inputs of the call
in progress. A result keeps the inputs of the call that made it, until it is saved.
"""

import contextlib
import functools
import hashlib
import inspect
import os
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar, cast

from jaxkg.cache import cache_folder
from jaxkg.errors import JaxkgError
from jaxkg.store import locations
from jaxkg.store.locations import Location, is_remote, located
from jaxkg.store.writing import replacing

Function = TypeVar("Function", bound=Callable[..., Any])
_inputs: ContextVar[set[str] | None] = ContextVar("inputs", default=None)


def fetched(source: Any) -> Any:
    """Records a file as an input. Returns `source`, or a local copy if in a bucket."""
    if not isinstance(source, str | os.PathLike):
        return source
    source = _downloaded(located(source)) if is_remote(source) else source
    path, copies = Path(source).expanduser(), cache_folder() / "fetched"
    if (inputs := _inputs.get()) is not None and os.path.isfile(path):  # noqa: PTH113
        if path.is_relative_to(copies):
            inputs.add("gs://" + "/".join(path.relative_to(copies).parts[1:]))
        else:
            inputs.add(real_path(path))
    return source


def _downloaded(path: Location) -> Path:
    """A cached copy of a file, or of the files directly in a folder."""
    if not locations.exists(path):
        raise JaxkgError(f"{path} does not exist.")
    with locations.naming_failure(path, "read"):
        listed = locations.bucket_filesystem().ls(str(path), detail=True)
    name = str(path).removeprefix("gs://")
    files = sorted(
        (file["name"], file["size"], str(file.get("mtime")))
        for file in listed
        if file["type"] == "file" and file["name"][-1] != "/"
    )
    version = hashlib.sha256(repr(files).encode()).hexdigest()[:16]
    root = cache_folder() / "fetched" / version
    for file, *_ in files:
        if not (root / file).exists():
            with replacing(root / file) as draft:
                locations.copy(located(f"gs://{file}"), draft)
    if not files:
        raise JaxkgError(f"{path} holds no files. Name a file, or a folder in it.")
    return root / name


def real_path(path: Location) -> str:
    return str(path) if is_remote(path) else os.path.realpath(path)


def current_inputs() -> list[str]:
    return sorted(_inputs.get() or ())


def is_input(path: Location) -> bool:
    """Whether the call in progress reads this file, under any of its names."""
    for known in current_inputs():
        with contextlib.suppress(OSError):
            if known == str(path) or (not is_remote(path) and path.samefile(known)):
                return True
    return False


@contextlib.contextmanager
def recording_inputs(known: Iterable[str] = ()) -> Iterator[set[str]]:
    """Yields the inputs of a call, to which those of any enclosing call belong."""
    inputs = outer if (outer := _inputs.get()) is not None else set()
    inputs.update(known)
    token = _inputs.set(inputs)
    try:
        yield inputs
    finally:
        _inputs.reset(token)


def tracks_inputs(function: Function) -> Function:
    """For a public call that reads or writes the user's files."""

    @functools.wraps(function)
    def tracking(*arguments: Any, **options: Any) -> Any:
        given = (*arguments, *options.values())
        known = (path for x in given if isinstance(x, HasInputs) for path in x.inputs)
        with recording_inputs(known) as inputs:
            result = function(*arguments, **options)
            if isinstance(result, HasInputs):
                inputs |= result.inputs
                result.inputs = frozenset(inputs)
        return result

    return cast(Function, tracking)


class HasInputs:
    """A run or result made from the user's files. Its public methods track them."""

    inputs: frozenset[str] = frozenset()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name, member in list(vars(cls).items()):
            if inspect.isfunction(member) and (name[0] != "_" or name == "__getitem__"):
                setattr(cls, name, tracks_inputs(member))
