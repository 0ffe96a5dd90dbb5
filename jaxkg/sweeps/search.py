"""A search with Optuna. Its study is rebuilt from the trials' records at each use.

Optuna's own storage needs a database or file locks, which a bucket lacks. The records
also resume with the trials, and are shared by the tasks of a job array.
"""

import contextlib
import functools
import importlib.util
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from jaxkg.classify.job import METHODS
from jaxkg.config.settings import Settings
from jaxkg.errors import JaxkgError
from jaxkg.sweeps.folder import Record
from jaxkg.sweeps.grid import Grid, Range, Values, spelled

_RANDOM_DRAWS = 5  # Before the sampler has enough trials to learn from.
_STARTUP_TRIALS, _WARMUP_VALIDATIONS = 3, 3
_ATTEMPTS, _GUIDED = 200, 10  # Draws to find new, valid values; TPE makes the first.


def require_optuna() -> None:
    if not importlib.util.find_spec("optuna"):
        raise JaxkgError("A search needs Optuna: install jaxkg's `search` extra.")


def default_space(settings: Settings) -> Grid:
    """The rate and the weights: what matters most, and compiles nothing new."""
    method, rate = settings.classifier.method, settings.train.learning_rate
    if method and not METHODS[method].is_trained:
        raise JaxkgError(f"{method} has no rate to search for. Name fields in --grid.")
    space: Grid = {
        "train.learning_rate": Range(rate / 5, rate * 5),
        "symcl.weight": [0.0, 0.001, 0.01, 0.1],
    }
    if settings.train.penalty != "none":
        space["train.penalty_weight"] = Range(1e-4, 0.2)
    return space


def draw(
    space: Grid,
    earlier: Sequence[Record],
    metric: str,
    seed: Sequence[int],
    check: Callable[[Values], Any] = lambda values: None,
) -> Values:
    """New values that `check` takes, guided by the earlier trials' validation."""
    tried = [_params(record["values"], space) for record in earlier]
    seeds = np.random.SeedSequence(seed).generate_state(_ATTEMPTS).tolist()
    with _study(space, earlier, metric) as (optuna, study):
        guided = functools.partial(
            optuna.samplers.TPESampler, n_startup_trials=_RANDOM_DRAWS
        )
        for attempt, own in enumerate(seeds):
            sampler = guided if attempt < _GUIDED else optuna.samplers.RandomSampler
            study.sampler = sampler(seed=own)
            params = study.ask(_distributions(optuna, space)).params
            values = {field: _value(params[field], space[field]) for field in space}
            with contextlib.suppress(JaxkgError):
                check(values)
                if _params(values, space) not in tried:
                    break
    return values


def pruner(
    space: Grid, earlier: Sequence[Record], metric: str
) -> Callable[[list[float]], bool]:
    """Whether a trial's validations so far are all below the median of the others'."""
    with _study(space, earlier, metric) as (optuna, study):
        study.pruner = optuna.pruners.MedianPruner(_STARTUP_TRIALS, _WARMUP_VALIDATIONS)
        trial = study.ask()

    def is_hopeless(curve: list[float]) -> bool:
        trial.report(max(curve), len(curve) - 1)
        return trial.should_prune()

    return is_hopeless


@contextlib.contextmanager
def _study(space: Grid, earlier: Sequence[Record], metric: str) -> Iterator[Any]:
    import optuna

    verbosity, states = optuna.logging.get_verbosity(), optuna.trial.TrialState
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        study = optuna.create_study(direction="maximize")
        for record in earlier:
            if record["status"] == "started":
                continue
            # The sampler ignores failed trials but avoids pruned ones, so say pruned.
            score = record.get("valid", {}).get(metric)
            study.add_trial(
                optuna.trial.create_trial(
                    state=states.PRUNED if score is None else states.COMPLETE,
                    value=score,
                    params=_params(record["values"], space),
                    distributions=_distributions(optuna, space),
                    intermediate_values=dict(enumerate(record.get("curve", ()))),
                )
            )
        yield optuna, study
    finally:
        optuna.logging.set_verbosity(verbosity)


def _distributions(optuna: Any, space: Grid) -> dict[str, Any]:
    kinds = optuna.distributions

    def distribution(axis: list[Any] | Range) -> Any:
        if not isinstance(axis, Range):
            return kinds.CategoricalDistribution(list(map(spelled, axis)))
        whole = isinstance(axis.low, int)
        kind = kinds.IntDistribution if whole else kinds.FloatDistribution
        return kind(*axis, log=0 < 10 * axis.low <= axis.high)

    return {field: distribution(axis) for field, axis in space.items()}


def _params(values: Values, space: Grid) -> dict[str, Any]:
    """As Optuna holds them: a choice by its spelling."""
    return {
        field: values[field] if isinstance(axis, Range) else spelled(values[field])
        for field, axis in space.items()
    }


def _value(param: Any, axis: list[Any] | Range) -> Any:
    if not isinstance(axis, Range):
        return next(value for value in axis if spelled(value) == param)
    if isinstance(param, int):
        return param
    return min(max(float(f"{param:.3g}"), axis.low), axis.high)
