"""The commands that ask a finished run."""

from typing import Any

import jaxkg
from jaxkg.cli.flags import Command, Option
from jaxkg.cli.output import ROWS, show_rows
from jaxkg.errors import JaxkgError
from jaxkg.progress import say


def predict(run: str, out: str | None = None, json: bool = False, **query: Any) -> None:
    """Ranks the likeliest missing facts."""
    show_rows(jaxkg.load(run).predict(**query), out, json)


def score(run: str, file: str, out: str | None = None, json: bool = False) -> None:
    """Scores each triple of a file, in order."""
    show_rows(jaxkg.load(run).score(file), out, json)


def export(run: str, out: str | None = None) -> None:
    """Writes the labelled entity vectors to a file."""
    if not out:
        raise JaxkgError("Name the file to write, as in --out=vectors.parquet.")
    jaxkg.load(run).export(out)
    say(f"Wrote {out}.")


COMMANDS = {
    "predict": Command(
        predict,
        "RUN",
        {
            "head": Option(str, "Give any two of head, relation and tail."),
            "relation": Option(str, "A relation's label."),
            "tail": Option(str, "An entity's label."),
            "top": Option(int, "How many answers. Default: 10."),
            "include_known": Option(bool, "Also list the facts that are known."),
            **ROWS,
        },
    ),
    "score": Command(score, "RUN FILE", ROWS),
    "export": Command(export, "RUN", {"out": Option(str, "A .parquet, .tsv or .npz.")}),
}
