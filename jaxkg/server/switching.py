"""Keeps the newest finished run of a folder in service."""

import gc
import threading
from typing import Any

from jaxkg.errors import TemporaryError
from jaxkg.progress import say
from jaxkg.runs.loading import load
from jaxkg.server.lanes import Lanes
from jaxkg.server.served import Served
from jaxkg.store.folder import RunFolder
from jaxkg.store.locations import is_remote


class Switch:
    """A request reads `current` once, so all its rows come from one run."""

    def __init__(self, run: Any) -> None:
        self._path, self._lanes = run.path, Lanes.start()
        self._stopped, self._refused = threading.Event(), None
        self.current = Served(run, self._lanes)
        threading.Thread(target=self._watch, daemon=True).start()

    def close(self) -> None:
        self._stopped.set()
        self._lanes.close()

    def _watch(self) -> None:
        while not self._stopped.wait(10 if is_remote(self._path) else 0.5):
            try:
                self._take_any_new_run()
            except (TemporaryError, OSError):
                continue  # It is being replaced just now, or the storage is down.

    def _take_any_new_run(self) -> None:
        found: Any = "unreadable"
        try:
            found = RunFolder(self._path).identity()
            if found in (None, self.current.id, self._refused):
                return
            self.current = Served(load(self._path), self._lanes)
        except (TemporaryError, OSError):
            raise
        except Exception as error:  # Whatever it is, the old run must go on answering.
            if found != self._refused:
                say(f"Keeping the old run, since the new one did not open. {error}")
            self._refused = found
        else:
            gc.collect()  # Frees the old run's weights now.
            say(f"Switched to the new run in {self._path}.")
