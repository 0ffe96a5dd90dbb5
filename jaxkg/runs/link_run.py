"""A finished link-prediction run, and what can be asked of it."""

import dataclasses
import functools
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from jaxtyping import Float

from jaxkg.errors import JaxkgError
from jaxkg.models.link_predictor import Encoded
from jaxkg.runs import answers
from jaxkg.runs.export import export_vectors
from jaxkg.runs.folder import RunFolder
from jaxkg.runs.labelled import labelled, numbered
from jaxkg.runs.link_setup import LinkSetup
from jaxkg.runs.link_training import with_all_facts
from jaxkg.runs.rows import Rows
from jaxkg.runs.run import Run
from jaxkg.runs.stages import load_model


class LinkRun(Run):
    def __init__(self, folder: RunFolder) -> None:
        super().__init__(folder)
        self.refitted: bool = folder.manifest()["refitted"]
        setup = LinkSetup(self.dataset, self.settings)
        self.setup = with_all_facts(setup) if self.refitted else setup
        self.model = load_model(folder / "weights", self.setup.abstract_model())

    @functools.cached_property
    def encoded(self) -> Encoded:
        return self.setup.encode(self.model)

    def evaluate(
        self, split: str | None = None, *, triples: Any = None
    ) -> dict[str, Any]:
        """Filtered metrics of a split (default: test) or of further `triples`.

        A refitted model has trained on its own splits, so for those this gives what
        was measured before the refit.
        """
        if triples is None and self.refitted:
            return {name: self.metrics[name] for name in [self._split(split)]}
        name = self._split(split) if triples is None else "test"
        evaluator, ids = self._evaluation(split, triples)
        return {name: evaluator.metrics(self.encoded, ids) | {"before_refit": False}}

    def ranks(self, split: str | None = None, *, triples: Any = None) -> Rows:
        """Each triple with the filtered rank of its head and of its tail."""
        if triples is None and self.refitted:
            raise JaxkgError(
                "This model was refitted on its held-out triples, so their ranks would "
                "mislead. Give new triples, or train with train.refit=false."
            )
        evaluator, ids = self._evaluation(split, triples)
        tail, head = evaluator.ranks(self.encoded, ids).mean.reshape(2, -1)
        columns = labelled(self.dataset, ids) | {"head_rank": head, "tail_rank": tail}
        return Rows(pa.table(columns))

    def predict(
        self,
        head: str | None = None,
        relation: str | None = None,
        tail: str | None = None,
        *,
        top: int = 10,
        include_known: bool = False,
    ) -> Rows:
        """The likeliest completions of any two of head, relation and tail."""
        return answers.predict(self, head, relation, tail, top, include_known)

    def score(self, triples: Any) -> Rows:
        """A row for each triple of a file, table or list, in order."""
        ids = numbered(self.dataset, triples, self.settings.data)
        scores = answers.score(self.encoded, ids)
        return Rows(pa.table(labelled(self.dataset, ids) | {"score": scores}))

    def embed(self, entities: Sequence[str] | str) -> Float[np.ndarray, "entities dim"]:
        labels = [entities] if isinstance(entities, str) else list(entities)
        ids = self.dataset.entities.ids(labels)
        for place in np.flatnonzero(ids < 0):
            ids[place] = self.dataset.entities.id_of(labels[place])
        return np.asarray(self.encoded.candidates.vectors)[ids]

    def export(self, out: str | os.PathLike[str]) -> None:
        """Writes the labelled vectors to a .parquet, .tsv or .npz file."""
        vectors = np.asarray(self.encoded.candidates.vectors)
        relations = np.asarray(self.encoded.relations)[: len(self.dataset.relations)]
        export_vectors(out, self.dataset, vectors, relations)

    def _split(self, split: str | None) -> str:
        name = split or next(iter(self.metrics), "test")
        if name not in self.metrics:
            held = " and ".join(self.metrics) or "none"
            raise JaxkgError(
                f"This run has no {name!r} split to evaluate (it has {held}). "
                "Give a file with --triples."
            )
        return name

    def _evaluation(self, split: str | None, triples: Any) -> tuple[Any, np.ndarray]:
        evaluator, dataset = self.setup.evaluator, self.setup.dataset
        if triples is None:
            return evaluator, evaluator.reported(getattr(dataset, self._split(split)))
        if split:
            raise JaxkgError("Give a split or triples, not both.")
        ids = numbered(dataset, triples, self.settings.data)
        wider = dataclasses.replace(dataset, test=np.concatenate([dataset.test, ids]))
        return dataclasses.replace(evaluator, dataset=wider), ids
