"""The command that keeps a run warm and answers over HTTP."""

from typing import Any

import jaxkg
from jaxkg.cli.flags import Command, Option


def serve(run: str, **options: Any) -> None:
    """Answers over HTTP, with an explorer for reviewing suggestions."""
    jaxkg.serve(run, **options)


COMMANDS = {
    "serve": Command(
        serve,
        "RUN",
        {
            "port": Option(int, "Default: 8000. With 0, any free one."),
            "host": Option(
                str,
                "The address to listen on. Default: 127.0.0.1. Any but loopback needs "
                "a token in the variable JAXKG_TOKEN.",
            ),
        },
    )
}
