"""A finished link-prediction run, and what can be asked of it."""

import dataclasses
import functools
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from jaxtyping import Float

from jaxkg.config.data import DataSettings
from jaxkg.config.settings import Settings
from jaxkg.data.loading import load_dataset
from jaxkg.errors import JaxkgError
from jaxkg.runs import answers
from jaxkg.runs.evaluation import Evaluator
from jaxkg.runs.export import export_vectors
from jaxkg.runs.folder import RunFolder
from jaxkg.runs.labelled import labelled, numbered
from jaxkg.runs.link_setup import LinkSetup
from jaxkg.runs.link_training import with_all_facts
from jaxkg.runs.results import Metrics
from jaxkg.runs.rows import Rows
from jaxkg.runs.run import Run
from jaxkg.runs.stages import load_model
from jaxkg.runs.texts import encode_texts, stored_features, text_model
from jaxkg.runs.trained import Trained


class LinkRun(Run):
    def __init__(self, folder: RunFolder) -> None:
        super().__init__(folder)
        self.refitted: bool = folder.manifest()["refitted"]
        text = self.settings.text
        features = stored_features(folder) if text.model else None
        setup = LinkSetup(self.dataset, self.settings, features)
        setup = with_all_facts(setup) if self.refitted else setup
        model = load_model(folder / "weights", setup.abstract_model())
        bert = functools.cache(lambda: text_model(text, folder))
        self.trained = Trained(setup, model, lambda texts: encode_texts(bert(), texts))

    def evaluate(
        self,
        split: str | None = None,
        *,
        triples: Any = None,
        graph: Any = None,
        settings: Mapping[str, Any] | None = None,
    ) -> Metrics:
        """Filtered metrics of a split (default: test) or of further `triples`.

        A refitted model has trained on its own splits, so for those this gives what
        was measured before the refit.

        Args:
            graph: Rank within this graph, whose entities may be new to a text model.
                Without `triples`, its own split is ranked, or one cut from it.
            settings: `eval.*` settings, and `data.*` ones for reading the files.
        """
        unchanged = self.settings.updated(settings or {}).eval == self.settings.eval
        if self.refitted and unchanged and triples is None and graph is None:
            name = _split_name(split, list(self.metrics))
            return Metrics({name: self.metrics[name]})
        name, trained, evaluator, ids = self._test(split, triples, graph, settings)
        measured = evaluator.metrics(trained.encoded, ids)
        return Metrics({name: measured | {"before_refit": False}})

    def ranks(
        self,
        split: str | None = None,
        *,
        triples: Any = None,
        graph: Any = None,
        settings: Mapping[str, Any] | None = None,
    ) -> Rows:
        """The triples that `evaluate` measures, each with its two filtered ranks."""
        _, trained, evaluator, ids = self._test(split, triples, graph, settings)
        tail, head = evaluator.ranks(trained.encoded, ids).mean.reshape(2, -1)
        ranks = {"head_rank": head, "tail_rank": tail}
        return Rows(pa.table(labelled(trained.dataset, ids) | ranks))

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
        return answers.predict(self.trained, head, relation, tail, top, include_known)

    def score(self, triples: Any) -> Rows:
        """A row for each triple of a file, table or list, in order."""
        trained, ids = numbered(self.trained, triples, DataSettings())
        scores = answers.score(trained.encoded, ids)
        return Rows(pa.table(labelled(trained.dataset, ids) | {"score": scores}))

    def embed(self, entities: Sequence[str] | str) -> Float[np.ndarray, "entities dim"]:
        labels = [entities] if isinstance(entities, str) else list(entities)
        ids = self.dataset.entities.ids(labels)
        for place in np.flatnonzero(ids < 0):
            ids[place] = self.dataset.entities.id_of(labels[place])
        return np.asarray(self.trained.encoded.candidates.vectors)[ids]

    def export(self, out: str | os.PathLike[str]) -> None:
        """Writes the labelled vectors to a .parquet, .tsv or .npz file."""
        vectors = np.asarray(self.trained.encoded.candidates.vectors)
        relations = np.asarray(self.trained.encoded.relations)[
            : len(self.dataset.relations)
        ]
        export_vectors(out, self.dataset, vectors, relations)

    def _test(
        self,
        split: str | None,
        triples: Any,
        graph: Any,
        given: Mapping[str, Any] | None,
    ) -> tuple[str, Trained, Evaluator, np.ndarray]:
        """The name of what is to be ranked, the model, its evaluator, the triples."""
        if split and triples is not None:
            raise JaxkgError("Give a split or triples, not both.")
        settings = Settings(self.settings.seed, eval=self.settings.eval)
        settings = settings.updated({"data.split": "uniform", **(given or {})})
        trained = self.trained
        if graph is not None:
            reading = settings.updated({} if triples is None else {"data.holdout": 0})
            trained = trained.over(
                load_dataset(graph, reading.data, seed=settings.seed)
            )
        elif self.refitted and triples is None:
            raise JaxkgError(
                "This model was refitted on its held-out triples, so ranking them now "
                "would mislead. Give other triples, or train with train.refit=false."
            )
        if triples is None:
            dataset = trained.dataset
            held = [name for name in ("test", "valid") if len(getattr(dataset, name))]
            name = _split_name(split, held)
            ids = getattr(dataset, name)
        else:
            trained, ids = numbered(trained, triples, settings.data)
            name, test = "test", np.concatenate([trained.dataset.test, ids])
            dataset = dataclasses.replace(trained.dataset, test=test)
        evaluator = Evaluator(dataset, settings.eval)
        return name, trained, evaluator, evaluator.reported(ids)


def _split_name(split: str | None, held: list[str]) -> str:
    name = split or next(iter(held), "test")
    if name not in held:
        raise JaxkgError(
            f"There is no {name!r} split to evaluate; the held-out splits are: "
            f"{', '.join(held) or 'none'}. Give a file with --triples."
        )
    return name
