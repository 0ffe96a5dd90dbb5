"""The short training that an update is: the new facts, mixed with some old ones."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from flax import nnx

from jaxkg.answers.answerer import Trained
from jaxkg.data.dataset import Triples
from jaxkg.data.encoding import keys
from jaxkg.families.embeddings.family import LinkSetup
from jaxkg.families.embeddings.growing import paces, starting_model
from jaxkg.families.embeddings.model import LinkPredictor
from jaxkg.families.paths import family as paths
from jaxkg.graph.index import Graph
from jaxkg.graph.messages import MessageGraph
from jaxkg.progress import say
from jaxkg.store.history import History
from jaxkg.store.stages import Stage
from jaxkg.training.loop import Feed, fit

_OLD_PACE = 0.03  # The share of the learning rate at which old weights move.
_REPLAYED = 0.5  # Old facts for each new one.
_LEAST_REPLAYED = 2000

_BUDGET = 0.07  # Of the first training's work.
_LEAST_EPOCHS, _LEAST_FACTS_SEEN = 3, 50_000


@dataclass(frozen=True)
class _Lesson(LinkSetup):
    """Draws batches from `dataset.train`, a prefix of the facts that encoders read."""

    whole: Any = None

    @functools.cached_property
    def degrees(self) -> np.ndarray:
        return self.whole.degrees

    def graph(self, model: LinkPredictor) -> MessageGraph | None:
        return self.whole.graph(model)


def learn(
    old: Trained,
    setup: LinkSetup,
    facts: Triples,
    given: Mapping[str, Any],
    freeze: bool,
    stage: Stage,
) -> tuple[LinkPredictor, History]:
    """Trains the old model on `facts`, the new ones among the setup's."""
    dataset, settings = setup.dataset, setup.settings
    counts = len(dataset.entities), len(dataset.relations)
    others = dataset.train[~np.isin(keys(dataset.train, *counts), keys(facts, *counts))]
    train = np.vstack([facts, np.random.default_rng(settings.seed).permutation(others)])
    replayed = max(_LEAST_REPLAYED, int(_REPLAYED * len(facts)))
    taught = train[: len(facts) + replayed]

    assert settings.train.epochs
    affordable = max(_BUDGET * settings.train.epochs * len(train), _LEAST_FACTS_SEEN)
    epochs = min(
        max(round(affordable / len(taught)), _LEAST_EPOCHS), settings.train.epochs
    )
    chosen = {"train.epochs": epochs, "train.max_steps": None, "train.warmup_steps": 0}
    settings = settings.updated(chosen | dict(given))
    whole = dataclasses.replace(
        setup, dataset=dataclasses.replace(dataset, train=train)
    )
    part = dataclasses.replace(dataset, train=taught, valid=dataset.valid[:0])
    lesson = _Lesson(part, settings, setup.features, whole=whole)
    say(
        f"Training on {len(facts):,} new facts and {len(taught) - len(facts):,} old "
        f"ones for {settings.train.epochs} epochs{', old weights frozen' * freeze}."
    )

    task = lesson.task()
    pace = paces(old, setup, facts, 0 if freeze else _OLD_PACE)
    stands_for = len(others) / max(1, len(taught) - len(facts))
    feed = _weighted(task.feed, Graph(facts, *counts), stands_for)
    task = dataclasses.replace(task, feed=feed, weights=task.weights | {"pace": pace})
    model, history = fit(
        starting_model(old, setup),
        task,
        lesson.plan(task),
        title="Updating",
        checkpoints=stage.checkpoints,
    )
    if freeze:
        nnx.update(model, nnx.state(old.model, nnx.BatchStat))
    setup.densify(model)
    if model.paths is not None:  # Its weights stay, and it reads the larger graph.
        new = np.arange(len(old.dataset.entities), counts[0])
        paths.admit(model.paths, dataset, setup.features, new)
    return model, history


def _weighted(
    feed_of: Callable[[LinkPredictor], Feed], new: Graph, stands_for: float
) -> Callable[[LinkPredictor], Feed]:
    """Makes each old fact count for all the old ones that it stands for.

    They are where a new entity is the wrong answer. Without their full weight, new
    entities would crowd the answers to every query.
    """

    def weighted(model: LinkPredictor) -> Feed:
        feed = feed_of(model)

        def batch(step: int) -> Any:
            drawn = feed.batch(step)
            ends = np.stack([drawn.heads, drawn.tails])
            heads, tails = ends if drawn.entities is None else drawn.entities[ends]
            is_new = new.contains(heads, drawn.relations, tails)
            factors = np.where(is_new, 1, stands_for).astype(np.float32)
            return drawn._replace(weights=drawn.weights * factors)

        return dataclasses.replace(feed, batch=batch)

    return weighted
