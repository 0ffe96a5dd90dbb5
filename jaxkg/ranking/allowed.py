"""Which entities may answer which relations: by their types, or by a list."""

from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
from jaxtyping import Bool, Int

from jaxkg.data.arrays import numbers
from jaxkg.data.dataset import Dataset
from jaxkg.graph.signed import with_inverses

_UNLISTED, _UNTYPED = 0, 1


class Allowed(NamedTuple):
    kinds: Int[np.ndarray, " entities"]
    takes: Bool[np.ndarray, "signed kinds"]

    @classmethod
    def by_type(cls, dataset: Dataset) -> "Allowed":
        """The types that each side of a relation has in the facts, or no type."""
        types, count = dataset.entities.types, len(dataset.relations)
        kinds = np.full(len(dataset.entities), _UNTYPED, np.int32)
        if types is not None:
            codes = numbers(pc.dictionary_encode(types).indices) + _UNTYPED + 1
            kinds = np.where(numbers(pc.binary_length(types)) > 0, codes, kinds)
        takes = np.zeros((2 * count, kinds.max() + 1), bool)
        if types is not None:
            _, relations, answers = with_inverses(dataset.known, count).T
            takes[relations, kinds[answers]] = True
        # A side that no typed entity has taken gives no ground to refuse any.
        takes[~takes[:, _UNTYPED + 1 :].any(axis=1)] = True
        takes[:, _UNLISTED], takes[:, _UNTYPED] = False, True
        return cls(kinds, takes)

    @classmethod
    def only(
        cls, listed: Int[np.ndarray, " listed"], entity_count: int, relation_count: int
    ) -> "Allowed":
        takes = np.tile(np.arange(2) == _UNTYPED, (2 * relation_count, 1))
        return cls(np.full(entity_count, _UNTYPED, np.int32), takes).among(listed)

    def among(self, listed: Int[np.ndarray, " listed"]) -> "Allowed":
        kinds = np.full_like(self.kinds, _UNLISTED)
        kinds[listed] = self.kinds[listed]
        return self._replace(kinds=kinds)

    @property
    def restricts(self) -> bool:
        return bool(np.any(self.kinds != _UNTYPED))

    def admits(self, relations: np.ndarray, answers: np.ndarray) -> np.ndarray:
        return self.takes[relations, self.kinds[answers]]
