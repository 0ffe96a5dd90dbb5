"""Keeping a second job out of a folder. Neither kind of lock outlives a killed job."""

import contextlib
import secrets
import threading
import time
from collections.abc import Iterator

import filelock

from jaxkg.errors import JaxkgError, TemporaryError
from jaxkg.store.locations import Location, is_remote, naming_failure, read, remove
from jaxkg.store.writing import write_text

_LOCK = ".lock"
BEAT_SECONDS = 5.0
_leases: dict[Location, str] = {}  # The folders that this process holds, and its ids.


class Taken(JaxkgError):
    """The folder is in use."""

    @classmethod
    def at(cls, folder: Location) -> "Taken":
        return cls(f"Another job is writing to {folder}.")


def locked(folder: Location) -> contextlib.AbstractContextManager[None]:
    return _leased(folder) if is_remote(folder) else _file_locked(folder)


def require_lease(path: Location) -> None:
    """Call before changing a run, which another job may have taken in an outage."""
    for folder, job in list(_leases.items()):
        if path.is_relative_to(folder) and not _token(folder).startswith(job):
            raise Taken(
                f"This job lost contact with {folder}, and another has taken it over."
            )


@contextlib.contextmanager
def _file_locked(folder: Location) -> Iterator[None]:
    lock = filelock.FileLock(folder / _LOCK, blocking=False)
    with naming_failure(folder):
        try:
            lock.acquire()
        except filelock.Timeout:
            raise Taken.at(folder) from None
    try:
        yield
    finally:
        lock.release()


@contextlib.contextmanager
def _leased(folder: Location) -> Iterator[None]:
    """A bucket has no locks, so the holder keeps changing a file while it lives."""
    released, job = threading.Event(), secrets.token_hex()

    def renew() -> str:
        write_text(folder / _LOCK, token := job + secrets.token_hex())
        return token

    def is_unchanged(token: str, beats: float) -> bool:
        time.sleep(beats * BEAT_SECONDS)
        return _token(folder) in (token, "")

    def heartbeat() -> None:
        while not released.wait(BEAT_SECONDS):
            with contextlib.suppress(JaxkgError):  # The next beat may get through.
                if not _token(folder).startswith(job):
                    return
                renew()

    is_free = not (token := _token(folder)) or is_unchanged(token, 4)
    # Of two jobs that start together, the later claim stands.
    if not (is_free and is_unchanged(renew(), 0.5)):
        raise Taken.at(folder)
    _leases[folder] = job
    (thread := threading.Thread(target=heartbeat, daemon=True)).start()
    try:
        yield
    finally:
        released.set()
        thread.join()
        _leases.pop(folder, None)
        with contextlib.suppress(TemporaryError):  # Then the lease runs out.
            if _token(folder).startswith(job):
                remove(folder / _LOCK)


def _token(folder: Location) -> str:
    return (read(folder / _LOCK) or b"").decode(errors="replace")
