"""`sweep`: many runs in one process, which reads the data and compiles once."""

import fnmatch
import itertools
import os
from collections.abc import Mapping, Sequence
from typing import Any

import jax

from jaxkg.errors import JaxkgError
from jaxkg.store.inputs import tracks_inputs
from jaxkg.sweeps.file import read_sweep
from jaxkg.sweeps.folder import SweepFolder
from jaxkg.sweeps.grid import checked_grids
from jaxkg.sweeps.inputs import Inputs
from jaxkg.sweeps.planning import make_plan
from jaxkg.sweeps.results import SweepResults
from jaxkg.sweeps.runner import Runner


@tracks_inputs
def sweep(
    data: Any,
    out: str | os.PathLike[str],
    *,
    grid: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    seeds: int | None = None,
    search: int | None = None,
    metric: str | None = None,
    preset: str | None = None,
    config: str | os.PathLike[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    only: str | Sequence[str] = "*",
    task: int = 0,
    tasks: int = 1,
    retry: bool = False,
    overwrite: bool = False,
) -> SweepResults:
    """Trains each variant with each seed, except the trials that `out` already has.

    Args:
        data: Anything that `train` takes, or a sweep file.
        grid: Each field's values, such as `{"symcl.weight": [0, 0.01]}`, or a list of
            such grids. The first variant is what the others are compared with.
        seeds: How many, counting up from the setting `seed`. Default: 3.
        search: Draw this many variants from the grid with Optuna, instead of trying
            all. The grid may then have ranges, such as `"0.01..1"`.
        metric: What to choose by and compare. Default: MRR, or accuracy.
        preset, config, settings: As for `train`; the grid goes over them.
        only: Of a sweep file's groups, run those of these datasets or recipes, or
            those that match a pattern, such as `"wn18rr/*e"`.
        task, tasks: Run share `task`, from 0, of `tasks` shares of the trials.
        retry: Run failed trials again.
        overwrite: Replace the trials in `out` that had other settings or data.
    """
    if jax.process_count() > 1:
        raise JaxkgError(
            "A sweep runs in one process, on all its devices. To use more machines, "
            "give each a share of the trials with --task and --tasks."
        )
    if not 0 <= task < tasks:
        raise JaxkgError(f"--task must be from 0 to one less than --tasks={tasks}.")
    folder = SweepFolder(out)
    folder.require_writable()
    file = read_sweep(data)
    pairs = itertools.product(file.grids, checked_grids({} if grid is None else grid))
    grids = [own | given for own, given in pairs]
    groups = _matching(list(file.sources), only)
    # The groups of one dataset share its reading.
    by_data = {id(source.data): Inputs(source.data) for source in file.sources.values()}
    inputs = {name: by_data[id(source.data)] for name, source in file.sources.items()}
    given = {"preset": preset, "seeds": seeds, "search": search, "metric": metric}
    options = dict(file.options)
    options.update((name, value) for name, value in given.items() if value is not None)
    plan = make_plan(
        file, inputs, grids, config=config, settings=settings or {}, **options
    )

    every = [t for g in plan.groups if g.name in groups for t in plan.trials(g)]
    runner = Runner(folder, plan, grids[0], every[task::tasks], retry, overwrite)
    runner.run(inputs)
    results = SweepResults(folder, plan)
    asked = [trial for trial in results["trials"] if trial["group"] in groups]
    if all(trial["status"] == "failed" for trial in asked):
        raise JaxkgError(f"Every trial failed. The first: {asked[0]['error']}")
    return results


def _matching(names: list[str], only: str | Sequence[str]) -> set[str]:
    matched: set[str] = set()
    for pattern in only.split(",") if isinstance(only, str) else only:
        found = {name for name in names if pattern in name.split("/")}
        if not (found := found or set(fnmatch.filter(names, pattern))):
            example = f"such as {names[0]}" if names[0] else "and this is no such file"
            raise JaxkgError(
                f"--only={pattern} matches nothing. It chooses among a sweep file's "
                f"groups, {example}."
            )
        matched |= found
    return matched
