"""The command that asks a classifier."""

import jaxkg
from jaxkg.cli.flags import Command, Option
from jaxkg.cli.output import ROWS, show_rows


def classify(
    run: str, entity: str | None = None, out: str | None = None, json: bool = False
) -> None:
    """Gives entities their likeliest class."""
    show_rows(jaxkg.load(run).classify(entity), out, json)


_ENTITY = Option(
    str, "Default: every unlabelled entity that resembles the labelled ones."
)
COMMANDS = {"classify": Command(classify, "RUN", {"entity": _ENTITY, **ROWS})}
