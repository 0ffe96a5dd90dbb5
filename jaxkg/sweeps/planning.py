"""From a command to a plan, refusing all that can be refused before training."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jaxkg.config.files import read_config, read_preset, read_published
from jaxkg.config.settings import Settings, checked
from jaxkg.errors import JaxkgError, suggestion
from jaxkg.progress import say
from jaxkg.store.inputs import fetched
from jaxkg.sweeps import grid as grids
from jaxkg.sweeps.file import SweepFile
from jaxkg.sweeps.grid import BASE, SPLIT, Grid, Range
from jaxkg.sweeps.inputs import Inputs
from jaxkg.sweeps.plan import Group, Plan, Trial
from jaxkg.sweeps.results import TEST_FIELDS
from jaxkg.sweeps.search import default_space, require_optuna
from jaxkg.sweeps.trial import METRICS
from jaxkg.training.tensorboard import require_tensorboard

MOST_TRIALS = 10_000


def make_plan(
    file: SweepFile,
    inputs: Mapping[str, Inputs],
    grid_list: Sequence[Grid],
    *,
    config: str | os.PathLike[str] | None,
    settings: Mapping[str, Any],
    preset: str | None = None,
    seeds: int = 3,
    search: int = 0,
    metric: str | None = None,
) -> Plan:
    """`inputs` has each group's; `config` and `settings` go over the file's."""
    named, changes = read_config(fetched(config)) if config else (None, {})
    changes |= checked(settings)
    _check_grids(grid_list, checked(settings), search)
    search = int(min(search, grids.size(grid_list[0]) if grid_list[0] else search))
    count = 1 if search else sum(map(grids.size, grid_list))
    _check_size(len(file.sources), count, seeds, search)
    variants = {BASE: {}} if search else grids.variants(grid_list)

    groups = []
    for name, source in file.sources.items():
        own, recipe = read_config(source.config) if source.config else (None, {})
        group = Group(
            name,
            preset or named or own,
            recipe | file.settings | changes,
            _published(source.data, source.config or config),
        )
        groups.append(_with_preset(group, variants, grid_list, inputs[name]))
    first = groups[0].settings.get("seed", 0)
    plan = Plan(
        groups,
        variants,
        list(range(first, first + seeds)),
        metric or "",
        checked(settings) if groups[0].name == "" else changes,
        search,
        repr(grid_list[0]) if search else None,
    )
    return dataclasses.replace(plan, metric=_metric(metric, _check(plan, inputs)))


def _published(data: Any, recipe: Any) -> dict[str, Any]:
    """A recipe's figures are for the dataset that its folder is named after."""
    if not recipe or not isinstance(data, str | os.PathLike):
        return {}
    is_for_it = Path(data).name.lower() == Path(recipe).absolute().parent.name.lower()
    return read_published(fetched(recipe)) if is_for_it else {}


def _check_grids(grid_list: Sequence[Grid], given: dict[str, Any], search: int) -> None:
    if search:
        require_optuna()
        if len(grid_list) > 1:
            raise JaxkgError("A search draws from one grid, not from a list of them.")
        if fixed := [field for field in (SPLIT, *TEST_FIELDS) if field in grid_list[0]]:
            raise JaxkgError(
                f"A search over {fixed[0]} would choose the easiest test. Sweep over "
                "it without --search."
            )
        return
    for field, axis in (item for grid in grid_list for item in grid.items()):
        if isinstance(axis, Range):
            raise JaxkgError(
                f"{field} has a range, which only a search draws from. Add "
                "--search=N, or list its values."
            )
        if field in given:
            raise JaxkgError(
                f"{field} is both set and in the grid. To try one value only, write "
                f"--grid={field}={grids.spelled(given[field])}."
            )


def _check_size(groups: int, variants: float, seeds: int, search: int) -> None:
    if seeds < 1 or search < 0:
        raise JaxkgError("--seeds and --search are counts, and must be at least 1.")
    if (count := groups * (variants * seeds + search)) > MOST_TRIALS:
        raise JaxkgError(
            f"That makes {count:,} trials, and a sweep takes at most {MOST_TRIALS:,}. "
            "Try fewer values or seeds, or draw from the grid with --search=N."
        )


def _with_preset(
    group: Group, variants: Mapping[str, Any], grid_list: Sequence[Grid], inputs: Inputs
) -> Group:
    """One choice for all variants, so that they differ only in what the grid names."""
    if group.preset or all("preset" in values for values in variants.values()):
        return group
    firsts = {
        field: axis[0] for grid in grid_list[::-1] for field, axis in grid.items()
    }
    preset = inputs.choose_preset(Trial(group, BASE, firsts, 0))
    return dataclasses.replace(group, preset=preset)


def _check(plan: Plan, inputs: Mapping[str, Inputs]) -> str:
    """Checks each variant's settings, and returns the kind of run that all are."""
    kinds: set[str] = set()
    notes: list[str] = []
    for group in plan.groups:
        for name, values in plan.variants.items():
            trial = Trial(group, name, values, plan.seeds[-1])
            try:
                job, settings = inputs[group.name].checked(trial)
            except JaxkgError as error:
                raise _placed(error, trial) from None
            require_tensorboard(settings)
            if plan.space == "{}":
                default_space(settings)
            if settings.data.holdout == 0:
                raise JaxkgError(
                    "With data.holdout=0 a sweep has nothing to measure. Leave it out."
                )
            base = Settings().updated(read_preset(str(trial.preset)))
            notes += job.unread_notes(settings, base)
            kinds.add(job.kind)
    if len(kinds) > 1:
        raise JaxkgError(
            "Link predictors and classifiers share no metric. Sweep them apart."
        )
    for note in dict.fromkeys(notes):
        say(note)
    return kinds.pop()


def _placed(error: JaxkgError, trial: Trial) -> JaxkgError:
    """Says which group and variant it is about."""
    where = f"{trial.group.name} {trial.variant if trial.values else ''}".strip()
    message = f"{where}: {error}" if where else str(error)
    if "model.scorer" in trial.values:
        message += " To compare whole models, use --grid=preset=A,B."
    return JaxkgError(message)


def _metric(name: str | None, kind: str) -> str:
    names = METRICS[kind]
    if name is not None and name not in names:
        raise JaxkgError(
            f"There is no metric {name!r} here.{suggestion(name, names)} "
            f"The metrics are {', '.join(names)}."
        )
    return name or names[0]
