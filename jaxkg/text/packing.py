"""Arranging texts of any lengths in rows of one length."""

import bisect
import functools
from collections import defaultdict

import numpy as np
from jaxtyping import Int

from jaxkg.graph.ragged import expand

SHORTEST_ROW = 32


class Packer:
    """Fills rows with whole texts, the longest that fits first.

    Almost no token is then padding, and one row length serves texts of any mix of
    shorter lengths, so the model compiles once or twice.
    """

    def __init__(self, lengths: Int[np.ndarray, " texts"]) -> None:
        self._waiting: dict[int, list[int]] = defaultdict(list)
        for text, length in enumerate(lengths.tolist()):
            self._waiting[length].append(text)
        self._lengths = sorted(self._waiting)

    def __bool__(self) -> bool:
        return bool(self._lengths)

    def row_length(self) -> int:
        """The power of two that holds the longest text left."""
        return max(SHORTEST_ROW, 1 << (self._lengths[-1] - 1).bit_length())

    def fill(
        self, count: int, length: int
    ) -> tuple[Int[np.ndarray, " taken"], Int[np.ndarray, " taken"]]:
        """Takes texts for up to `count` rows; gives them and their rising places."""
        texts, places = [], []
        for row in range(count):
            room = length
            while fitting := bisect.bisect_right(self._lengths, room):
                size = self._lengths[fitting - 1]
                texts.append(self._waiting[size].pop())
                places.append((row + 1) * length - room)
                room -= size
                if not self._waiting[size]:
                    del self._lengths[fitting - 1]
        return np.array(texts), np.array(places)


class PackedEpochs:
    """Packs texts into rows once. Each epoch visits every row, in a new order."""

    def __init__(
        self, lengths: Int[np.ndarray, " texts"], batch_size: int, seed: int
    ) -> None:
        """`batch_size` is about how many texts a step takes."""
        shuffled = np.random.default_rng(seed).permutation(len(lengths))
        packer = Packer(lengths[shuffled])
        length = packer.row_length()
        texts, places = packer.fill(len(lengths), length)
        self._texts, self._columns = shuffled[texts], places % length
        self._sizes = np.bincount(places // length)
        self._starts = np.cumsum(self._sizes) - self._sizes
        rows = max(1, round(min(1, batch_size / len(lengths)) * len(self._sizes)))
        self.shape, self.steps_per_epoch = (rows, length), -(-len(self._sizes) // rows)

        @functools.lru_cache(maxsize=2)
        def order(epoch: int) -> Int[np.ndarray, " rows"]:
            return np.random.default_rng([seed, 1, epoch]).permutation(len(self._sizes))

        self._order = order

    def texts(
        self, step: int
    ) -> tuple[Int[np.ndarray, " taken"], Int[np.ndarray, " taken"]]:
        """A step's texts, and their places in its rows, which are numbered as one."""
        (count, length), (epoch, index) = self.shape, divmod(step, self.steps_per_epoch)
        chosen = self._order(epoch)[index * count : (index + 1) * count]
        rows, taken = expand(self._starts[chosen], self._sizes[chosen])
        return self._texts[taken], rows * length + self._columns[taken]
