"""Finding and opening the user's files, with plain words when that fails."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from jaxkg.errors import JaxkgError, suggestion
from jaxkg.store.inputs import fetched

_COMPRESSED = (".gz", ".bz2", ".zst")


def suffix(path: Path) -> str:
    """The ending that names the format: ".tsv" for "facts.TSV.gz"."""
    name = Path(path.name.lower())
    return (name.with_suffix("") if name.suffix in _COMPRESSED else name).suffix


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def missing(path: Path) -> JaxkgError:
    beside = path.parent.glob("*") if path.parent.is_dir() else ()
    near = suggestion(path.name, (other.name for other in beside))
    return JaxkgError(f"{path} does not exist.{near}")


@contextmanager
def opening(source: str | os.PathLike) -> Iterator[Path]:
    """Turns a failure to read the file into a message that names it."""
    path = Path(fetched(source)).expanduser()
    try:
        if not path.exists():
            raise missing(path)
        if path.is_dir():
            raise JaxkgError(f"{path} is a folder. Name a file in it.")
        yield path
    except (OSError, pa.ArrowException) as error:
        raise JaxkgError(f"{path} cannot be read: {error}") from error
