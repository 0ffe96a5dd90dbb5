"""Writing a result where the user asks, unless that would harm an input or a run."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from jaxkg.errors import JaxkgError
from jaxkg.store.inputs import is_input, real_path
from jaxkg.store.layout import is_run
from jaxkg.store.locations import Location, is_remote, located
from jaxkg.store.writing import replacing


@contextlib.contextmanager
def delivering(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields a local path to write, which then becomes the result at `path`."""
    require_outside_runs(target := located(path))
    _require_no_input(target)
    # Every process of a job computes the result, but only the first delivers it.
    if "jax" in sys.modules and sys.modules["jax"].process_index():
        with tempfile.TemporaryDirectory() as scratch:
            yield Path(scratch, target.name)
        return
    with replacing(target) as draft:
        yield draft
        _require_no_input(target)  # Streamed rows may read a file only now.


def require_outside_runs(path: Location) -> None:
    # A link may lead into a run or out of one, so look along both paths.
    written = path if is_remote(path) else Path(os.path.abspath(path))  # noqa: PTH100
    for folder in {*written.parents, *located(real_path(path)).parents}:
        # The parents of a bucket's path go on above the bucket.
        if (not is_remote(path) or len(folder.parts) > 2) and is_run(folder):
            raise JaxkgError(
                f"{path} is inside the run {folder}. Choose a place outside it."
            )


def _require_no_input(path: Location) -> None:
    if is_input(path):
        raise JaxkgError(
            f"{path} is an input of this command, or data that the run was trained on. "
            "Write the result to another file."
        )
