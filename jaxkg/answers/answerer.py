"""A trained link predictor with all that answering needs, built once for a run."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from jaxtyping import Bool

from jaxkg.answers.evidence import Evidence
from jaxkg.data.dataset import SPLITS, Dataset, Triples
from jaxkg.evaluation.calibration import Calibration
from jaxkg.evaluation.clues import Clues
from jaxkg.families.base import Family
from jaxkg.graph.index import Graph
from jaxkg.ranking.allowed import Allowed
from jaxkg.ranking.ranker import Ranker


@dataclass(frozen=True)
class Answerer:
    family: Family
    model: Any
    calibration: Calibration
    phrases: int = 0  # How many of the last entities are a request's new phrases.

    @property
    def dataset(self) -> Dataset:
        return self.family.dataset

    @property
    def own_entities(self) -> int:
        return len(self.dataset.entities) - self.phrases

    @functools.cached_property
    def ranker(self) -> Ranker:
        return self.family.bind(self.model)

    @property
    def has_reasons(self) -> bool:
        """Whether `ranker.reasons` gives the evidence that the model itself used."""
        return hasattr(self.ranker, "reasons")

    def rules(self, relation: str | None, top: int) -> list[dict[str, Any]]:
        relations = self.dataset.relations
        ids = range(len(relations)) if relation is None else [relations.id_of(relation)]
        return self.family.rules(self.model, np.array(ids), top)

    @functools.cached_property
    def evidence(self) -> Evidence:
        return Evidence(self.dataset)

    @functools.cached_property
    def clues(self) -> Clues:
        size = self.family.settings.eval.batch_size
        return self.calibration.clues_for(self.ranker, self.dataset, size, self.phrases)

    @property
    def types(self) -> Allowed:
        return self.clues.types

    @functools.cached_property
    def denied(self) -> Graph:
        """The index of the statements that are known to be false."""
        return self._indexed(self.dataset.known_false)

    @functools.cached_property
    def settled(self) -> Graph:
        """The index of all that is known, whether as true or as false."""
        if not len(self.denied.triples):
            return self.dataset.known_graph
        return self._indexed(np.concatenate([self.dataset.known, self.denied.triples]))

    def _indexed(self, triples: Triples) -> Graph:
        return Graph(triples, len(self.dataset.entities), len(self.dataset.relations))

    @property
    def lacks_loops(self) -> Bool[np.ndarray, " signed"]:
        return self.clues.lacks_loops

    @property
    def labels_are_text(self) -> bool:
        """Whether an unknown label is a new phrase to embed, and not a wrong id."""
        entities = self.dataset.entities
        described = entities.names is not None or entities.descriptions is not None
        return self.family.reads_text and not described

    def with_phrases(self, phrases: Sequence[str]) -> "Answerer":
        """Appends an entity for each unknown phrase. No other score changes."""
        entities = self.dataset.entities.extended(phrases)
        if len(entities) == len(self.dataset.entities):
            return self
        family = self.family.over(replace(self.dataset, entities=entities))
        if not family.reads_text:
            family.old_ids(self.family)  # Refuses, and names the first new entity.
        model = family.adopt_phrases(self.model, self.family)
        phrase_count = len(entities) - self.own_entities
        return Answerer(family, model, self.calibration, phrase_count)

    def over(self, graph: Dataset) -> "Answerer":
        """The model over another graph, whose relations must be among its own."""
        relations = self.dataset.relations
        labels = graph.relations.labels.to_pylist()
        ids = np.array([relations.id_of(label) for label in labels], np.int32)
        splits: dict[str, Any] = {name: getattr(graph, name).copy() for name in SPLITS}
        for triples in splits.values():
            triples[:, 1] = ids[triples[:, 1]]
        family = self.family.over(replace(graph, relations=relations, **splits))
        return Answerer(family, family.adopt(self.model, self.family), self.calibration)
