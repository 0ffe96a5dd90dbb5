"""Joins a dataset and settings into the model, task and plan that the trainer takes."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Int

from jaxkg import sharding
from jaxkg.config.settings import Settings
from jaxkg.data.dataset import Dataset
from jaxkg.data.degrees import end_counts
from jaxkg.evaluation.evaluator import Evaluator
from jaxkg.families.embeddings.batches import LinkBatches
from jaxkg.families.embeddings.build import build_link_predictor, scorer_class
from jaxkg.families.embeddings.model import Encoded, LinkPredictor
from jaxkg.families.embeddings.objective import LinkObjective, link_knobs
from jaxkg.families.paths import family as paths
from jaxkg.graph.messages import MessageGraph
from jaxkg.graph.ragged import padded
from jaxkg.ranking.metrics import rank_metrics
from jaxkg.ranking.neighbours import similarity_edges
from jaxkg.ranking.rescored import Rescored
from jaxkg.training.loop import Feed, Plan, Task
from jaxkg.training.optimizers import Optimizer


@dataclass(frozen=True)
class LinkSetup:
    """A model of `dataset.train`. Nothing here but `validate` reads another split."""

    dataset: Dataset
    settings: Settings
    features: Any = None  # With a frozen text model: (entities, width) numbers.

    def with_all_facts(self) -> "LinkSetup":
        return replace(self, dataset=self.dataset.pooled())

    @functools.cached_property
    def taught(self) -> "LinkSetup":
        """What the model trains on: all but the facts that paths are weighed on."""
        if not self.settings.model.paths:
            return self
        facts = self.dataset.train
        aside = paths.set_aside(len(facts))
        untaught = np.vstack([self.dataset.test, facts[aside]])  # Still filtered.
        dataset = replace(self.dataset, train=facts[~aside], test=untaught)
        return replace(self, dataset=dataset)

    @functools.cached_property
    def degrees(self) -> Int[np.ndarray, " entities"]:
        return end_counts(self.dataset.train, len(self.dataset.entities))

    @property
    def pool(self) -> Int[np.ndarray, " pool"]:
        """The entities that training may touch.

        A table's unseen rows serve as negatives, as in the benchmarks' protocol. With
        text that would teach the model that the very entities it is to find are wrong.
        """
        inductive = self.settings.text.model
        used = self.degrees > 0 if inductive else np.ones(len(self.degrees), bool)
        return np.flatnonzero(used).astype(np.int32)

    @property
    def wanted_edges(self) -> Int[np.ndarray, " entities"]:
        """How many similarity edges each entity may receive."""
        graph = self.settings.graph
        if graph.similarity_threshold is not None:
            return np.full(len(self.degrees), graph.densify_degree)
        return np.maximum(0, graph.densify_degree - self.degrees)

    @property
    def slowdown(self) -> float:
        """About how many times longer a query takes than its dot products."""
        return 5 if self.settings.model.paths else 1

    def new_model(self) -> LinkPredictor:
        model = self._build(jax.tree.map(sharding.split, self.features))
        if self.settings.graph.similarity_threshold is not None:
            self._link_similar(model, self.features, self.pool)
        return model

    def abstract_model(self) -> LinkPredictor:
        return jax.eval_shape(self._build, self.features)

    def _build(self, features: Any) -> LinkPredictor:
        return _built(
            self.settings.seed,
            features,
            # Runs that differ only in the rest share one compiled initialiser.
            Settings(model=self.settings.model, graph=self.settings.graph),
            (len(self.dataset.entities), len(self.dataset.relations)),
            int(self.wanted_edges.sum()),
            scorer_class(self.settings.model.scorer),
        )

    def graph(self, model: LinkPredictor) -> MessageGraph | None:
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
        """All that scoring needs, of a finished model."""
        outputs = self.outputs(model)
        if model.paths is None:
            return outputs
        return Rescored.of(outputs, paths.path_term(model.paths, self.dataset))

    def outputs(self, model: LinkPredictor) -> Encoded:
        """Every entity's output vector, over the whole graph."""
        graph = self.graph(model)
        if graph is None and model.joined is None:
            return model()  # Its own tables: not copied, and still split.
        return _encode(model, graph and graph.whole())

    def finish(self, model: LinkPredictor) -> None:
        """Readies a model that has trained on `taught` to answer over this graph."""
        if model.paths is not None:
            assert self.features is not None
            taught, seed = self.taught, self.settings.seed
            taught.densify(model, among=self.pool)
            datasets = taught.dataset, self.dataset
            outputs = taught.outputs(model)
            paths.weigh(model.paths, outputs, *datasets, self.features, seed)
        self.densify(model)

    def settle(self, model: LinkPredictor) -> None:
        """Readies a model that knew another graph to answer over this one."""
        if room := int(self.wanted_edges.sum()):
            model.similar = nnx.Variable(jnp.full((room, 2), -1, jnp.int32))
            self.densify(model)
        if model.paths is not None:
            everyone = np.arange(len(self.degrees))
            paths.admit(model.paths, self.dataset, self.features, everyone)

    def welcome(
        self, model: LinkPredictor, old: LinkPredictor, new: Int[np.ndarray, " new"]
    ) -> None:
        """Readies a copy of `old` with appended entities. No other vector changes."""
        senders = np.arange(new[0])
        if old.similar is not None:
            model.similar = old.similar
            edges = self.similarity_edges(self.compared_vectors(model), new, senders)
            model.similar = nnx.Variable(jnp.vstack([old.similar[...], edges]))
        if model.paths is not None:
            paths.add_alike(model.paths, self.features, new, senders)

    def densify(self, model: LinkPredictor, among: np.ndarray | None = None) -> None:
        """Renews the model's similarity edges, among some entities or all of them."""
        if model.similar is None:
            return
        everyone = np.arange(len(self.degrees))
        vectors = self.compared_vectors(model)
        self._link_similar(model, vectors, everyone if among is None else among)

    def compared_vectors(self, model: LinkPredictor) -> Any:
        """What similarity is measured on: the outputs, or for fixed edges the texts."""
        if self.settings.graph.similarity_threshold is None:
            return self.outputs(model).candidates.vectors
        return self.features

    def similarity_edges(
        self, vectors: Any, receivers: np.ndarray, senders: np.ndarray
    ) -> Int[np.ndarray, "edges 2"]:
        wanted = np.zeros_like(self.degrees)
        wanted[receivers] = self.wanted_edges[receivers]
        least = self.settings.graph.similarity_threshold
        return similarity_edges(
            np.asarray(vectors), wanted, senders, least_cosine=least
        )

    def _link_similar(self, model: Any, vectors: Any, among: np.ndarray) -> None:
        edges = self.similarity_edges(vectors, among, among)
        room = int(self.wanted_edges.sum())
        edges = sharding.fed(padded(edges, room, -1))
        model.similar = nnx.Variable(edges) if room else None

    def task(self) -> Task[LinkPredictor]:
        dataset, settings, pool = self.dataset, self.settings, self.pool
        batches = LinkBatches(
            dataset.train, pool, len(dataset.entities), len(dataset.relations), settings
        )

        def feed(model: LinkPredictor) -> Feed:
            graph = self.graph(model)
            if graph is None or settings.graph.sampling != "whole":
                return Feed(batches.over(graph))
            in_use = np.isin(np.arange(graph.entity_count), pool)
            return Feed(batches.over(graph), graph.whole()._replace(outputs=in_use))

        fixed = settings.graph.similarity_threshold is not None
        refreshes = self.wanted_edges.any() and not fixed
        return Task(
            LinkObjective.of(settings),
            batches.steps_per_epoch,
            feed,
            link_knobs(settings),
            validate=self.validate if len(self._validation) else None,
            refresh=functools.partial(self.densify, among=pool) if refreshes else None,
            refresh_every=settings.graph.densify_every,
        )

    def plan(self, task: Task) -> Plan:
        train = self.settings.train
        assert train.epochs and train.precision and self.settings.eval.every
        steps = train.epochs * task.steps_per_epoch
        return Plan(
            Optimizer.of(train),
            train.learning_rate,
            min(steps, train.max_steps or steps),
            train.precision,
            self.settings.eval.every,
            train.patience,
            train.checkpoint_seconds,
        )

    @functools.cached_property
    def evaluator(self) -> Evaluator:
        return Evaluator(self.dataset, self.settings.eval)

    @functools.cached_property
    def _validation(self) -> Int[np.ndarray, "triples 3"]:
        triples = self.evaluator.reported(self.dataset.valid)
        shuffled = np.random.default_rng(0).permutation(triples)
        return shuffled[: self.settings.eval.sample]

    def validate(self, model: LinkPredictor) -> dict[str, float]:
        self.densify(model)
        ranks = self.evaluator.ranks(self.outputs(model), self._validation)
        metrics = rank_metrics(ranks.mean)
        return {f"valid_{name}": metrics[name] for name in ("mrr", "hits@1", "hits@10")}


@functools.partial(jax.jit, static_argnums=(2, 3, 4, 5))
def _built(
    seed: int,
    features: Any,
    settings: Settings,
    counts: tuple[int, int],
    edges: int,
    scorer: type,  # Only a key to the compilation: a name may be registered again.
) -> LinkPredictor:
    """One compiled program, where eager initialisers would compile dozens."""
    features = sharding.joined(features)
    model = build_link_predictor(
        settings, *counts, features=features, similarity_edges=edges, seed=seed
    )
    return sharding.placed(model)


@jax.jit
@jax.default_matmul_precision("highest")
def _encode(model: LinkPredictor, edges: Any) -> Encoded:
    return sharding.pinned(sharding.joined(model)(edges))
