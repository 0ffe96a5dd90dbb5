"""A trained link predictor over its graph, or over entities that it never saw."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from flax import nnx

from jaxkg import sharding
from jaxkg.data.dataset import SPLITS, Dataset
from jaxkg.errors import JaxkgError
from jaxkg.families.embeddings.family import LinkSetup
from jaxkg.families.embeddings.model import Encoded, LinkPredictor
from jaxkg.nn.tables import has_entity_rows
from jaxkg.text.stored import Features


@dataclass(frozen=True)
class Trained:
    setup: LinkSetup
    model: LinkPredictor
    encode_texts: Callable[[list[str]], Features]

    @property
    def dataset(self) -> Dataset:
        return self.setup.dataset

    @property
    def labels_are_text(self) -> bool:
        """Whether an unknown label is a new phrase to embed, and not a wrong id."""
        entities = self.dataset.entities
        described = entities.names is not None or entities.descriptions is not None
        return bool(self.setup.settings.text.model) and not described

    @functools.cached_property
    def encoded(self) -> Encoded:
        return self.setup.encode(self.model)

    def with_phrases(self, phrases: Sequence[str]) -> "Trained":
        """Appends an entity for each unknown phrase. No other vector changes."""
        old = len(self.dataset.entities)
        entities = self.dataset.entities.extended(phrases)
        if len(entities) == old:
            return self
        wider = self._moved(dataclasses.replace(self.dataset, entities=entities))
        wider.setup.welcome(wider.model, self.model, np.arange(old, len(entities)))
        return wider

    def over(self, graph: Dataset) -> "Trained":
        """The model over another graph, whose relations must be among its own."""
        relations = self.dataset.relations
        labels = graph.relations.labels.to_pylist()
        ids = np.array([relations.id_of(label) for label in labels], np.int32)
        splits: dict[str, Any] = {name: getattr(graph, name).copy() for name in SPLITS}
        for triples in splits.values():
            triples[:, 1] = ids[triples[:, 1]]
        moved = self._moved(dataclasses.replace(graph, relations=relations, **splits))
        moved.setup.settle(moved.model)
        return moved

    def _moved(self, dataset: Dataset) -> "Trained":
        """A copy with a row for each of `dataset`'s entities; no similarity edges."""
        ids = self.dataset.entities.ids(dataset.entities.labels)
        new, features = np.flatnonzero(ids < 0), self.setup.features
        if len(new) and not self.setup.settings.text.model:
            raise JaxkgError(
                "This model learned a vector for each entity that it trained on, and "
                f"has none for {dataset.entities.take(new[:1])[0]!r}. A model that "
                "reads text can embed new entities: train with --preset=text."
            )

        def rows(node: Any) -> Any:
            if not has_entity_rows(node):
                return node
            return sharding.map_arrays(lambda old: old[ids].at[new].set(0), node)

        graphdef, state = nnx.split(self.model)
        state = jax.tree.map(rows, state, is_leaf=has_entity_rows)
        model = nnx.merge(graphdef, state, copy=True)
        model.similar = None
        features = None if features is None else features[ids]
        if features is not None and len(new):
            texts = dataset.entities.texts()
            features[new] = self.encode_texts([texts[entity] for entity in new])
            holder = model.joined.vectors if model.joined else model.source.features
            holder[...] = holder[...].at[new].set(features[new])
        setup = dataclasses.replace(self.setup, dataset=dataset, features=features)
        return Trained(setup, model, self.encode_texts)
