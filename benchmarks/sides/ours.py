"""jaxkg, through the trainer and the evaluator that `jaxkg train` uses."""

import dataclasses
import time
from functools import partial

import flax
import jax

from jaxkg.config.settings import Settings
from jaxkg.data.dataset import Dataset
from jaxkg.runs.choices import choose_link_settings
from jaxkg.runs.hardware import fastest_precision
from jaxkg.runs.link_setup import LinkSetup
from jaxkg.training.loop import fit
from sides.timing import Timing, Trials, summarised

COMPLEX = {
    "model.scorer": "complex",
    "model.dim": 512,
    "train.batch_size": 1024,
    "train.regime": "1vsall",
    "train.penalty": "n3",
    "train.penalty_weight": 0.05,
}
SYMCL = COMPLEX | {"symcl.weight": 0.01, "symcl.hops": 1, "symcl.positives": 10}
ADAM = {"train.optimizer": "adam", "train.learning_rate": 0.001}
ROTATE = ADAM | {
    "model.scorer": "rotate",
    "model.dim": 400,
    "model.reciprocal": False,
    "train.batch_size": 512,
    "train.regime": "sampled",
    "train.negatives": 64,
    "train.loss": "adversarial",
}
KVSALL = ADAM | {
    "model.dim": 200,
    "train.batch_size": 128,
    "train.regime": "kvsall",
    "train.loss": "bce",
    "train.label_smoothing": 0.1,
}
CONVE = KVSALL | {"model.scorer": "conve", "model.entity_bias": True}
COMPGCN = KVSALL | {
    "model.scorer": "distmult",
    "graph.encoder": "compgcn",
    "graph.layers": 1,
    "graph.composition": "correlation",
    "graph.sampling": "whole",
}


def describe() -> str:
    device = jax.devices()[0].device_kind
    return f"JAX {jax.__version__}, Flax {flax.__version__}, on {device}"


def trials(dataset: Dataset, rounds: int) -> Trials:
    step, default = partial(time_steps, dataset, rounds), fastest_precision()
    yield "complex", default, partial(step, COMPLEX)
    if default != "float32":
        exact = COMPLEX | {"train.precision": "float32"}
        yield "complex", "float32", partial(step, exact)
    yield "symcl", "default pairs", partial(step, SYMCL)
    yield "symcl", "all anchors", partial(step, SYMCL | {"symcl.pairs": 0})
    yield "ranking", "float32", partial(time_ranking, dataset, rounds)
    yield "rotate", default, partial(step, ROTATE)
    yield "conve", default, partial(step, CONVE)
    yield "compgcn", default, partial(step, COMPGCN, cpu_steps=4)


def set_up(dataset: Dataset, values: dict) -> LinkSetup:
    return LinkSetup(dataset, choose_link_settings(Settings().updated(values), dataset))


def time_steps(
    dataset: Dataset, rounds: int, values: dict, cpu_steps: int = 16
) -> Timing:
    steps = cpu_steps if jax.default_backend() == "cpu" else 512
    setup = set_up(dataset, values)
    task = setup.task()
    plan = dataclasses.replace(setup.plan(task), total_steps=(rounds + 1) * steps)
    # The history times each epoch, so a round poses as one. The batches do not change.
    task = dataclasses.replace(task, steps_per_epoch=steps, validate=None)
    _, history = fit(setup.new_model(), task, plan)
    return summarised([row["seconds"] for row in history.epochs], steps)


def time_ranking(dataset: Dataset, rounds: int) -> Timing:
    model = set_up(dataset, COMPLEX).new_model()

    def once() -> float:
        started = time.perf_counter()
        setup = set_up(dataset, COMPLEX)  # A new one, so that the filter is rebuilt.
        setup.evaluator.ranks(setup.encode(model), dataset.test)
        return time.perf_counter() - started

    return summarised([once() for _ in range(1 + min(rounds, 3))])
