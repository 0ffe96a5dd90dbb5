"""Batches stacked into blocks, built while the device works on the block before."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def prefetched(
    make: Callable[[Item], Result], items: Iterable[Item], *, ahead: int = 1
) -> Iterator[Result]:
    """`map(make, items)`, kept `ahead` results ahead by as many background threads."""
    with ThreadPoolExecutor(ahead) as pool:
        waiting: deque[Future[Result]] = deque()
        for item in items:
            waiting.append(pool.submit(make, item))
            if len(waiting) > ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def spans(start: int, stop: int, length: int, epoch: int) -> Iterator[range]:
    """Cuts steps into runs of at most `length` that never cross an epoch's end."""
    while start < stop:
        end = min(start + length, (start // epoch + 1) * epoch, stop)
        yield range(start, end)
        start = end
