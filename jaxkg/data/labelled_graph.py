"""A graph with classes for some of its entities."""

import hashlib
import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
from jaxtyping import Int32

from jaxkg.data.arrays import strings
from jaxkg.data.dataset import Dataset
from jaxkg.data.vocabulary import Vocabulary
from jaxkg.errors import JaxkgError

# Rows of (entity, class).
Examples: TypeAlias = Int32[np.ndarray, "labelled 2"]


@dataclass(frozen=True, eq=False)
class LabelledGraph:
    """The facts are `graph.train`. A labelled entity may occur in none of them."""

    graph: Dataset
    classes: Vocabulary
    train: Examples
    test: Examples
    was_split: bool = False  # We cut the test labels from one file, so a refit follows.

    def with_edges(self, examples: Examples) -> Examples:
        return examples[np.isin(examples[:, 0], self.graph.train[:, ::2])]

    def noting(self, *notes: str) -> "LabelledGraph":
        graph = replace(self.graph, notes=(*self.graph.notes, *notes))
        return replace(self, graph=graph)

    def fingerprint(self) -> str:
        content = self.graph.fingerprint() + self._as_json()
        return hashlib.sha256(content.encode()).hexdigest()[:16]

    def save(self, folder: Path) -> None:
        self.graph.save(folder)
        (folder / "labels.json").write_text(self._as_json())

    @classmethod
    def load(cls, folder: Path, graph: Dataset) -> "LabelledGraph":
        path = folder / "labels.json"
        try:
            saved = json.loads(path.read_bytes())
            classes = Vocabulary(strings(saved["classes"]), kind="class")
            train, test = (
                np.array(saved[split], np.int32).reshape(-1, 2)
                for split in ("train", "test")
            )
            return cls(graph, classes, train, test, saved["was_split"])
        except (OSError, KeyError, TypeError, ValueError) as error:
            raise JaxkgError(
                f"{path} is missing or damaged. Restore it from a copy, or train again."
            ) from error

    def _as_json(self) -> str:
        return json.dumps(
            {
                "classes": self.classes.labels.to_pylist(),
                "train": self.train.tolist(),
                "test": self.test.tolist(),
                "was_split": self.was_split,
            }
        )
