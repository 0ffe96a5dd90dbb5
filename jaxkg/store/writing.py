"""Writing a file so that a failure leaves any earlier one whole."""

import contextlib
import os
import secrets
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from jaxkg.errors import JaxkgError
from jaxkg.locations import Location, copy, is_remote, located


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields a path to write, which then takes the place of `path` in one step."""
    target = Path(path).expanduser()
    draft = target.with_name(f".{secrets.token_hex(4)}.{target.name}")
    try:
        with naming_failure(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            yield draft
            draft.replace(target)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def write_text(path: str | os.PathLike[str], text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


@contextlib.contextmanager
def delivering(path: str | os.PathLike[str]) -> Iterator[Path]:
    """`replacing` for a result, which may go to a bucket, and one process writes."""
    if _is_writer() and not is_remote(path):
        with replacing(path) as draft:
            yield draft
        return
    with naming_failure(path), tempfile.TemporaryDirectory() as scratch:
        yield (draft := Path(scratch, Path(path).name))
        if _is_writer():
            copy(draft, located(path))


@contextlib.contextmanager
def naming_failure(target: Location) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise JaxkgError(f"Cannot write {target}: {error.strerror or error}.") from None


def _is_writer() -> bool:
    """In a job of many processes only the first writes. This must not load JAX."""
    return "jax" not in sys.modules or sys.modules["jax"].process_index() == 0
