"""Cuts numbers and dates into ranges, so that near values share an entity."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from jaxkg.data.arrays import indices, strings
from jaxkg.data.values import Values, spelled

_MOST_EXACT = 12
_MOST_RANGES = 20


@dataclass(frozen=True)
class Scale:
    """The ranges of one relation. Each holds its lower bound and not its upper one.

    The entity of a range is labelled "price:10 to 20" and named "10 to 20".
    """

    name: str  # The first part of each label, and the entities' type.
    kind: str  # "number" or "date".
    bounds: Sequence[float]
    exact: bool = False  # The values are so few that each is an entity: the bounds.
    spelling: str | None = None  # The one that the data had, for reading more of it.
    datatype: str | None = None  # That of its RDF literals.

    @property
    def size(self) -> int:
        return len(self.bounds) + (not self.exact)

    def text(self, first: int, last: int) -> str:
        """The ranges from `first` to `last`, in words."""
        first, last = max(first, 0), min(last, self.size - 1)
        ends = (first, last) if self.exact else (first - 1, last)
        low, high = (
            spelled(self.bounds[end], self.kind)
            if 0 <= end < len(self.bounds)
            else None
            for end in ends
        )
        is_date = self.kind == "date"
        if low is None:
            return f"{'before' if is_date else 'under'} {high}" if high else "any"
        if high is None:
            return f"{low} or {'later' if is_date else 'more'}"
        return low if low == high else f"{low} to {high}"

    def texts(self) -> list[str]:
        return [self.text(place, place) for place in range(self.size)]

    def labels(self) -> list[str]:
        """Those of the ranges' entities, in order."""
        return [f"{self.name}:{text}" for text in self.texts()]

    def texts_of(self, values: Values) -> pa.Array:
        """The name of each value's range."""
        if self.exact:
            distinct, places = np.unique(values, return_inverse=True)
            texts = [spelled(value, self.kind) for value in distinct]
        else:
            texts, places = self.texts(), np.searchsorted(self.bounds, values, "right")
        return strings(texts).take(indices(places))


def scale_for(name: str, kind: str, values: Values) -> Scale:
    """Ranges that hold about equally many values, and ever wider ones for outliers."""
    distinct = np.unique(values)
    is_count = kind == "number" and bool((distinct % 1 == 0).all())
    if len(distinct) <= min(_MOST_EXACT, np.inf if is_count else len(values) / 3 + 2):
        return Scale(name, kind, distinct.tolist(), exact=True)
    count = int(np.clip(1.5 * len(values) ** (1 / 3), 3, _MOST_RANGES))
    cuts, ties = np.unique(
        np.quantile(values, np.arange(1, count) / count, method="lower"),
        return_counts=True,
    )
    # A value that fills several ranges, as zero often does, gets one to itself.
    after = np.searchsorted(distinct, cuts[ties > 1], "right")
    cuts = np.union1d(cuts, distinct[after[after < len(distinct)]])
    low, high = _outer_bounds(values, distinct)
    cuts = np.concatenate([low[low < cuts[0]], cuts, high[high > cuts[-1]]])

    finest = 1.0 if (distinct % 1 == 0).all() else 0.0
    gaps = np.diff(cuts, prepend=-np.inf, append=np.inf)
    room = np.minimum(gaps[:-1], gaps[1:])
    bounds = {_rounded(c, r, finest, kind) for c, r in zip(cuts, room, strict=True)}
    return Scale(name, kind, sorted(bounds))


def _outer_bounds(values: Values, distinct: Values) -> tuple[Values, Values]:
    """Past the bulk of the values, each range is four times as far out as the last."""
    low, middle, high = np.quantile(values, [0.1, 0.5, 0.9])
    usual = np.subtract(*np.quantile(distinct, [0.75, 0.25])) / 2
    steps = 4.0 ** np.arange(4)
    above = middle + 2.5 * ((high - middle) or usual) * steps
    below = middle - 2.5 * ((middle - low) or usual) * steps
    if low > 0 >= below[0]:  # Prices and sizes shrink by factors.
        below = np.append(low / 4 / steps[:3], 0)
    return np.sort(below), above


def _rounded(bound: float, room: float, finest: float, kind: str) -> float:
    """Rounds down to a bound that is easy to read, by less than half of the room."""
    if kind == "date":
        unit = "Y" if room > 800 else "M" if room > 70 else "D" if room > 2 else "m"
        start = np.datetime64(round(bound * 1440), "m").astype(f"datetime64[{unit}]")
        days = (start - np.datetime64(0, "m")) / np.timedelta64(1, "D")
        return float(math.floor(days) if finest else days)
    step = max(10.0 ** math.floor(math.log10(min(room, 1e300) / 2)), finest)
    return float(f"{math.floor(bound / step + 1e-9) * step:.12g}")
