"""The commands that describe data and runs."""

import json as json_format
from typing import Any

import jaxkg
from jaxkg.cli.flags import Command, Option
from jaxkg.cli.output import JSON
from jaxkg.errors import JaxkgError
from jaxkg.progress import say


def inspect(data: str, settings: dict[str, Any], json: bool = False) -> None:
    """Counts and checks a graph, before any training."""
    found = jaxkg.inspect(data, settings=settings)
    print(json_format.dumps(found) if json else found)


def report(*runs: str, out: str | None = None) -> None:
    """Writes one HTML page about one or more runs, or a folder of them."""
    if not out:
        raise JaxkgError("Name the page to write, as in --out=report.html.")
    jaxkg.report(*runs, out=out)
    say(f"Wrote {out}.")


COMMANDS = {
    "inspect": Command(
        inspect, "DATA", JSON, settings=("seed", "data.", "eval.relations")
    ),
    "report": Command(report, "RUN ...", {"out": Option(str, "The .html file.")}),
}
