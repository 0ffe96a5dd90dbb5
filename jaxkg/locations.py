"""Paths that may be in a bucket, such as gs://bucket/runs/facts."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jaxkg.cache import cache_folder
from jaxkg.errors import JaxkgError

Location = Any  # A `Path`, or an `etils.epath.Path` in a bucket.


def is_remote(path: object) -> bool:
    return isinstance(path, str | os.PathLike) and os.fspath(path).startswith("gs://")


def located(path: str | os.PathLike[str]) -> Location:
    if not is_remote(path):
        return Path(path).expanduser()
    import fsspec
    from etils import epath

    try:
        fsspec.get_filesystem_class("gcs")
    except ImportError:
        raise JaxkgError(
            f"{path} needs gcsfs. Install jaxkg with its `gcs` extra, or run "
            "`pip install gcsfs`."
        ) from None
    # Orbax and other jobs write there too, so a cached listing would mislead.
    fsspec.config.conf.setdefault("gcs", {}).setdefault("use_listings_cache", False)
    return epath.Path(path)


def children(folder: Location) -> list[Location]:
    # A bucket may list an empty object that stands for the folder itself.
    return sorted(set(folder.iterdir()) - {folder}) if folder.is_dir() else []


def files_in(path: Location) -> Iterator[Location]:
    """The file at `path`, or every file under it."""
    if path.is_dir():
        for child in children(path):
            yield from files_in(child)
    elif path.exists():
        yield path


def copy(source: Location, target: Location) -> None:
    """Copies a file, or every file of a folder, to or from a bucket or a disk."""
    for file in files_in(source):
        copied = target.joinpath(*file.parts[len(source.parts) :])
        copied.parent.mkdir(parents=True, exist_ok=True)
        with file.open("rb") as reading, copied.open("wb") as writing:
            shutil.copyfileobj(reading, writing, 2**24)


def remove(path: Location) -> None:
    if path.is_dir():
        path.rmtree() if is_remote(path) else shutil.rmtree(path)
    elif path.exists():
        path.unlink()


def fetched(source: Any) -> Any:
    """A local copy of a bucket's file, or of a folder's own files; else `source`.

    The copy is cached, under the files' names, sizes and times.
    """
    if not is_remote(source):
        return source
    path = located(source)
    try:
        if not path.exists():
            raise JaxkgError(f"{path} does not exist.")
        files = [file for file in children(path) or [path] if not file.is_dir()]
        listing = [(str(f), (s := f.stat()).length, s.mtime) for f in files]
        key = hashlib.sha256(repr(listing).encode()).hexdigest()[:16]
        local = cache_folder() / "fetched" / key / path.name
        local.parent.mkdir(parents=True, exist_ok=True)
        for file in files:
            target = local if file == path else local / file.name
            if not target.exists():
                with tempfile.TemporaryDirectory(dir=local.parent) as scratch:
                    copy(file, draft := Path(scratch, file.name))
                    target.parent.mkdir(exist_ok=True)
                    draft.replace(target)
    except OSError as error:
        raise JaxkgError(f"{path} cannot be read: {error}") from error
    return local
