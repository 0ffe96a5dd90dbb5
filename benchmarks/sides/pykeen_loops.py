"""PyKEEN, through its own training loops and evaluator.

It gets fused optimisers and, on a GPU, TF32 products and loader processes. Its ComplEx
goes without N3, which it would compute over the whole table at every step. It has
inverse relations, since a plain head query holds a queries × entities × dim array;
that also rules out PyKEEN's 1vsAll loop.
"""

import contextlib
import itertools
import logging
import multiprocessing
import time
from functools import partial
from typing import Any

import numpy as np
import pykeen
import torch
from pykeen import models, training
from pykeen.evaluation import RankBasedEvaluator
from pykeen.triples import CoreTriplesFactory

from jaxkg.data.dataset import Dataset
from sides.timing import Timing, Trials, summarised

ON_GPU = torch.cuda.is_available()
DEVICE = "cuda" if ON_GPU else "cpu"
SAMPLE = 2048  # Test triples that a CPU ranks.
# PyKEEN counts complex numbers where jaxkg counts real ones.
COMPLEX = partial(
    models.ComplEx, embedding_dim=256, loss="crossentropy", regularizer=None
)
ROTATE = partial(models.RotatE, embedding_dim=200, loss="nssa")
CONVE = partial(models.ConvE, embedding_dim=200, loss="bcewithlogits")
COMPGCN = partial(
    models.CompGCN,
    embedding_dim=200,
    loss="bcewithlogits",
    encoder_kwargs={
        "num_layers": 1,
        "layer_kwargs": {"composition": "circularcorrelation", "dropout": 0.1},
    },
)


def describe() -> str:
    device = torch.cuda.get_device_name() if ON_GPU else "cpu"
    return f"PyKEEN {pykeen.get_version()}, PyTorch {torch.__version__}, on {device}"


def trials(dataset: Dataset, rounds: int) -> Trials:
    logging.disable(logging.WARNING)
    multiprocessing.set_start_method("fork", force=True)  # Loaders start at once.
    torch.backends.cuda.matmul.allow_tf32 = True
    step = partial(time_steps, dataset, rounds)
    kvsall = training.LCWATrainingLoop
    yield "complex", "KvsAll", partial(step, COMPLEX, kvsall, 1024, optimizer="adagrad")
    sample = "whole test set" if ON_GPU else f"scaled from {SAMPLE} triples"
    yield "ranking", sample, partial(time_ranking, dataset)
    negatives = {"num_negs_per_pos": 64}
    sampled = partial(training.SLCWATrainingLoop, negative_sampler_kwargs=negatives)
    yield "rotate", "sLCWA", partial(step, ROTATE, sampled, 512, inverses=False)
    for case, model in [("conve", CONVE), ("compgcn", COMPGCN)]:
        yield case, "KvsAll", partial(step, model, kvsall, 128, label_smoothing=0.1)


def as_tensor(triples: np.ndarray) -> torch.Tensor:
    return torch.tensor(triples, dtype=torch.int64)


def factory(dataset: Dataset, inverses: bool) -> CoreTriplesFactory:
    counts = len(dataset.entities), len(dataset.relations)
    return CoreTriplesFactory(as_tensor(dataset.train), *counts, inverses)


class Enough(Exception):
    """Ends training in the middle of an epoch."""


class Clock(training.TrainingCallback):
    """Notes the time between batches. PyKEEN waits for each batch's loss itself."""

    def __init__(self, steps: int) -> None:
        super().__init__()
        self.steps, self.times = steps, [time.perf_counter()]

    def post_batch(self, *arguments: Any, **named: Any) -> None:
        self.times.append(time.perf_counter())
        if len(self.times) > self.steps:
            raise Enough


def time_steps(
    dataset: Dataset,
    rounds: int,
    make_model: Any,
    make_loop: Any,
    batch_size: int,
    *,
    optimizer: str = "adam",
    inverses: bool = True,
    label_smoothing: float = 0.0,
) -> Timing:
    facts = factory(dataset, inverses)
    loop = make_loop(
        model=make_model(triples_factory=facts, random_seed=0).to(DEVICE),
        triples_factory=facts,
        optimizer=optimizer,
        # Adagrad is fused on a CPU only.
        optimizer_kwargs={"fused": True} if optimizer == "adam" or not ON_GPU else {},
        automatic_memory_optimization=False,
    )
    steps = 16 if ON_GPU else 1
    clock = Clock(steps * (1 + (rounds if ON_GPU else min(rounds, 3))))
    with contextlib.suppress(Enough):
        loop.train(
            facts,
            batch_size=batch_size,
            label_smoothing=label_smoothing,
            num_workers=8 if ON_GPU else 0,
            pin_memory=ON_GPU,
            use_tqdm=False,
            callbacks=clock,
        )
    ends = clock.times[::steps]
    return summarised([b - a for a, b in itertools.pairwise(ends)], steps)


def time_ranking(dataset: Dataset) -> Timing:
    model = COMPLEX(triples_factory=factory(dataset, True), random_seed=0).to(DEVICE)
    known, batch_size = as_tensor(dataset.known), 2048 if ON_GPU else 256
    test = as_tensor(np.random.default_rng(0).permutation(dataset.test))

    def seconds(count: int) -> float:
        started = time.perf_counter()
        RankBasedEvaluator().evaluate(
            model,
            test[:count],
            batch_size=batch_size,
            use_tqdm=False,
            additional_filter_triples=known,
            do_time_consuming_checks=False,
        )
        return time.perf_counter() - started

    seconds(2)
    if ON_GPU:
        return Timing(seconds(len(test)))
    # Building the filter costs the same for any count, so that part is not scaled.
    fixed = seconds(2)
    return Timing(fixed + (seconds(SAMPLE) - fixed) * len(test) / SAMPLE)
