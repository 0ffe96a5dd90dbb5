"""What every kind of finished run has."""

import json
import os
import shutil
from pathlib import Path

import pyarrow as pa

from jaxkg.data.dataset import Dataset
from jaxkg.errors import JaxkgError
from jaxkg.runs.folder import RunFolder
from jaxkg.runs.rows import Rows


class Run:
    """A trained model with its labels, settings and measurements."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.preset: str = folder.manifest()["preset"]
        self.settings = folder.settings()
        self.dataset = Dataset.load(folder / "data")
        self.metrics = folder.metrics()

    @property
    def path(self) -> Path:
        return self.folder.path

    @property
    def history(self) -> Rows:
        """A row for each epoch of training."""
        lines = (self.folder / "history.jsonl").read_text().splitlines()
        epochs = [json.loads(line) for line in lines]
        names = dict.fromkeys(name for epoch in epochs for name in epoch)
        return Rows(pa.table({n: [epoch.get(n) for epoch in epochs] for n in names}))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Copies the run to a new folder."""
        try:
            shutil.copytree(self.path, Path(path).expanduser())
        except OSError as error:
            raise JaxkgError(
                f"Cannot write {path}: {error.strerror or error}."
            ) from None

    def __repr__(self) -> str:
        return f"<jaxkg run: {self.preset}, {self.path}>"
