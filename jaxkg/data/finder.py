"""Finds texts in a column: by a scan, or once it is indexed, by their hashes."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxkg.data.arrays import blocks, flags, indices, numbers, strings
from jaxkg.graph.ragged import Ids, expand

_SCANNED_PER_HASH = 16  # Hashing a text in Python takes as long as scanning this many.


class Finder:
    def __init__(self, texts: pa.Array) -> None:
        self._texts = strings(texts)
        self._index: tuple[Ids, Ids] | None = None  # Sorted hashes, and their rows.

    def index(self) -> None:
        """Costs about a hundred scans, and 16 bytes a text."""
        parts = [_hashes(self._texts[block]) for block in blocks(len(self._texts))]
        hashes = np.concatenate([np.zeros(0, np.int64), *parts])
        order = np.argsort(hashes, kind="stable")
        self._index = hashes[order], order

    def find(self, wanted: pa.Array) -> tuple[Ids, Ids]:
        """The rows that hold one of these texts, and a place where each is wanted."""
        if self._index is None or _SCANNED_PER_HASH * len(wanted) > len(self._texts):
            places = numbers(pc.index_in(self._texts, wanted))
            return (rows := np.flatnonzero(places >= 0)), places[rows]
        (hashes, order), sought = self._index, _hashes(wanted)
        starts, ends = (hashes.searchsorted(sought, side) for side in ("left", "right"))
        places, slots = expand(starts, ends - starts)
        rows = order[slots]
        same = pc.equal(self._texts.take(indices(rows)), wanted.take(indices(places)))
        return rows[kept := flags(same)], places[kept]


def _hashes(texts: pa.Array) -> Ids:
    return np.fromiter(map(hash, texts.to_pylist()), np.int64, len(texts))
