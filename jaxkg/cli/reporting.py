"""The commands that describe data and runs."""

from json import dumps
from typing import Any

import jaxkg
from jaxkg.cli.flags import Command, Option
from jaxkg.cli.output import JSON
from jaxkg.errors import JaxkgError
from jaxkg.progress import say


def inspect(
    *data: str, settings: dict[str, Any], out: str | None = None, json: bool = False
) -> None:
    """Counts and checks a graph, before any training."""
    if len(data) > 1 and (json or not out):
        raise JaxkgError(
            "Give one DATA. Only a page compares several: --out=data.html, without "
            "--json."
        )
    found = [jaxkg.inspect(one, settings=settings) for one in data]
    if out:
        report(*found, out=out)
    if json or not out:
        print(dumps(found[0]) if json else found[0])


def report(*runs: Any, out: str | None = None) -> None:
    """Writes one HTML page about runs, sweeps, or folders of runs."""
    if not out:
        raise JaxkgError("Name the page to write, as in --out=report.html.")
    jaxkg.report(*runs, out=out)
    say(f"Wrote {out}.")


COMMANDS = {
    "inspect": Command(
        inspect,
        "DATA ...",
        {"out": Option(str, "Write an .html page, with charts, instead."), **JSON},
        settings=("seed", "data.", "eval.relations"),
    ),
    "report": Command(
        report, "RUN_OR_SWEEP ...", {"out": Option(str, "The .html file.")}
    ),
}
