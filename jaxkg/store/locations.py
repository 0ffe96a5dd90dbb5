"""File operations on a disk or in a bucket, such as gs://bucket/runs/facts.

Use these on a path that may be in a bucket, and not the path's own methods: those
report a refused request as a missing folder.
"""

import contextlib
import errno
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jaxkg.errors import JaxkgError, TemporaryError

Location = Any  # A `Path`, or an `etils.epath.Path` in a bucket.
_MISSING = (FileNotFoundError, NotADirectoryError)
_TEMPORARY = {
    *(errno.EAGAIN, errno.EBUSY, errno.EMFILE, errno.ENFILE, errno.EIO, errno.ESTALE),
    *(errno.ETIMEDOUT, errno.ENOTCONN, errno.ECONNRESET, errno.EHOSTUNREACH),
}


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
    # Other jobs write there too, so a cached listing would be out of date.
    fsspec.config.conf.setdefault("gcs", {}).setdefault("use_listings_cache", False)
    # Otherwise Orbax's paths go through TensorFlow wherever that is installed.
    os.environ.setdefault("EPATH_USE_TF", "0")
    return epath.Path(path)


def bucket_filesystem() -> Any:
    import fsspec

    return fsspec.filesystem("gcs")


@contextlib.contextmanager
def naming_failure(path: Location, verb: str = "write") -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # gcsfs raises its own types, and those of its HTTP and login libraries.
        is_storage = is_remote(path) or isinstance(error, OSError)
        if not is_storage or isinstance(error, JaxkgError):
            raise
        raise storage_error(path, verb, error) from error


def storage_error(path: Location, verb: str, error: Exception) -> JaxkgError:
    """It is temporary if the fault may pass, as any but a missing bucket's may."""
    may_pass = is_remote(path) and not isinstance(error, FileNotFoundError)
    may_pass |= getattr(error, "errno", None) in _TEMPORARY
    cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
    message = f"Cannot {verb} {path}: {' '.join(cause.split())[:300].rstrip('.')}."
    return TemporaryError(message) if may_pass else JaxkgError(message)


def exists(path: Location) -> bool:
    with naming_failure(path, "read"):
        return (
            bucket_filesystem().exists(str(path)) if is_remote(path) else path.exists()
        )


def read(path: Location) -> bytes | None:
    """The file's content, or None if it is missing."""
    with naming_failure(path, "read"), contextlib.suppress(*_MISSING):
        if is_remote(path):
            return bucket_filesystem().cat_file(str(path))
        return path.read_bytes()
    return None


def children(folder: Location) -> list[str]:
    """The names in a folder; none for a file or a missing folder."""
    with naming_failure(folder, "read"), contextlib.suppress(*_MISSING):
        if is_remote(folder):
            return _below(folder, bucket_filesystem().ls(str(folder), detail=False))
        return sorted(path.name for path in folder.iterdir())
    return []


def is_occupied(path: Location) -> bool:
    """Whether this is a file, or a folder with anything but hidden files."""
    if names := children(path):
        return any(name[0] != "." for name in names)
    return exists(path) and (is_remote(path) or not path.is_dir())


def files_in(folder: Location) -> list[str]:
    """The relative path of every file under a folder."""
    with naming_failure(folder, "read"), contextlib.suppress(*_MISSING):
        if is_remote(folder):
            return _below(folder, bucket_filesystem().find(str(folder)))
        return sorted(
            Path(parent, name).relative_to(folder).as_posix()
            for parent, _, names in os.walk(folder)
            for name in names
        )
    return []


def _below(folder: Location, found: list[str]) -> list[str]:
    # A bucket may list empty objects that stand for folders, this one among them.
    prefix = f"{folder}/".removeprefix("gs://")
    inside = (path for path in found if path.startswith(prefix) and path[-1] != "/")
    return sorted(path.removeprefix(prefix) for path in inside)


def copy(source: Location, target: Location) -> None:
    """Copies one file, replacing any at `target`."""
    is_download = is_remote(source) and not is_remote(target)
    if not is_remote(target):
        with naming_failure(target):
            target.parent.mkdir(parents=True, exist_ok=True)
    with naming_failure(source, "read") if is_download else naming_failure(target):
        if is_download:
            bucket_filesystem().get_file(str(source), str(target))
        elif is_remote(source):
            bucket_filesystem().cp_file(str(source), str(target))
        elif is_remote(target):
            bucket_filesystem().put_file(str(source), str(target))
        else:
            shutil.copyfile(source, target)


def move(source: Location, target: Location) -> None:
    """Moves one file. A kill may leave it in both places, but never in neither."""
    if is_remote(source):
        copy(source, target)
        remove(source)
        return
    with naming_failure(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(source, target)


def remove(path: Location) -> None:
    """Removes one file, if it is there."""
    with naming_failure(path, "remove"), contextlib.suppress(*_MISSING):
        bucket_filesystem().rm_file(str(path)) if is_remote(path) else path.unlink()


def remove_empty_folders(folder: Location) -> None:
    """A bucket has none."""
    for parent, _, _ in () if is_remote(folder) else os.walk(folder, topdown=False):
        with contextlib.suppress(OSError):
            Path(parent).rmdir()
