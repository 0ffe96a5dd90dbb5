"""The package's one atomic write: a failure leaves any earlier file whole."""

import contextlib
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from jaxkg.store.locations import copy, is_remote, located, naming_failure


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields a local path to write, which then takes the place of `path` in one step.

    On a disk it may also be a new folder. For a file that the user names, use
    `outputs.delivering`.
    """
    target = located(path)
    if is_remote(target):  # An upload is already atomic.
        scratch = Path(tempfile.gettempdir())
        with naming_failure(scratch), tempfile.TemporaryDirectory() as folder:
            yield (draft := Path(folder, target.name))
            copy(draft, target)
        return
    draft = target.with_name(f".{secrets.token_hex(4)}.{target.name}")
    try:
        with naming_failure(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            yield draft
            draft.replace(target)
    finally:
        with contextlib.suppress(OSError):
            shutil.rmtree(draft) if draft.is_dir() else draft.unlink()


def write_text(path: str | os.PathLike[str], text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")
