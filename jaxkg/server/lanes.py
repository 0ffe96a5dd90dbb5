"""The threads that work for requests, so that a slow one never holds up a quick one."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple

import jax

from jaxkg import progress
from jaxkg.errors import TemporaryError


class Lane:
    """A queue of work and its threads. Unlike an executor's, they never delay exit."""

    def __init__(self, threads: int, most_waiting: int) -> None:
        self._jobs: queue.SimpleQueue = queue.SimpleQueue()
        self._threads, self._most_waiting = threads, most_waiting
        for _ in range(threads):
            threading.Thread(target=self._work, daemon=True).start()

    def submit(self, work: Callable[[], Any], future: Future | None = None) -> Future:
        """Gives the work's result to `future`, or to a new one."""
        if self._jobs.qsize() >= self._most_waiting:
            raise TemporaryError("The server is busy. Try again soon.")
        future = future or Future()
        self._jobs.put((work, future))
        return future

    def close(self) -> None:
        for _ in range(self._threads):
            self._jobs.put(None)

    def _work(self) -> None:
        progress.silent_here.set(True)
        while job := self._jobs.get():
            fulfil(*job)
            del job  # It may be the last to hold a run that was replaced.


def fulfil(work: Callable[[], Any], future: Future) -> None:
    try:
        future.set_result(work())
    except Exception as error:
        future.set_exception(error)


class Lanes(NamedTuple):
    browsing: Lane  # Names and facts, which need no model.
    quick: Lane  # Single queries and a few triples, which are answered together.
    other: Lane
    lists: Lane  # Searches of the whole graph, which can take minutes.

    @classmethod
    def start(cls) -> "Lanes":
        browsing = Lane(1, 256)
        if jax.device_count() > 1:  # All must run their programs in one order.
            return cls(browsing, *[Lane(1, 4096)] * 3)
        return cls(browsing, Lane(1, 4096), Lane(3, 256), Lane(3, 16))

    def close(self) -> None:
        for lane in self:
            lane.close()
