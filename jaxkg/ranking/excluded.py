"""The candidates that do not compete for a batch of queries."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from jaxkg import sharding
from jaxkg.ranking.allowed import Allowed

Mask = Bool[Array, "batch candidates"]
MOST_MASKED = 2**26  # Bytes of a whole mask.
AT_ONCE = 2**10  # Places marked in one go.
MOST_FROM_HOST = 2**23  # Bytes of a mask that is quicker to send than to compile for.


class Excluded(NamedTuple):
    """A mask, or for a large graph a list that becomes one a block at a time."""

    whole: Mask | np.ndarray | None
    # Rows and columns, sorted by column and padded past any candidate.
    places: Int[np.ndarray, "2 places"] | None
    # With `Allowed`: each candidate's kind, and the kinds that each query takes.
    kinds: Int[np.ndarray, " candidates"] | None = None
    takes: Bool[np.ndarray, "batch kinds"] | None = None

    @classmethod
    def at(
        cls,
        rows: Int[np.ndarray, " pairs"],
        columns: Int[np.ndarray, " pairs"],
        shape: tuple[int, int],
    ) -> "Excluded":
        """These (query, candidate) places."""
        is_small = shape[0] * shape[1] <= MOST_MASKED and sharding.parts(shape[1]) == 1
        if is_small and shape[0] * shape[1] <= MOST_FROM_HOST:
            mask = np.zeros(shape, bool)
            mask[rows, columns] = True
            return cls(mask, None)
        order = slice(None) if is_small else np.argsort(columns)
        # A list's every new length compiles the scan again, so it starts longer.
        length = rounded_up(len(rows), AT_ONCE if is_small else 16 * AT_ONCE)
        places = np.full((2, length), 2**31 - 1, np.int32)
        places[0, : len(rows)], places[1, : len(rows)] = rows[order], columns[order]
        return cls(_mask(places, shape), None) if is_small else cls(None, places)

    def narrowed(
        self, relations: Int[np.ndarray, " batch"], allowed: Allowed | None
    ) -> "Excluded":
        """Also excludes the candidates that each query's relation does not allow."""
        if allowed is None:
            return self
        return self._replace(kinds=allowed.kinds, takes=allowed.takes[relations])

    def among(self, first: Int[Array, ""], shape: tuple[int, ...]) -> Mask:
        """The mask of a block of candidates, from the id `first` on."""
        if self.whole is not None:
            mask = jax.lax.dynamic_slice_in_dim(self.whole, first, shape[1], axis=1)
        else:
            mask = _block_mask(jnp.asarray(self.places), first, shape)
        if self.takes is not None and self.kinds is not None:
            mask |= ~self.takes[:, self.kinds[first + jnp.arange(shape[1])]]
        return mask


@functools.partial(jax.jit, static_argnums=1)
def _mask(places: Array, shape: tuple[int, int]) -> Mask:
    return _marked(jnp.zeros(shape, bool), *places)


def _block_mask(places: Array, first: Array, shape: tuple[int, ...]) -> Mask:
    """Takes time that grows with the block's own places only."""
    low, high = jnp.searchsorted(places[1], jnp.stack([first, first + shape[1]]))

    def mark(part: Array, mask: Mask) -> Mask:
        start = low + part * AT_ONCE
        rows, columns = jax.lax.dynamic_slice_in_dim(places, start, AT_ONCE, axis=1)
        return _marked(mask, rows, columns - first)

    parts = -(-(high - low) // AT_ONCE)
    return jax.lax.fori_loop(0, parts, mark, jnp.zeros(shape, bool))


def _marked(mask: Mask, rows: Array, columns: Array) -> Mask:
    return mask.at[rows, columns].set(True, mode="drop", wrap_negative_indices=False)


def rounded_up(count: int, least: int) -> int:
    """A size from a short ladder, so that few shapes are ever compiled."""
    return least if count <= least else rounded_up(count, 4 * least)
