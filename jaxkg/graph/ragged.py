"""Rows of unequal length in flat arrays."""

import numpy as np
from jaxtyping import Int

Ids = Int[np.ndarray, "..."]


def distinct(values: Ids) -> Int[np.ndarray, " distinct"]:
    """Each non-negative value once, sorted. `np.unique` hashes, which is slower."""
    ordered = np.sort(values, axis=None)
    return ordered[np.diff(ordered, prepend=-1) > 0]


def expand(
    starts: Int[np.ndarray, " rows"], counts: Int[np.ndarray, " rows"]
) -> tuple[Int[np.ndarray, " total"], Int[np.ndarray, " total"]]:
    """For the ranges `start .. start + count`: each member's range, and its value."""
    rows = np.repeat(np.arange(len(counts)), counts)
    offsets = starts - (np.cumsum(counts) - counts)
    return rows, np.arange(len(rows)) + offsets[rows]


def places_in_runs(ordered: Int[np.ndarray, " total"]) -> Int[np.ndarray, " total"]:
    """0 for the first of each run of equal values, 1 for the second, and so on."""
    return np.arange(len(ordered)) - np.searchsorted(ordered, ordered)


def padded(values: np.ndarray, length: int, fill: float) -> np.ndarray:
    """`values`, lengthened with `fill` so that every step sees one shape."""
    result = np.full((length, *values.shape[1:]), fill, values.dtype)
    result[: len(values)] = values
    return result
