"""Classifying with graph layers, over no more of the graph than the answer needs."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxkg.classify.method import HeadInputs, Ids, Method
from jaxkg.classify.models import GraphClassifier, RandomRGCN
from jaxkg.classify.objectives import Pairs, class_objective
from jaxkg.classify.pairs import trusted_positives
from jaxkg.classify.receptive import (
    Field,
    Keys,
    input_keys,
    read_by_several,
    receptive_field,
    wired,
)
from jaxkg.config.settings import Settings
from jaxkg.data.labelled_graph import Examples
from jaxkg.errors import JaxkgError
from jaxkg.progress import say
from jaxkg.store.history import History
from jaxkg.training.loop import Feed

_WEAK, _STRONG = 1e-4, 1e-2  # The L2 penalties that trials choose between.
_FOLDS = 3
_MOST_TRIAL_EDGES = 1_000_000


class Network(Method):
    """R-GCN, CompGCN or any other encoder, trained on all the labels at each step."""

    def blueprint(self, key_count: int) -> tuple[Any, ...]:
        sizes = self.graph.relation_count, self.class_count, key_count
        return GraphClassifier, _shaping(self.settings), self.settings.model.dim, *sizes

    def train(self, examples: Examples, **options: Any) -> tuple[Any, History]:
        labelled, classes = examples.T
        count, draw = self.graph.entity_count, self.pairs(labelled)
        # Pairs are a function of the step, so the field can hold all that will come.
        drawn = [draw(step) for step in range(self.settings.train.epochs or 0)]
        pairs = [np.stack(part) for part in zip(*drawn, strict=True)]
        is_positive = np.zeros(count + 1, bool)
        if pairs:
            pairs[1] = trusted_positives(pairs[0], pairs[1], labelled, classes, count)
            is_positive[pairs[1]] = True
        is_positive[labelled] = False
        seeds = np.concatenate([labelled, np.flatnonzero(is_positive[:-1])])
        row_of = np.full(len(is_positive), -1, np.int32)  # The last is for -1.
        row_of[seeds] = np.arange(len(seeds))

        field = receptive_field(self.graph, seeds, self.settings.graph.layers)
        keys = self._keys(field)
        field, _ = wired(field, self.graph, keys, pairs=self._reads_pairs)

        def batch(step: int) -> Pairs:
            return Pairs(*(row_of[part[step]] for part in pairs))

        def fit(classes: Ids, penalty: float, **options: Any) -> tuple[Any, History]:
            model, feed = self.new_model(len(keys)), Feed(batch, (field, classes))
            model.set_keys(keys)
            return self.descend(model, class_objective, feed, 1, penalty, **options)

        return fit(classes, self._penalty(field, classes, fit), **options)

    def _keys(self, field: Field) -> Keys:
        """The inputs that get a row of the table."""
        if self.settings.classifier.shared_inputs:
            if not (shared := read_by_several(field)).any():
                raise JaxkgError(
                    "No entity is within reach of two labelled ones. Raise "
                    "graph.layers, or set classifier.shared_inputs to false."
                )
            rows = np.where(shared, field.rows, self.graph.entity_count)
            field = field._replace(rows=rows)
        return input_keys(field, self.graph, pairs=self._reads_pairs)

    def _penalty(self, field: Field, classes: Ids, fit: Callable[..., Any]) -> float:
        """The user's weight, or else the weak one unless the strong is clearly better.

        A penalty silences rare inputs. They mislead about a molecule, but in a social
        graph they are the evidence.
        """
        train = self.settings.train
        if train.penalty == "none" or train.penalty_weight is not None:
            return (train.penalty_weight or 0.0) * (train.penalty == "l2")
        if len(field.layers[0].senders) > _MOST_TRIAL_EDGES:
            say(f"L2 penalty {_WEAK:g}: the graph is too large for trials.")
            return _WEAK
        order = np.random.default_rng(self.settings.seed).permutation(len(classes))
        order = order[np.argsort(classes[order], kind="stable")]
        right = np.zeros((2, len(classes)))
        for fold in range(_FOLDS):
            held_out, hidden = order[fold::_FOLDS], classes.copy()
            hidden[held_out] = -1
            for row, penalty in enumerate((_WEAK, _STRONG)):
                model, _ = fit(hidden, penalty, title="Trial")
                logits = self.logits(model, np.asarray(_encode(model, field))[held_out])
                right[row, held_out] = logits.argmax(axis=1) == classes[held_out]
        gains = right[1] - right[0]
        chosen = _STRONG if gains.mean() > gains.std() / len(gains) ** 0.5 else _WEAK
        say(
            f"L2 penalty {chosen:g}: cross-validated accuracy is {right[0].mean():.3f} "
            f"with {_WEAK:g} and {right[1].mean():.3f} with {_STRONG:g}."
        )
        return chosen

    def features(self, model: GraphClassifier, entities: Ids) -> HeadInputs:
        field = receptive_field(self.graph, entities, self.settings.graph.layers)
        field, known = wired(field, self.graph, model.keys(), pairs=self._reads_pairs)
        count = len(entities)
        return HeadInputs(np.asarray(_encode(model, field))[:count], known[:count])

    @property
    def _reads_pairs(self) -> bool:
        return self.settings.graph.encoder == "rgcn"


class RandomNetwork(Method):
    """RR-GCN: only the head is fitted."""

    is_trained = False

    def blueprint(self, key_count: int) -> tuple[Any, ...]:
        sizes = self.graph.relation_count, self.class_count
        return RandomRGCN, _shaping(self.settings), self.settings.model.dim, *sizes

    def train(self, examples: Examples, **options: Any) -> tuple[Any, History]:
        model = self.new_model()
        self.fit_head(model, self.features(model, examples[:, 0]).rows, examples)
        return model, History()

    def features(self, model: RandomRGCN, entities: Ids) -> HeadInputs:
        field = receptive_field(self.graph, entities, self.settings.graph.layers + 1)
        rows = np.asarray(_encode(model, field))[: len(entities)]
        return HeadInputs(rows, self.graph.fact_degrees[entities] > 0)


def _shaping(settings: Settings) -> Settings:
    """Runs that differ only in other settings share one compiled initialiser."""
    return Settings(graph=settings.graph, own=settings.own)


@jax.jit
@jax.default_matmul_precision("highest")
def _encode(model: Any, field: Field) -> jax.Array:
    return model(field)
