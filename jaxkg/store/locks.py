"""Keeping a second job out of a run folder."""

import contextlib
import os
import secrets
import threading
import time
from collections.abc import Iterator

import filelock

from jaxkg.errors import JaxkgError
from jaxkg.locations import Location, is_remote
from jaxkg.progress import say

_LOCK = ".lock"
BEAT_SECONDS = 5.0


def locked(folder: Location) -> contextlib.AbstractContextManager[None]:
    """Neither kind of lock outlasts a killed job for long."""
    return _leased(folder) if is_remote(folder) else _file_locked(folder)


class Taken(JaxkgError):
    """The folder is in use."""


def _taken(folder: Location) -> Taken:
    return Taken(f"Another job is writing to {folder}.")


@contextlib.contextmanager
def _file_locked(folder: Location) -> Iterator[None]:
    lock = filelock.FileLock(folder / _LOCK, blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise _taken(folder) from None
    except OSError as error:
        raise JaxkgError(f"Cannot write {folder}: {error.strerror}.") from None
    try:
        yield
    finally:
        lock.release()


@contextlib.contextmanager
def _leased(folder: Location) -> Iterator[None]:
    """A bucket has no locks, so the holder keeps changing a file while it lives."""
    path, done, job = folder / _LOCK, threading.Event(), secrets.token_hex()

    def claim() -> str:
        path.write_text(token := job + secrets.token_hex())
        return token

    def stays(token: str, beats: float) -> bool:
        time.sleep(beats * BEAT_SECONDS)
        return not path.exists() or path.read_text() == token

    def beat() -> None:
        while not done.wait(BEAT_SECONDS):
            with contextlib.suppress(OSError):  # The next beat may get through.
                if not path.read_text().startswith(job):
                    _give_way(folder)
                    return
                claim()

    try:
        is_free = not path.exists() or stays(path.read_text(), 4)
        # Of two jobs that start together, the later claim stands.
        if not (is_free and stays(claim(), 0.5)):
            raise _taken(folder)
    except OSError as error:
        raise JaxkgError(f"Cannot write {folder}: {error}") from None
    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        yield
    finally:
        done.set()
        heart.join()
        with contextlib.suppress(OSError):
            if path.read_text().startswith(job):
                path.unlink()


def _give_way(folder: Location) -> None:
    """Exits at once: a last checkpoint would delete those of the job that took over."""
    say(f"jaxkg: This job lost contact with {folder}, and another has taken it over.")
    os._exit(2)
