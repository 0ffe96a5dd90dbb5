"""The commands that make and measure runs."""

import contextlib
import re
from pathlib import Path
from typing import Any

import jaxkg
from jaxkg.cli.flags import Command, Option
from jaxkg.cli.output import JSON, show_metrics
from jaxkg.config.settings import READING
from jaxkg.progress import say
from jaxkg.store.locations import naming_failure
from jaxkg.store.outputs import require_outside_runs


def train(
    data: str,
    out: str | None = None,
    json: bool = False,
    profile: str | None = None,
    **options: Any,
) -> None:
    """Trains a model on a file, folder or named dataset, and evaluates it."""
    name = re.sub(r"(\.[A-Za-z]\w*)+$", "", Path(data).resolve().name) or "run"
    with _traced(profile) if profile else contextlib.nullcontext():
        run = jaxkg.train(data, out or Path("runs", name), **options)
    show_metrics(run.metrics, json)
    say(f"The run is in {run.path}.")


def _traced(folder: str) -> contextlib.AbstractContextManager[None]:
    import jax  # Not for --help.

    # JAX writes only at the end, which is too late to learn that it cannot.
    require_outside_runs((path := Path(folder).expanduser()) / "plugins")
    with naming_failure(path):
        path.mkdir(parents=True, exist_ok=True)
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0  # Imports and tracing would fill the file.
    return jax.profiler.trace(path, profiler_options=options)


def evaluate(run: str, json: bool = False, **options: Any) -> None:
    """Measures a run on one of its splits, or on other triples."""
    show_metrics(jaxkg.load(run).evaluate(**options), json)


COMMANDS = {
    "train": Command(
        train,
        "DATA",
        {
            "out": Option(str, "The run folder. Default: runs/ and the data's name."),
            "preset": Option(str, "The model. Default: chosen from the data."),
            "config": Option(str, "A TOML file of settings, applied over the preset."),
            "overwrite": Option(bool, "Replace the run in that folder."),
            "profile": Option(str, "Write a JAX trace of the run to this folder."),
            **JSON,
        },
        settings=("",),
    ),
    "evaluate": Command(
        evaluate,
        "RUN",
        {
            "split": Option(str, "test (the default) or valid."),
            "triples": Option(str, "A file of true triples to rank instead."),
            "graph": Option(str, "Rank within this graph, whose entities may be new."),
            **JSON,
        },
        settings=(
            "eval.protocol",
            "eval.relations",
            "eval.raw",
            "eval.batch_size",
            *READING,
        ),
    ),
}
