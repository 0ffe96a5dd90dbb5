"""Sets of small integers, one set to a row of bits."""

import numpy as np
from jaxtyping import Int, UInt64

Sets = UInt64[np.ndarray, "sets words"]


def empty(count: int, universe: int) -> Sets:
    return np.zeros((count, -(-universe // 64)), np.uint64)


def add(sets: Sets, rows: Int[np.ndarray, " n"], values: Int[np.ndarray, " n"]) -> None:
    np.bitwise_or.at(sets, (rows, values // 64), _bits(values))


def clear_diagonal(sets: Sets) -> None:
    rows = np.arange(len(sets))
    sets[rows, rows // 64] &= ~_bits(rows)


def sizes(sets: Sets) -> Int[np.ndarray, " sets"]:
    return np.bitwise_count(sets).sum(axis=1, dtype=np.int64)


def members(row: UInt64[np.ndarray, " words"]) -> Int[np.ndarray, " members"]:
    bits = np.unpackbits(row.view(np.uint8), bitorder="little")
    return bits.view(bool).nonzero()[0]


class Arcs:
    """Directed edges, along which many sets can be moved at once."""

    def __init__(
        self, sources: Int[np.ndarray, " edges"], targets: Int[np.ndarray, " edges"]
    ) -> None:
        order = np.argsort(targets)
        self._sources = sources[order]
        self._targets, self._starts = np.unique(targets[order], return_index=True)

    def follow(self, sets: Sets) -> Sets:
        """For each set, the targets of the edges that leave its members."""
        # Transposed, one operation on a word carries an edge for 64 sets.
        holders = _transpose(np.pad(sets, ((0, -len(sets) % 64), (0, 0))))
        reached = np.zeros_like(holders)
        reached[self._targets] = np.bitwise_or.reduceat(
            holders.take(self._sources, axis=0), self._starts
        )
        return _transpose(reached)[: len(sets)]


def _bits(values: Int[np.ndarray, " n"]) -> UInt64[np.ndarray, " n"]:
    return np.uint64(1) << (values % 64).astype(np.uint64)


def _transpose(matrix: Sets) -> Sets:
    """The transpose of a bit matrix whose rows number a multiple of 64."""
    words = matrix.shape[1]
    # Each 64 × 64 tile is transposed by swapping ever smaller off-diagonal blocks.
    tiles = matrix.reshape(-1, 64, words).transpose(1, 0, 2).copy()
    for width in (32, 16, 8, 4, 2, 1):
        upper, lower = tiles.reshape(32 // width, 2, -1).swapaxes(0, 1)
        swapped = ((upper >> width) ^ lower) & np.uint64((2**64 - 1) // (2**width + 1))
        lower ^= swapped
        upper ^= swapped << width
    return np.ascontiguousarray(tiles.transpose(2, 0, 1)).reshape(64 * words, -1)
