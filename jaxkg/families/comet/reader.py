"""The next token's probabilities after each of many sequences."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from jaxkg import sharding
from jaxkg.families.comet.texts import Sequence
from jaxkg.graph.ragged import padded
from jaxkg.nn.transformer import Transformer
from jaxkg.ranking.scan import on_cpu, require_finite

_ROW = 128


class Reader:
    """Lays sequences out as trees, so that a shared beginning is read once a row.

    It keeps nothing between calls, so a search of any size takes bounded memory.
    """

    def __init__(self, model: Transformer, longest: int) -> None:
        self._graphdef, self._state = nnx.split(model)
        self._words = model.words.embedding[...]
        self._shape = 1 if on_cpu() else 32, max(_ROW, 2 * longest)
        self._block = 64 if on_cpu() else 512

    def next_tokens(
        self, sequences: list[Sequence]
    ) -> Iterator[tuple[int, Float[np.ndarray, " vocabulary"]]]:
        """Each sequence's index and log-probabilities, in no particular order."""
        order = sorted(range(len(sequences)), key=sequences.__getitem__)
        parts, done = [], 0
        while done < len(order):
            ids, visible, ends = _trees(sequences, order[done:], *self._shape)
            hidden = _read(self._graphdef, self._state, *sharding.fed((ids, visible)))
            parts.append(np.asarray(hidden)[ends])
            done += len(ends)
        vectors = np.concatenate(parts) if parts else np.zeros(0)
        require_finite(np.isfinite(vectors))
        for start in range(0, len(order), self._block):
            block = padded(vectors[start : start + self._block], self._block, 0)
            rows = np.asarray(_log_probabilities(self._words, sharding.fed(block)))
            yield from zip(order[start : start + self._block], rows, strict=False)


def _trees(
    sequences: list[Sequence], order: list[int], count: int, length: int
) -> tuple[np.ndarray, np.ndarray, list[int]]:
    """Rows of as many sequences as fit, what each token sees, and where each ends."""
    ids = np.zeros((count, length), np.int32)
    visible = np.tile(np.eye(length, dtype=bool), (count, 1, 1))
    row = used = 0
    ends: list[int] = []
    path: list[int] = []  # The column of each token of the last sequence.
    last: Sequence = ()
    for sequence in map(sequences.__getitem__, order):
        while last[: len(path)] != sequence[: len(path)]:
            path.pop()
        if used + len(sequence) - len(path) > length:
            row, used, path = row + 1, 0, []
            if row == count:
                break
        for token in sequence[len(path) :]:
            ids[row, used], visible[row, used, path] = token, True
            path.append(used)
            used += 1
        ends.append(row * length + path[-1])
        last = sequence
    return ids, visible, ends


@jax.jit(static_argnums=0)
@jax.default_matmul_precision("highest")
def _read(graphdef: Any, state: nnx.State, ids: Array, visible: Array) -> Array:
    hidden = nnx.merge(graphdef, state)(ids, 0 * ids, visible=visible)
    return hidden.reshape(ids.size, -1)


@jax.jit
@jax.default_matmul_precision("highest")
def _log_probabilities(words: Array, vectors: Array) -> Array:
    return jax.nn.log_softmax(vectors @ words.T)
