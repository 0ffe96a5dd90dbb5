"""The command that makes many runs and compares them."""

from collections.abc import Sequence
from json import dumps
from typing import Any

import jaxkg
from jaxkg.cli.flags import Command, Option
from jaxkg.cli.output import JSON
from jaxkg.errors import JaxkgError


def sweep(
    data: str,
    out: str | None = None,
    grid: Sequence[str] = (),
    json: bool = False,
    **options: Any,
) -> None:
    """Trains a grid of settings with several seeds, and compares them."""
    from jaxkg.reports.sweep_tables import sweep_text

    if not out:
        raise JaxkgError("Name the sweep's folder, as in --out=sweeps/first.")
    axes: dict[str, str] = {}
    for flag in grid:
        field, _, values = flag.partition("=")
        if field in axes:
            raise JaxkgError(f"--grid names {field} twice. Write {field}=V1,V2 once.")
        axes[field] = values
    results = jaxkg.sweep(data, out, grid=axes, **options)
    print(dumps(results) if json else sweep_text(results))


_OPTIONS = {
    "out": Option(str, "The sweep's folder. Repeating a command resumes it."),
    "grid": Option(
        list,
        "FIELD=V1,V2: a setting, or preset, and its values. Repeat it for more fields. "
        "The first values make the variant that the others are compared with.",
    ),
    "seeds": Option(int, "Seeds for each variant, counting from --seed. Default: 3."),
    "search": Option(
        int,
        "Draw this many variants with Optuna, and prune poor ones. The grid may then "
        "have ranges, FIELD=LOW..HIGH; without one, the rate and weights are drawn.",
    ),
    "metric": Option(str, "What to choose by and compare. Default: mrr or accuracy."),
    "preset": Option(str, "The model. Default: chosen from the data."),
    "config": Option(str, "A TOML file of settings, applied over the preset."),
    "only": Option(
        str, "Where DATA is a sweep file: run only these datasets, recipes or groups."
    ),
    "task": Option(int, "In a job array: this task's number, from 0."),
    "tasks": Option(int, "In a job array: how many tasks share the trials."),
    "retry": Option(bool, "Run failed trials again."),
    "overwrite": Option(bool, "Replace trials that had other settings or data."),
    **JSON,
}
COMMANDS = {"sweep": Command(sweep, "DATA", _OPTIONS, settings=("",))}
