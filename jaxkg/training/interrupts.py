"""Lets training reach a checkpoint before Ctrl-C or SIGTERM stops it."""

import contextlib
import signal
import threading
from collections.abc import Iterator

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextlib.contextmanager
def deferred_interrupts() -> Iterator[list[int]]:
    """Yields the signals caught so far, and delivers the first on leaving.

    A second signal is not deferred.
    """
    caught: list[int] = []
    if threading.current_thread() is not threading.main_thread():
        yield caught  # Only the main thread receives signals.
        return

    def restore() -> None:
        for number, handler in zip(_SIGNALS, before, strict=True):
            signal.signal(number, handler)

    def catch(number: int, frame: object) -> None:
        caught.append(number)
        restore()

    before = [signal.signal(number, catch) for number in _SIGNALS]
    try:
        yield caught
    finally:
        restore()
    if caught:
        signal.raise_signal(caught[0])
        raise KeyboardInterrupt  # The caller's handler returned, but training is over.
