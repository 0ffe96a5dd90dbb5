"""Classifying with graph layers, over no more of the graph than the answer needs."""

from typing import Any

import jax
import numpy as np

from jaxkg.data.labelled_graph import Examples
from jaxkg.models.classifiers import GraphClassifier, RandomRGCN
from jaxkg.pipeline.receptive import Field, input_keys, receptive_field, wired
from jaxkg.runs.classes.method import Features, Ids, Method
from jaxkg.training.classes import Pairs, class_objective
from jaxkg.training.history import History
from jaxkg.training.loop import Feed


class Network(Method):
    """R-GCN, CompGCN or any other encoder, trained on all the labels at each step."""

    def blueprint(self, key_count: int) -> tuple[Any, ...]:
        sizes = self.graph.relation_count, self.class_count, key_count
        return GraphClassifier, self.settings.graph, self.settings.model.dim, *sizes

    def train(self, examples: Examples, **options: Any) -> tuple[Any, History]:
        labelled, classes = examples.T
        draw = self.pairs(labelled)
        # Pairs are a function of the step, so the field can hold all that will come.
        is_positive = np.zeros(self.graph.entity_count + 1, bool)
        for step in range(self.settings.train.epochs or 0):
            for entities in draw(step):
                is_positive[entities] = True
        is_positive[labelled] = False
        seeds = np.concatenate([labelled, np.flatnonzero(is_positive[:-1])])
        row_of = np.full(len(is_positive), -1, np.int32)  # The last is for -1.
        row_of[seeds] = np.arange(len(seeds))

        field = receptive_field(self.graph, seeds, self.settings.graph.layers)
        keys = input_keys(field, self.graph, pairs=self._reads_pairs)
        field, _ = wired(field, self.graph, keys, pairs=self._reads_pairs)
        model = self.new_model(len(keys))
        model.set_keys(keys)
        feed = Feed(
            lambda step: Pairs(*(row_of[part] for part in draw(step))), (field, classes)
        )
        return self.descend(model, class_objective, feed, 1, **options)

    def features(self, model: GraphClassifier, entities: Ids) -> Features:
        field = receptive_field(self.graph, entities, self.settings.graph.layers)
        field, known = wired(field, self.graph, model.keys(), pairs=self._reads_pairs)
        count = len(entities)
        return Features(np.asarray(_encode(model, field))[:count], known[:count])

    @property
    def _reads_pairs(self) -> bool:
        return self.settings.graph.encoder == "rgcn"


class RandomNetwork(Method):
    """RR-GCN: only the head is fitted."""

    is_trained = False

    def blueprint(self, key_count: int) -> tuple[Any, ...]:
        sizes = self.graph.relation_count, self.class_count
        return RandomRGCN, self.settings.graph, self.settings.model.dim, *sizes

    def train(self, examples: Examples, **options: Any) -> tuple[Any, History]:
        model = self.new_model()
        self.fit_head(model, self.features(model, examples[:, 0]).rows, examples)
        return model, History()

    def features(self, model: RandomRGCN, entities: Ids) -> Features:
        field = receptive_field(self.graph, entities, self.settings.graph.layers + 1)
        rows = np.asarray(_encode(model, field))[: len(entities)]
        return Features(rows, self.graph.fact_degrees[entities] > 0)


@jax.jit
@jax.default_matmul_precision("highest")
def _encode(model: Any, field: Field) -> jax.Array:
    return model(field)
