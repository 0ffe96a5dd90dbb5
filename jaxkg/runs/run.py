"""What every kind of finished run has."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from jaxkg.data.dataset import Dataset
from jaxkg.errors import JaxkgError
from jaxkg.results.metrics import Metrics
from jaxkg.results.rows import Rows
from jaxkg.store.inputs import HasInputs, tracks_inputs
from jaxkg.store.locations import located
from jaxkg.store.snapshot import Snapshot


def as_labels(entities: Any) -> list[str]:
    """One label or several, as text; a number stands for its spelling."""
    return list(map(str, [entities] if np.isscalar(entities) else entities))


class Run(HasInputs):
    """A trained model with its labels, settings and measurements."""

    def __init__(self, folder: Snapshot) -> None:
        self.folder = folder
        self.preset: str = folder.manifest()["preset"]
        self.refitted: bool = folder.manifest()["refitted"]
        self.settings = folder.settings()
        self.dataset = Dataset.load(folder / "data")
        self.metrics = Metrics(folder.metrics())
        self.inputs = self.metrics.inputs = folder.sources()

    @property
    def path(self) -> Path:
        """The run folder."""
        return self.folder.path

    @property
    @tracks_inputs
    def history(self) -> Rows:
        """A row for each epoch of training."""
        epochs = self.folder.history()
        names = dict.fromkeys(name for epoch in epochs for name in epoch)
        return Rows(pa.table({n: [epoch.get(n) for epoch in epochs] for n in names}))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Copies the run to a new folder."""
        self.folder.copy_to(located(path))

    # Each kind of run overrides its own questions. The other kind's get a plain answer.

    def predict(self, *arguments: Any, **options: Any) -> Any:
        raise self.not_for_links("predict")

    def score(self, *arguments: Any, **options: Any) -> Any:
        raise self.not_for_links("score")

    def similar(self, *arguments: Any, **options: Any) -> Any:
        raise self.not_for_links("similar")

    def audit(self, *arguments: Any, **options: Any) -> Any:
        raise self.not_for_links("audit")

    def rules(self, *arguments: Any, **options: Any) -> Any:
        raise self.not_for_links("rules")

    def ranks(self, *arguments: Any, **options: Any) -> Any:
        raise self.not_for_links("ranks")

    def update(self, *arguments: Any, **options: Any) -> Any:
        raise self.not_for_links("update")

    def classify(self, *arguments: Any, **options: Any) -> Any:
        raise JaxkgError(
            f"{self.path} predicts links, and knows no classes. To classify entities, "
            "train with --data.labels=FILE."
        )

    def not_for_links(self, what: str) -> JaxkgError:
        return JaxkgError(
            f"{self.path} is a classifier, and {what} is for link prediction. Ask it "
            "with `jaxkg classify`, or train without labels to predict links."
        )

    def __repr__(self) -> str:
        return f"<jaxkg run: {self.preset}, {self.path}>"
