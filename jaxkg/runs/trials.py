"""Choosing the penalty's weight, which no one value suits.

Sparse, noisy graphs want a strong penalty and dense, regular ones a weak one. The
graph's density gives a first guess, and short trials on validation data correct it.
"""

import dataclasses

import numpy as np

from jaxkg.progress import say
from jaxkg.runs.link_setup import LinkSetup
from jaxkg.training.links import link_knobs
from jaxkg.training.loop import fit

_LADDER = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2)
_SHORTER = 7  # A trial is this many times shorter than the run.
# A weak penalty learns sooner, so in a short trial it must win by this share.
_HANDICAP = 0.01


def choose_penalty_weight(setup: LinkSetup) -> float:
    """Climbs the ladder from the guess while validation MRR rises."""
    facts, entities = len(setup.dataset.train), len(setup.dataset.entities)
    guess = 0.01 * (entities**2 / facts) ** 0.25
    start = best = int(np.argmin(np.abs(np.log(np.divide(_LADDER, guess)))))
    task = setup.task()
    plan = setup.plan(task)
    epochs = plan.total_steps // task.steps_per_epoch // _SHORTER
    if not epochs or task.validate is None:
        return _LADDER[start]
    steps = epochs * task.steps_per_epoch
    plan = dataclasses.replace(plan, total_steps=steps, validate_every=epochs)

    def trial(rung: int) -> float:
        settings = setup.settings.updated({"train.penalty_weight": _LADDER[rung]})
        weighted = dataclasses.replace(task, weights=link_knobs(settings))
        mrr = fit(setup.new_model(), weighted, plan, title="Trial")[1].best_score or 0
        say(f"Trial of penalty weight {_LADDER[rung]:g}: validation MRR {mrr:.4f}")
        return mrr * (1 + _HANDICAP) ** rung

    best_score = trial(start)
    for direction in (-1, 1):
        while 0 <= (rung := best + direction) < len(_LADDER):
            if (score := trial(rung)) <= best_score:
                break
            best, best_score = rung, score
        if best != start:
            break
    return _LADDER[best]
