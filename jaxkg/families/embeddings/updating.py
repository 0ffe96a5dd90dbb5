"""The short training that an update is: the new facts, mixed with some old ones."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from flax import nnx

from jaxkg.data.dataset import Dataset, Triples
from jaxkg.families.embeddings.batches import LinkBatches
from jaxkg.families.embeddings.growing import grown_model, rate_shares
from jaxkg.families.embeddings.model import LinkPredictor
from jaxkg.graph.index import Graph
from jaxkg.progress import say
from jaxkg.store.history import History
from jaxkg.training.loop import Feed, fit

_OLD_RATE = 0.03  # The share of the learning rate at which old weights move.
_REPLAYED = 0.5  # Old facts for each new one.
LEAST_REPLAYED = 2000

_BUDGET = 0.07  # Of the first training's work.
_LEAST_EPOCHS, _LEAST_FACTS_SEEN = 3, 50_000


def learn_new_facts(
    family: Any,
    old: LinkPredictor,
    before: Dataset,
    facts: Triples,
    given: Mapping[str, Any],
    freeze: bool,
    options: Mapping[str, Any],
) -> tuple[LinkPredictor, History]:
    """Trains `old`, a model of `before`, on `facts`: the new ones of the family's."""
    dataset, settings = family.dataset, family.settings
    counts = len(dataset.entities), len(dataset.relations)
    new = Graph(facts, *counts)
    others = dataset.train[~new.contains(*dataset.train.T)]
    train = np.vstack([facts, np.random.default_rng(settings.seed).permutation(others)])
    drawn = train[: len(facts) + max(LEAST_REPLAYED, int(_REPLAYED * len(facts)))]

    affordable = max(_BUDGET * settings.train.epochs * len(train), _LEAST_FACTS_SEEN)
    epochs = max(round(affordable / len(drawn)), _LEAST_EPOCHS)
    chosen = {"train.epochs": min(epochs, settings.train.epochs)}
    chosen |= {"train.max_steps": None, "train.warmup_steps": 0}
    settings = settings.updated(chosen | dict(given))
    say(
        f"Training on {len(facts):,} new facts and {len(drawn) - len(facts):,} old "
        f"ones for {settings.train.epochs} epochs{', old weights frozen' * freeze}."
    )

    # Encoders read all of `train`. Batches hide facts by their rows, so `drawn` leads.
    reordered = dataclasses.replace(dataset, train=train, valid=dataset.valid[:0])
    learner = dataclasses.replace(family, dataset=reordered, settings=settings)
    task = learner.task(LinkBatches(Graph(drawn, *counts), learner.pool, settings))
    model = grown_model(learner.init(), old, before, dataset)
    learner.densifier.refresh(model)
    shares = rate_shares(model, old, before, dataset, facts, 0 if freeze else _OLD_RATE)
    task = dataclasses.replace(
        task,
        feed=_weighted(task.feed, new, len(others) / max(1, len(drawn) - len(facts))),
        hyperparameters=task.hyperparameters | {"rate_shares": shares},
    )
    model, history = fit(model, task, learner.plan(task), title="Updating", **options)
    if freeze:
        nnx.update(model, nnx.state(old, nnx.BatchStat))
    family.densifier.renew(model)
    return model, history


def _weighted(
    feed_of: Callable[[LinkPredictor], Feed], new: Graph, stands_for: float
) -> Callable[[LinkPredictor], Feed]:
    """Makes each replayed fact count for all the old ones that it stands for.

    Old facts are where a new entity is a wrong answer. Without their full weight, new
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
