"""Each epoch's measurements as TensorBoard events, while training runs."""

import contextlib
import importlib.util
from collections.abc import Callable, Iterator
from typing import Any

from jaxkg.config.settings import Settings
from jaxkg.errors import JaxkgError
from jaxkg.store.folder import RunFolder
from jaxkg.store.history import History


def require_tensorboard(settings: Settings) -> None:
    if settings.train.tensorboard and not importlib.util.find_spec("tensorboardX"):
        raise JaxkgError(
            "train.tensorboard needs tensorboardX. Install jaxkg with its "
            "`tensorboard` extra, or run `pip install tensorboardX`."
        )


@contextlib.contextmanager
def tensorboard_log(
    folder: RunFolder | None, settings: Settings
) -> Iterator[Callable[[History], None]]:
    """Yields a function to call after each epoch. Without a folder it logs nothing."""
    writer: Any = None

    def log(history: History) -> None:
        nonlocal writer
        if folder is None or not settings.train.tensorboard:
            return
        row = history.epochs[-1]
        if writer is None:
            from tensorboardX import SummaryWriter

            # An absolute path is never taken for a bucket's address. Purging hides
            # what an interrupted run logged after its last checkpoint.
            path = str((folder / "tensorboard").resolve())
            writer = SummaryWriter(path, purge_step=row["epoch"], flush_secs=5)
        for name, value in row.items():
            if name not in ("epoch", "step"):
                writer.add_scalar(name, value, row["epoch"])

    try:
        yield log
    finally:
        if writer is not None:
            writer.close()
