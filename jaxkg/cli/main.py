"""The entry point: finds the command, runs it, and turns mistakes into messages."""

import atexit
import contextlib
import gc
import os
import signal
import sys
import traceback
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from jaxkg.cache import cache_folder
from jaxkg.cli import answering, reporting, serving, sweeping, training
from jaxkg.cli.flags import parse
from jaxkg.cli.help import command_help, overview, usage
from jaxkg.errors import JaxkgError, TemporaryError, suggestion
from jaxkg.progress import without_escapes
from jaxkg.store.inputs import recording_inputs

COMMANDS = (
    training.COMMANDS
    | answering.COMMANDS
    | sweeping.COMMANDS
    | reporting.COMMANDS
    | serving.COMMANDS
)
_LOST = "jaxkg: Lost another process of this job. Start them all again to resume."


def main() -> None:
    _cache_compilations()
    gc.set_threshold(100_000)  # Compiling makes many objects, and little garbage.
    atexit.register(gc.freeze)  # Skips a slow garbage collection at exit.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    sys.exit(run(sys.argv[1:]))


def run(argv: list[str]) -> int:
    """Runs a command line and returns its exit status."""
    try:
        with recording_inputs():
            _dispatch(argv)
        sys.stdout.flush()
    except (JaxkgError, KeyboardInterrupt, BrokenPipeError) as error:
        return _reported(error) or 1
    return 0


def _reported(error: BaseException) -> int | None:
    """The exit status for an error that needs no traceback."""
    match error:
        case JaxkgError():
            print(f"jaxkg: {without_escapes(str(error))}", file=sys.stderr)
            return error.status
        case KeyboardInterrupt():
            print("jaxkg: Interrupted.", file=sys.stderr)
            return 128 + signal.SIGINT
        case BrokenPipeError():  # The reader, such as `head`, has seen enough.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 128 + 13
        case SystemExit(code=int(status)):
            return status
    return None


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
        arguments, options, joining = parse(command, rest)
        *needed, last = command.arguments.split()
        extra = len(arguments) - len(needed)
        least = 0 if last == "..." or last.startswith("[") else 1
        if extra < least or (extra > 1 and last != "..."):
            raise JaxkgError(usage(name, command))
        is_alone = joining in ({}, {"cluster": False})
        with contextlib.nullcontext() if is_alone else joined(joining):
            command.run(*arguments, **options)


@contextlib.contextmanager
def joined(flags: dict) -> Iterator[None]:
    """Runs as one of a job's processes, which must not outlive a failure."""
    from jaxkg import cluster

    # Gloo announces its connections on standard output, which is for results.
    sys.stdout.flush()
    results = os.dup(1)
    os.dup2(2, 1)
    sys.stdout = os.fdopen(results, "w", encoding=sys.stdout.encoding)
    cluster.join(**flags)
    if not cluster.is_first():
        sys.stdout = Path(os.devnull).open("w", encoding="utf-8")  # noqa: SIM115
    try:
        yield
    except BaseException as error:
        status = _reported(error)
        if status is None and cluster.is_loss_of_contact(error):
            print(_LOST, file=sys.stderr)
            status = TemporaryError.status
        elif status is None:
            traceback.print_exc()
        cluster.abandon(status or 1)


def _cache_compilations() -> None:
    """Through the environment, so that JAX is not imported and the user's wins."""
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache_folder() / "compiled"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.02")
