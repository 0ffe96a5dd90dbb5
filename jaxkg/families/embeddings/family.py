"""The family of models that give each entity one vector."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import jax
import numpy as np
from jaxtyping import Float, Int

from jaxkg import sharding
from jaxkg.config.settings import Settings
from jaxkg.data.dataset import Dataset, Triples
from jaxkg.data.degrees import end_counts
from jaxkg.families.base import Family, with_entity_rows
from jaxkg.families.embeddings import settings as rules
from jaxkg.families.embeddings.batches import LinkBatches
from jaxkg.families.embeddings.build import new_link_predictor
from jaxkg.families.embeddings.densifier import Densifier
from jaxkg.families.embeddings.model import Encoded, LinkPredictor
from jaxkg.families.embeddings.objective import LinkObjective, hyperparameters_of
from jaxkg.families.embeddings.phrases import Embedded
from jaxkg.families.embeddings.trials import choose_penalty_weight
from jaxkg.families.embeddings.updating import learn_new_facts
from jaxkg.graph.messages import MessageGraph
from jaxkg.graph.subgraphs import densified_among
from jaxkg.ranking.ranker import Ranker
from jaxkg.ranking.scan_ranker import ScanRanker
from jaxkg.store.folder import RunFolder
from jaxkg.store.history import History
from jaxkg.text.stored import StoredText
from jaxkg.training.loop import Feed, Task, fit
from jaxkg.training.memory import announce_memory

# A refit that continues takes a quarter of the epochs, at this share of the rate.
_CONTINUED, _REFIT_SHORTER, _REFIT_RATE = ("adagrad", "linear"), 4, 0.5


@dataclass
class Embeddings(Family):
    """A table or frozen text features, optional graph layers, and a scorer."""

    features: Float[np.ndarray, "entities width"] | None = None
    text: StoredText | None = None
    measured: LinkPredictor | None = None  # In a refit: the weights that it continues.
    _kept: Embedded | None = field(default=None, init=False, repr=False)

    @classmethod
    def applies(cls, settings: Settings) -> bool:
        return True

    check = staticmethod(rules.check)
    unread = staticmethod(rules.unread)

    @classmethod
    def choose(cls, settings: Settings, dataset: Dataset) -> Settings:
        return super().choose(rules.choose(settings, dataset), dataset)

    @classmethod
    def shortened(cls, settings: Settings, dataset: Dataset) -> Settings:
        return rules.shortened(settings, cls.choose(settings, dataset), dataset)

    def text_vectors(self, model: LinkPredictor) -> Any:
        return self.features

    def prepare(self, folder: RunFolder) -> None:
        announce_memory(self.settings, self.dataset)
        if self.reads_text:
            texts = self.dataset.entities.texts()
            StoredText(self.settings, folder).make(texts, self.pool, encodes=True)
        self.open(folder)
        if self.settings.train.penalty_weight is None:
            task = self.task()
            weight = choose_penalty_weight(
                self.init, task, self.plan(task), self.dataset, folder
            )
            self.settings = self.settings.updated({"train.penalty_weight": weight})
            folder.write_settings(self.settings)

    def open(self, folder: RunFolder) -> None:
        if self.reads_text:
            self.text = StoredText(self.settings, folder)
            self.features = self.text.features()

    def save(self, folder: RunFolder) -> None:
        if self.text:
            self.text.copy_to(folder, self.features)

    def summary(self) -> str:
        return rules.summary(self.settings)

    @property
    def reads_text(self) -> bool:
        return bool(self.settings.text.model)

    @functools.cached_property
    def degrees(self) -> Int[np.ndarray, " entities"]:
        return end_counts(self.dataset.train, len(self.dataset.entities))

    @property
    def pool(self) -> Int[np.ndarray, " pool"]:
        """The entities that training may touch.

        A table's unseen rows serve as negatives, as in the benchmarks' protocol. With
        text that would teach the model that the very entities it is to find are wrong.
        """
        return np.flatnonzero((self.degrees > 0) | (not self.reads_text)).astype("i4")

    @property
    def densifier(self) -> Densifier:
        def outputs(model: LinkPredictor) -> Any:
            return self.encode(model).candidates.vectors

        graph = self.settings.graph
        return Densifier(graph, self.degrees, self.pool, self.features, outputs)

    def init(self) -> LinkPredictor:
        features = jax.tree.map(sharding.split, self.features)
        model = self._built(features, self.densifier.training_room)
        if self.densifier.is_fixed:
            self.densifier.refresh(model)
        return model

    def abstract(self) -> LinkPredictor:
        return jax.eval_shape(self._built, self.features)

    def _built(self, features: Any, room: int | None = None) -> LinkPredictor:
        room = self.densifier.room if room is None else room
        counts = len(self.dataset.entities), len(self.dataset.relations)
        return new_link_predictor(self.settings, *counts, features, room)

    @functools.cached_property
    def _batches(self) -> LinkBatches:
        """Slow to index on a large graph, so the trials and the fit share them."""
        return LinkBatches(self.dataset.graph, self.pool, self.settings)

    def task(self, batches: LinkBatches | None = None) -> Task[LinkPredictor]:
        settings, pool, densifier = self.settings, self.pool, self.densifier
        batches = batches or self._batches

        def feed(model: LinkPredictor) -> Feed:
            graph = self.graph(model)
            if graph is None or settings.graph.sampling != "whole":
                return Feed(batches.over(graph))
            in_use = np.isin(np.arange(graph.entity_count), pool)
            return Feed(batches.over(graph), graph.whole()._replace(outputs=in_use))

        refreshes = densifier.room and not densifier.is_fixed
        return Task(
            LinkObjective.of(settings),
            batches.steps_per_epoch,
            feed,
            hyperparameters_of(settings),
            validate=self.validate if len(self.evaluator.validation_sample) else None,
            refresh=densifier.refresh if refreshes else None,
            refresh_every=settings.graph.densify_every,
            row_sparse=batches.is_sparse,
        )

    def fit(
        self, replay: tuple[float, ...] = (), **options: Any
    ) -> tuple[Any, History]:
        if self.measured is None:
            fitted = super().fit(replay, **options)
        else:
            task = self.task()
            plan, steps = self.plan(task), task.steps_per_epoch
            steps *= -(-len(replay) // _REFIT_SHORTER)
            plan = replace(
                plan,
                total_steps=min(steps, plan.total_steps),
                learning_rate=_REFIT_RATE * plan.learning_rate,
            )
            fitted, self.measured = fit(self.measured, task, plan, **options), None
        del self._batches  # Evaluation needs the memory.
        return fitted

    def for_refit(self, model: LinkPredictor) -> Self:
        """Under the reasoner, a table goes on from the measured weights.

        It then learns the added facts less well, but the reasoner counts those itself.
        """
        family, settings = super().for_refit(model), self.settings
        continues = (
            settings.model.paths
            and settings.graph.encoder == "none"
            and (settings.train.optimizer, settings.train.schedule) == _CONTINUED
            and settings.data.split != "entities"
            and len(family.dataset.train) < 1.3 * len(self.dataset.train)
        )
        return replace(family, measured=model) if continues else family

    def finish(self, model: LinkPredictor) -> None:
        self.densifier.renew(model)

    def graph(self, model: LinkPredictor) -> MessageGraph | None:
        """What the model's graph layers read, if it has any."""
        if model.encoder is None:
            return None
        reads_edges = self.settings.graph.encoder != "mlp"
        return MessageGraph(
            self.dataset.train[: None if reads_edges else 0],
            len(self.dataset.entities),
            len(self.dataset.relations),
            similar=None if model.similar is None else np.array(model.similar[...]),
        )

    def encode(self, model: LinkPredictor) -> Encoded:
        """Every entity's output vector, over the whole graph."""
        graph = self._ranking_graph(model)
        if graph is None and model.joined is None:
            return model()  # Its own tables: not copied, and still split.
        return _encode(model, graph and graph.whole())

    def _ranking_graph(self, model: LinkPredictor) -> MessageGraph | None:
        graph = self.graph(model)
        if graph and self.settings.graph.densifies_subgraphs:  # It has spare edges.
            everyone = np.arange(graph.entity_count)
            graph = densified_among(graph, everyone, self.settings.graph.densify_degree)
        return graph

    def bind(self, model: LinkPredictor | Embedded) -> Ranker:
        if isinstance(model, Embedded):
            return ScanRanker(model.encoded)
        return ScanRanker(self.encode(model))

    def over(self, dataset: Dataset) -> Self:
        features = self.features
        if features is not None and dataset.entities is not self.dataset.entities:
            ids = self.dataset.entities.ids(dataset.entities.labels)
            features = features[ids]
            if len(new := np.flatnonzero(ids < 0)):
                assert self.text
                features[new] = self.text.encode(dataset.entities.texts(new))
        return replace(self, dataset=dataset, features=features)

    def adopt(self, model: LinkPredictor, old: Self) -> LinkPredictor:
        model = self._with_rows(model, old)
        self.densifier.clear(model)
        self.densifier.renew(model)
        return model

    def adopt_phrases(self, model: LinkPredictor | Embedded, old: Self) -> Embedded:
        assert self.features is not None
        embedded = model if isinstance(model, Embedded) else old._embedded(model)
        new = self.features[len(old.dataset.entities) :]
        return embedded.with_phrases(new, old.densifier)

    def _embedded(self, model: LinkPredictor) -> Embedded:
        """Made for the first phrase, and kept for all that follow."""
        if self._kept is None or self._kept.model is not model:
            if model.similar is not None and (graph := self._ranking_graph(model)):
                self._kept = Embedded.densified(model, graph, self.densifier)
            else:
                self._kept = Embedded(model, self.encode(model))
        return self._kept

    def _with_rows(self, model: LinkPredictor, old: Self) -> LinkPredictor:
        ids = self.old_ids(old)
        model, new = with_entity_rows(model, ids), np.flatnonzero(ids < 0)
        if self.features is not None and len(new):
            table = model.text_table
            table[...] = table[...].at[new].set(self.features[new])
        return model

    def update(
        self,
        model: LinkPredictor,
        old: Self,
        facts: Triples,
        given: Mapping[str, Any],
        freeze: bool,
        minor: bool,
        **options: Any,
    ) -> tuple[Any, History]:
        return learn_new_facts(self, model, old.dataset, facts, given, freeze, options)


@jax.jit
@jax.default_matmul_precision("highest")
def _encode(model: LinkPredictor, edges: Any) -> Encoded:
    return sharding.pinned(sharding.joined(model)(edges))
