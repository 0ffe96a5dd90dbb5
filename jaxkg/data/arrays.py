"""Moves between Arrow, NumPy and Python without importing pandas.

`pyarrow.array` and `Array.to_numpy` both import pandas, which would add a third of
a second to the start of every prediction.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from jaxkg.errors import JaxkgError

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


def repeated(text: str, count: int) -> pa.Array:
    return pa.repeat(strings([text])[0], count)


def replaced(cells: pa.Array, rows: np.ndarray, new: pa.Array) -> pa.Array:
    """`cells`, with `new` ones in these rows. Of two for one row, the later wins."""
    places = np.arange(len(cells))
    places[rows] = len(cells) + np.arange(len(new))
    return pa.concat_arrays([strings(cells), strings(new)]).take(indices(places))


def indices(values: ArrayLike) -> pa.Array:
    flat = np.ascontiguousarray(values, dtype=np.int64).ravel()
    return pa.Array.from_buffers(pa.int64(), len(flat), [None, pa.py_buffer(flat)])


def numbers(values: pa.Array) -> np.ndarray:
    """Arrow integers or booleans as int32, with -1 for a missing value."""
    present = values.drop_null().cast(pa.int32())
    if len(values) and not values.null_count:
        return np.from_dlpack(present).copy()
    result = np.full(len(values), -1, np.int32)
    if len(present):
        result[flags(values.is_valid())] = np.from_dlpack(present)
    return result


def may_be_padded(cells: pa.Array) -> bool:
    """False if no cell starts or ends with a space. Far quicker than trimming."""
    _, offsets, characters = cells.buffers()
    if not characters:
        return False
    bounds = np.frombuffer(offsets, np.int64, len(cells) + 1, 8 * cells.offset)
    codes = np.frombuffer(characters, np.int8)  # Beyond ASCII they are negative.
    ends = (codes.take(bounds, mode="clip"), codes.take(bounds - 1, mode="clip"))
    return any(end.min() <= ord(" ") for end in ends)


def blocks(count: int, size: int = 1 << 16) -> Iterator[slice]:
    """Slices that fit the processor's cache, where NumPy is several times faster."""
    return (slice(start, start + size) for start in range(0, count, size))


def flags(values: pa.Array) -> np.ndarray:
    """Arrow booleans as NumPy's, with False for a missing value."""
    return numbers(values) == 1


def stored_array(path: Path) -> np.ndarray:
    try:
        return np.load(path)
    except (OSError, ValueError, EOFError) as error:
        raise JaxkgError(f"{path} is missing or damaged: {error}") from None
