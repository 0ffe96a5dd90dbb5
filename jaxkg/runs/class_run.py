"""A finished classification run, and what can be asked of it."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from jaxtyping import Float

from jaxkg.classify.job import METHODS, ClassTraining, measure
from jaxkg.classify.method import HeadInputs, Ids
from jaxkg.classify.metrics import best_classes
from jaxkg.classify.resemblance import resembling
from jaxkg.data.labelled_graph import LabelledGraph
from jaxkg.data.vocabulary import Vocabulary
from jaxkg.errors import JaxkgError
from jaxkg.progress import say
from jaxkg.results.metrics import Metrics
from jaxkg.results.rows import Rows
from jaxkg.results.vectors import export_vectors
from jaxkg.runs.run import Run, as_labels
from jaxkg.store.snapshot import Snapshot
from jaxkg.store.stages import load_model


class ClassRun(Run):
    def __init__(self, folder: Snapshot) -> None:
        super().__init__(folder)
        self.data = LabelledGraph.load(folder / "data", self.dataset)
        folder.require_data(self.data.fingerprint())
        self.method = METHODS[self.settings.classifier.method](self.data, self.settings)
        stage = "refit" if self.refitted else "fit"
        abstract = ClassTraining(self.method, self.data, folder, stage).abstract()
        self.model = load_model(folder / "weights", abstract)

    def evaluate(
        self, split: str | None = None, *, settings: Any = None, **others: Any
    ) -> Metrics:
        """Accuracy, macro-F1 and the confusion table on the test labels.

        A refitted model has trained on those, so this gives what was measured before.
        """
        if for_links := [*others, *(settings or ())]:
            raise self.not_for_links(f"--{for_links[0]}")
        if split not in (None, "test") or not self.metrics:
            held = "only test labels" if self.metrics else "no test labels"
            raise JaxkgError(
                f"This run has no {split or 'test'!r} split to evaluate: it has {held}."
            )
        if self.refitted:
            return self.metrics
        measured = measure(self.method, self.model, self.data)
        return Metrics(test=measured | {"before_refit": False})

    def classify(self, entity: str | Sequence[str] | None = None) -> Rows:
        """Rows of entity, class, probability and status.

        One entity gets a row for each class, the likeliest first. Several get a row
        each; by default they are the unlabelled ones that resemble the labelled. An
        entity that no trained input reaches has the status `unknown`, and no class.
        """
        labelled = np.concatenate([self.data.train, self.data.test])
        trained = self.data.with_edges(labelled if self.refitted else self.data.train)
        if entity is None:
            ids = np.setdiff1d(resembling(self.dataset, trained[:, 0]), labelled[:, 0])
            if not len(ids):
                say("No unlabelled entity resembles the labelled ones.")
        else:
            ids = self._ids(entity)
        distinct, places = np.unique(ids, return_inverse=True)
        probabilities = np.zeros((0, len(self.data.classes)))
        if len(ids):
            probabilities = self.method.probabilities(self.model, distinct)[places]
        rows, classes = np.arange(len(ids)), best_classes(probabilities)
        if np.isscalar(entity) and classes[0] >= 0:
            classes = np.argsort(-probabilities[0], kind="stable")
            rows = np.zeros_like(classes)

        ids, unknown = ids[rows], classes < 0
        status = np.where(np.isin(ids, trained[:, 0]), "trained on", "predicted")
        columns = {
            "entity": self.dataset.entities.labels.take(ids),
            "class": self.data.classes.labels.take(pa.array(classes, mask=unknown)),
            "probability": pa.array(probabilities[rows, classes], mask=unknown),
            "status": pa.array(np.where(unknown, "unknown", status), pa.string()),
        }
        return Rows(pa.table(columns))

    def embed(self, entities: Sequence[str] | str) -> Float[np.ndarray, "entities dim"]:
        """The vectors that the classifier's head reads."""
        ids, places = np.unique(self._ids(entities), return_inverse=True)
        vectors, known = self._vectors(ids)
        if not known.all():
            (label,) = self.dataset.entities.take(ids[~known][:1])
            raise JaxkgError(
                f"No trained input reaches {label!r}, so it has no vector."
            )
        return vectors[places]

    def export(self, out: str | os.PathLike[str], *, relations: bool = False) -> None:
        """Writes the labelled vectors to a .parquet, .tsv or .npz file."""
        if relations:
            raise self.not_for_links("exporting relations")
        vectors, known = self._vectors(np.arange(len(self.dataset.entities)))
        if not known.all():
            say(f"Left out {np.sum(~known):,} entities that no trained input reaches.")
        labels = self.dataset.entities.labels.filter(known)
        kept = replace(
            self.dataset, entities=Vocabulary(labels), relations=Vocabulary(labels[:0])
        )
        export_vectors(out, kept, vectors[known], vectors[:0])

    def _vectors(self, ids: Ids) -> HeadInputs:
        if not self.method.has_vectors:
            raise JaxkgError(
                f"{self.settings.classifier.method} has counts and no vectors. "
                "Train with the preset rgcn-classifier, compgcn-classifier or rdf2vec."
            )
        return self.method.features(self.model, ids)

    def _ids(self, entities: Sequence[str] | str) -> Ids:
        labels = as_labels(entities)
        ids = self.dataset.entities.ids(labels)
        for place in np.flatnonzero(ids < 0):
            ids[place] = self.dataset.entities.id_of(labels[place])
        return ids
