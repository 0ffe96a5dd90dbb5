"""Moves between Arrow, NumPy and Python without importing pandas.

`pyarrow.array` and `Array.to_numpy` both import pandas, which would add a third of
a second to the start of every prediction.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

TEXT = pa.large_string()


def strings(values: Iterable[str] | pa.Array | pa.ChunkedArray) -> pa.Array:
    """One contiguous Arrow array of text."""
    if isinstance(values, pa.ChunkedArray):
        return values.cast(TEXT).combine_chunks()
    if isinstance(values, pa.Array):
        return values.cast(TEXT)
    encoded = [str(value).encode(errors="replace") for value in values]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(TEXT, len(encoded), buffers)


def indices(values: ArrayLike) -> pa.Array:
    flat = np.ascontiguousarray(values, dtype=np.int64).ravel()
    return pa.Array.from_buffers(pa.int64(), len(flat), [None, pa.py_buffer(flat)])


def numbers(values: pa.Array) -> np.ndarray:
    """Arrow integers or booleans as int32, with -1 for a missing value."""
    present = values.drop_null().cast(pa.int32())
    result = np.full(len(values), -1, np.int32)
    if len(present):
        valid = flags(values.is_valid()) if values.null_count else slice(None)
        result[valid] = np.from_dlpack(present)
    return result


def flags(values: pa.Array) -> np.ndarray:
    """Arrow booleans as NumPy's, with False for a missing value."""
    return numbers(values) == 1
