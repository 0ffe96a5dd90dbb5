"""Choosing the penalty's weight, which no one value suits.

Sparse, noisy graphs want a strong penalty and dense, regular ones a weak one. The
graph's density gives a first guess, and short trials on validation data correct it.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxkg import cluster
from jaxkg.data.dataset import Dataset
from jaxkg.progress import say
from jaxkg.store.checkpoints import Checkpoints
from jaxkg.store.folder import RunFolder
from jaxkg.training.loop import Plan, Task, fit

_LADDER = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2)
_SHORTER = 7  # A trial is this many times shorter than the run.
# A weak penalty learns sooner, so in a short trial it must win by this share.
_HANDICAP = 0.01


def guessed_penalty_weight(dataset: Dataset) -> float:
    return round(0.01 * (len(dataset.entities) ** 2 / len(dataset.train)) ** 0.25, 4)


def choose_penalty_weight(
    init: Callable[[], Any], task: Task, plan: Plan, dataset: Dataset, folder: RunFolder
) -> float:
    """Climbs the ladder from the guess while validation MRR rises.

    The folder keeps each trial's checkpoints and then its result, for a resumed run.
    """
    guess = guessed_penalty_weight(dataset)
    start = best = int(np.argmin(np.abs(np.log(np.divide(_LADDER, guess)))))
    epochs = plan.total_steps // task.steps_per_epoch // _SHORTER
    if not epochs or task.validate is None:
        return _LADDER[start]
    steps = epochs * task.steps_per_epoch
    plan = dataclasses.replace(plan, total_steps=steps, validate_every=epochs)

    def measured(weight: float) -> float:
        hyper = task.hyperparameters | {"penalty": weight}
        _, history = fit(
            init,
            dataclasses.replace(task, hyperparameters=hyper),
            plan,
            title="Trial",
            checkpoints=Checkpoints(folder / "checkpoints" / f"trial-{weight:g}"),
        )
        return history.best_score or 0

    def trial(rung: int) -> float:
        name, results = f"{_LADDER[rung]:g}", folder.manifest().get("trials", {})
        if name not in results:
            results[name] = measured(_LADDER[rung])
            folder.note(trials=results)
            folder.discard("checkpoints")  # Nothing that trained earlier needs them.
            cluster.meet()
        say(f"Trial of penalty weight {name}: validation MRR {results[name]:.4f}")
        return results[name] * (1 + _HANDICAP) ** rung

    best_score = trial(start)
    for direction in (-1, 1):
        while 0 <= (rung := best + direction) < len(_LADDER):
            if (score := trial(rung)) <= best_score:
                break
            best, best_score = rung, score
        if best != start:
            break
    return _LADDER[best]
