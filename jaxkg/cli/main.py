"""The entry point: finds the command, runs it, and turns mistakes into messages."""

import os
import signal
import sys
from importlib import metadata

from jaxkg.cache import cache_folder
from jaxkg.cli import answering, reporting, training
from jaxkg.cli.flags import parse
from jaxkg.cli.help import command_help, overview, usage
from jaxkg.errors import JaxkgError, suggestion

COMMANDS = training.COMMANDS | answering.COMMANDS | reporting.COMMANDS


def main() -> None:
    _cache_compilations()
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    sys.exit(run(sys.argv[1:]))


def run(argv: list[str]) -> int:
    """Runs a command line and returns its exit status."""
    try:
        _dispatch(argv)
        sys.stdout.flush()
    except JaxkgError as error:
        print(f"jaxkg: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("jaxkg: Interrupted.", file=sys.stderr)
        return 128 + signal.SIGINT
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + 13
    return 0


def _dispatch(argv: list[str]) -> None:
    name, *rest = argv or ["--help"]
    if name in ("--help", "-h", "help"):
        print(overview(COMMANDS))
    elif name == "--version":
        print(f"jaxkg {metadata.version('jaxkg')}")
    elif name not in COMMANDS:
        raise JaxkgError(
            f"There is no command {name!r}.{suggestion(name, COMMANDS)} "
            f"The commands are {', '.join(COMMANDS)}."
        )
    elif {"--help", "-h"} & set(rest):
        print(command_help(name, COMMANDS[name]))
    else:
        command = COMMANDS[name]
        arguments, options = parse(command, rest)
        *needed, last = command.arguments.split()
        extra = len(arguments) - len(needed)
        if extra < 0 if last == "..." else extra != 1:
            raise JaxkgError(usage(name, command))
        command.run(*arguments, **options)


def _cache_compilations() -> None:
    """Through the environment, so that JAX is not imported and the user's wins."""
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache_folder() / "compiled"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.02")
