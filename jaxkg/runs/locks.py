"""Keeping a second job out of a run folder."""

import contextlib
import secrets
import threading
import time
from collections.abc import Iterator

import filelock

from jaxkg.errors import JaxkgError
from jaxkg.locations import Location, is_remote

_LOCK = ".lock"
BEAT_SECONDS = 5.0


def locked(folder: Location) -> contextlib.AbstractContextManager[None]:
    """Neither kind of lock outlasts a killed job for long."""
    return _leased(folder) if is_remote(folder) else _file_locked(folder)


def _taken(folder: Location) -> JaxkgError:
    return JaxkgError(f"Another job is writing to {folder}.")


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
    path, done = folder / _LOCK, threading.Event()

    def claim() -> str:
        path.write_text(token := secrets.token_hex())
        return token

    def stays(token: str, beats: float) -> bool:
        time.sleep(beats * BEAT_SECONDS)
        return not path.exists() or path.read_text() == token

    def beat() -> None:
        while not done.wait(BEAT_SECONDS):
            with contextlib.suppress(OSError):  # The next beat may get through.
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
            path.unlink()
