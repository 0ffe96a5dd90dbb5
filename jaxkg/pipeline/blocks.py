"""Batches stacked into blocks, built while the device works on the block before."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def prefetched(
    make: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """`map(make, items)`, kept one result ahead by a background thread."""
    with ThreadPoolExecutor(1) as pool:
        waiting = None
        for item in items:
            ready, waiting = waiting, pool.submit(make, item)
            if ready:
                yield ready.result()
        if waiting:
            yield waiting.result()


def spans(start: int, stop: int, length: int, epoch: int) -> Iterator[range]:
    """Cuts steps into runs of at most `length` that never cross an epoch's end."""
    while start < stop:
        end = min(start + length, (start // epoch + 1) * epoch, stop)
        yield range(start, end)
        start = end
