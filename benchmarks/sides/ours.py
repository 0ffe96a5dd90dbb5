"""jaxkg, through the trainer and the evaluator that `jaxkg train` uses."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.harness import Timing, seconds_of, summarised, timed
from benchmarks.sides import Tables, read
from jaxkg.config.files import read_preset
from jaxkg.config.settings import Settings
from jaxkg.data.dataset import Dataset
from jaxkg.families.embeddings.family import Embeddings
from jaxkg.families.embeddings.trials import guessed_penalty_weight
from jaxkg.graph.signed import with_inverses
from jaxkg.nn.products import product
from jaxkg.runs.train import LINKS
from jaxkg.training.hardware import fastest_precision as fastest_precision
from jaxkg.training.hardware import hardware as hardware
from jaxkg.training.loop import fit


def set_up(dataset: Dataset, settings: Settings) -> Embeddings:
    return Embeddings(LINKS.choose(settings, dataset), dataset)


def time_steps(data: str, settings: Settings, rounds: int) -> Timing:
    steps = 4 if settings.graph.sampling == "whole" else 16
    steps = steps if jax.default_backend() == "cpu" else 512
    family = set_up(read(data), settings)
    task, model = family.task(), family.init()
    feed = task.feed(model)
    plan = dataclasses.replace(family.plan(task), total_steps=(rounds + 1) * steps)
    # The history times each epoch, so a round poses as one. The batches do not change.
    task = dataclasses.replace(
        task, steps_per_epoch=steps, feed=lambda _: feed, validate=None, refresh=None
    )
    _, history = fit(model, task, plan)
    seconds = [row["seconds"] for row in history.epochs]
    return summarised(seconds, steps)


def time_products(data: str, settings: Settings, rounds: int) -> Timing:
    """A step's floor: the product that gives its logits, and the gradient's two."""
    dataset = read(data)
    settings = set_up(dataset, settings).settings
    train, dim = settings.train, settings.model.dim
    columns = train.negatives or len(dataset.entities)
    columns += 2 * len(dataset.relations) * bool(train.relation_prediction)
    sizes = [(train.batch_size, dim, columns), (train.batch_size, columns, dim)]
    sizes.append((dim, train.batch_size, columns))
    operands = [
        [jnp.ones(shape, train.precision) for shape in ((rows, inner), (inner, width))]
        for rows, inner, width in sizes
    ]
    multiply = jax.jit(lambda pairs: [product(*pair) for pair in pairs])
    return timed(lambda: jax.block_until_ready(multiply(operands)), 4 * rounds)


def time_ranking(data: str, settings: Settings, rounds: int) -> Timing:
    dataset = read(data)
    model = set_up(dataset, settings).init()

    def once() -> None:
        family = set_up(dataset, settings)  # A new one, so that the filter is rebuilt.
        family.evaluator.ranks(family.bind(model), dataset.test)

    return summarised([seconds_of(once) for _ in range(1 + rounds)])


def time_ranking_products(data: str, settings: Settings, rounds: int) -> Timing:
    """Ranking's floor: each distinct query against all entities, in float32."""
    dataset, dim, block = read(data), settings.model.dim, 1024
    asked = with_inverses(dataset.test, len(dataset.relations))[:, :2]
    operands = jnp.ones((block, dim)), jnp.ones((dim, len(dataset.entities)))
    multiply = jax.jit(product)
    seconds = timed(lambda: multiply(*operands).block_until_ready(), 4 * rounds).seconds
    return Timing(seconds * len(np.unique(asked, axis=0)) / block)


def settings_for_peer(data: str, against_all: bool) -> Settings:
    """The default's vectors, twice as wide, as a peer spends all its time on them."""
    dataset = read(data)
    chosen = LINKS.choose(Settings().updated(read_preset("hybrid")), dataset)
    return chosen.updated(
        {
            "model.paths": False,
            "model.dim": 2 * chosen.model.dim,
            "train.regime": "1vsall" if against_all else "shared",
            "train.negatives": chosen.train.negatives or 1024,
            "train.penalty_weight": guessed_penalty_weight(dataset),
        }
    )


def mrrs(data: str, settings: Settings, split: str, tries: list[Tables]) -> list[float]:
    """Of a peer's weights."""
    family = set_up(read(data), settings)
    model, evaluator, scores = family.init(), family.evaluator.of_split(split), []
    triples = family.dataset.test if split == "test" else evaluator.validation_sample
    for entities, relations in tries:
        model.source.vectors[...] = jnp.asarray(entities)
        model.relations[...] = jnp.asarray(relations)
        ranks = evaluator.ranks(family.bind(model), triples)
        scores.append(float(np.mean(1 / ranks.mean)))
    return scores
