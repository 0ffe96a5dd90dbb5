"""PyKEEN, through its own training loops and evaluator.

It gets fused optimisers, no constraints and, on a GPU, TF32 products and loader
processes. Against all entities it runs KvsAll with inverse relations, since a plain
head query holds a queries × entities × dim array; that rules out its 1vsAll loop. Its
own regularisers weigh all entities alike, so N3 is added to that loop here.
"""

import contextlib
import itertools
import logging
import multiprocessing
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from pykeen import models, training
from pykeen.evaluation import RankBasedEvaluator
from pykeen.triples import CoreTriplesFactory

from benchmarks.harness import Timing, seconds_of, summarised
from benchmarks.sides import Course, Tables, read
from jaxkg.config.settings import Settings
from jaxkg.data.dataset import Dataset

ON_GPU = torch.cuda.is_available()
SAMPLE = 2048  # Test triples that a CPU ranks.
SMALL = {"std": 1e-3}
LOSSES = {
    "softmax": "crossentropy",
    "bce": "bcewithlogits",
    "adversarial": "nssa",
    "softplus": "softplus",
}
# By encoder, or else by scorer: the model, and the real numbers in one of its numbers.
MODELS = {
    "complex": (
        partial(
            models.ComplEx,
            regularizer=None,
            entity_initializer=partial(torch.nn.init.normal_, **SMALL),
            relation_initializer=partial(torch.nn.init.normal_, **SMALL),
        ),
        2,
    ),
    "distmult": (
        partial(models.DistMult, regularizer=None, entity_constrainer=None),
        1,
    ),
    "rescal": (models.RESCAL, 1),
    "conve": (models.ConvE, 1),
    "transe": (partial(models.TransE, entity_constrainer=None), 1),
    "rotate": (models.RotatE, 2),
    "quate": (
        partial(models.QuatE, entity_regularizer=None, relation_regularizer=None),
        4,
    ),
    "rgcn": (
        partial(
            models.RGCN,
            num_layers=1,
            decomposition="block",
            decomposition_kwargs={"num_blocks": 20},
            edge_dropout=0.0,
        ),
        1,
    ),
    "compgcn": (
        partial(
            models.CompGCN,
            encoder_kwargs={
                "num_layers": 1,
                "layer_kwargs": {"composition": "circularcorrelation", "dropout": 0.1},
            },
        ),
        1,
    ),
}

logging.disable(logging.WARNING)
multiprocessing.set_start_method("fork", force=True)  # Loaders start at once.
torch.backends.cuda.matmul.allow_tf32 = True


def as_tensor(triples: np.ndarray) -> torch.Tensor:
    return torch.tensor(triples, dtype=torch.int64)


def build(dataset: Dataset, settings: Settings) -> tuple[Any, CoreTriplesFactory]:
    counts = len(dataset.entities), len(dataset.relations)
    inverses = settings.model.reciprocal
    facts = CoreTriplesFactory(as_tensor(dataset.train), *counts, inverses)
    make, reals = MODELS.get(settings.graph.encoder) or MODELS[settings.model.scorer]
    model = make(
        triples_factory=facts,
        embedding_dim=settings.model.dim // reals,
        loss=LOSSES[settings.train.loss],
        random_seed=settings.seed,
    )
    return model.to("cuda" if ON_GPU else "cpu"), facts


class WithN3(training.LCWATrainingLoop):
    """Penalises each query's head, its relation, and on average one of its answers."""

    def __init__(self, *, weight: float, **options: Any) -> None:
        super().__init__(**options)
        self.weight = weight

    def _process_batch(self, batch: Any, *arguments: Any, **named: Any) -> torch.Tensor:
        model, device = self.model, self.model.device
        (heads, relations), answers = batch["pairs"].to(device).T, batch["target"]
        rows, tails = answers.to(device).nonzero().T
        chosen = torch.multinomial(1 / rows.bincount()[rows], len(heads), True)
        entities = model.entity_representations[0](torch.cat([heads, tails[chosen]]))
        factors = entities, model.relation_representations[0](relations)
        cubes = sum(factor.abs().pow(3).sum() for factor in factors) / len(heads)
        return super()._process_batch(batch, *arguments, **named) + self.weight * cubes


def train_while(goes_on: Callable[[Any], bool], data: str, settings: Settings) -> None:
    """Asks after each batch, whose loss PyKEEN has then waited for."""

    class Enough(Exception):
        pass

    class Asking(training.TrainingCallback):
        def post_batch(self, *arguments: Any, **named: Any) -> None:
            if not goes_on(self.training_loop):
                raise Enough

    (model, facts), train = build(read(data), settings), settings.train
    make_loop = training.LCWATrainingLoop
    if train.penalty == "n3":
        make_loop = partial(WithN3, weight=train.penalty_weight)
    if train.regime == "sampled":
        sampler = {"num_negs_per_pos": train.negatives}
        make_loop = partial(training.SLCWATrainingLoop, negative_sampler_kwargs=sampler)
    fused = train.optimizer == "adam" or not ON_GPU  # Adagrad is fused on a CPU only.
    loop = make_loop(
        model=model,
        triples_factory=facts,
        optimizer=train.optimizer,
        optimizer_kwargs={"fused": fused, "lr": train.learning_rate}
        # The default would swamp the first gradients of small weights.
        | ({"eps": 1e-20} if train.optimizer == "adagrad" else {}),
        automatic_memory_optimization=False,
    )
    with contextlib.suppress(Enough):
        loop.train(
            facts,
            num_epochs=10**6,
            batch_size=train.batch_size,
            label_smoothing=train.label_smoothing,
            num_workers=8 if ON_GPU else 0,
            pin_memory=ON_GPU,
            use_tqdm=False,
            callbacks=Asking(),
        )


def time_steps(data: str, settings: Settings, rounds: int) -> Timing:
    """Building its model and its instances counts as no warm-up."""
    is_light = settings.train.regime == "sampled" and settings.graph.encoder == "none"
    is_quick = ON_GPU or is_light
    steps, rounds = (8, rounds) if is_quick else (1, min(rounds, 3))
    times: list[float] = []

    def goes_on(loop: Any) -> bool:
        times.append(time.perf_counter())
        return len(times) <= steps * rounds

    train_while(goes_on, data, settings)
    seconds = [b - a for a, b in itertools.pairwise(times[::steps])]
    return summarised([0.0, *seconds], steps)


def race(
    data: str, tries: list[Settings], launched: float | None, seconds: float
) -> list[Tables]:
    return [_raced(data, settings, Course(launched, seconds)) for settings in tries]


def _raced(data: str, settings: Settings, course: Course) -> Tables:
    last: list[Tables] = []

    def tables(model: Any) -> Tables:
        both = model.entity_representations[0](), model.relation_representations[0]()
        entities, relations = (
            torch.hstack([rows.real, rows.imag]).detach().cpu().numpy() for rows in both
        )
        # Each of its relations is followed by the inverse.
        return entities, np.vstack([relations[::2], relations[1::2]])

    def goes_on(loop: Any) -> bool:
        if not (left := course.stepped()):
            last.append(tables(loop.model))
        loop.optimizer.param_groups[0]["lr"] = left * settings.train.learning_rate
        return left > 0

    train_while(goes_on, data, settings)
    return last[0]


def time_ranking(data: str, settings: Settings, rounds: int) -> Timing:
    dataset = read(data)
    model, known = build(dataset, settings)[0], as_tensor(dataset.known)
    test = as_tensor(np.random.default_rng(0).permutation(dataset.test))

    def seconds(count: int) -> float:
        return seconds_of(
            lambda: RankBasedEvaluator().evaluate(
                model,
                test[:count],
                batch_size=2048 if ON_GPU else 256,
                use_tqdm=False,
                additional_filter_triples=known,
                do_time_consuming_checks=False,
            )
        )

    seconds(2)
    if ON_GPU:
        return Timing(float(np.median([seconds(len(test)) for _ in range(3)])))
    # Building the filter costs the same for any count, so that part is not scaled.
    fixed, sample = (np.median([seconds(n) for _ in range(3)]) for n in (2, SAMPLE))
    return Timing(float(fixed + (sample - fixed) * len(test) / SAMPLE))
