"""What the sides share."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple


class Timing(NamedTuple):
    seconds: float  # Of one step, or of ranking the whole test set.
    warm_up: float | None = None  # What compiling and the first call add, once.


# A case, the variant's name, and the function that times it.
Trials = Iterator[tuple[str, str, Callable[[], Timing]]]


def summarised(rounds: Sequence[float], steps: int = 1) -> Timing:
    """The median of all rounds but the first, which compiles."""
    first, *rest = rounds
    median = statistics.median(rest)
    return Timing(median / steps, max(0.0, first - median))
