"""The known answers of (entity, signed relation) queries."""

import numpy as np
from jaxtyping import Bool, Int

from jaxkg.errors import JaxkgError
from jaxkg.pipeline.inverses import with_inverses
from jaxkg.pipeline.ragged import expand

Ids = Int[np.ndarray, "..."]


class KnownAnswers:
    """Facts and their inverses as one sorted array of packed keys."""

    def __init__(
        self,
        triples: Int[np.ndarray, "facts 3"],
        entity_count: int,
        relation_count: int,
    ) -> None:
        if entity_count**2 * 2 * relation_count >= 2**63:
            raise JaxkgError(
                f"{entity_count:,} entities and {relation_count:,} relations are past "
                "the limit: entities² × relations must stay under 4.6e18."
            )
        self._entity_count, self._signed_count = entity_count, 2 * relation_count
        keys = np.sort(self._pack(*with_inverses(triples, relation_count).T))
        self._keys = keys[np.diff(keys, prepend=-1) > 0]

    def _pack(self, entities: Ids, relations: Ids, answers: Ids | int) -> Ids:
        queries = np.asarray(entities, np.int64) * self._signed_count + relations
        return queries * self._entity_count + answers

    def _ranges(self, entities: Ids, relations: Ids) -> tuple[Ids, Ids]:
        first = self._pack(entities, relations, 0)
        starts = np.searchsorted(self._keys, first)
        return starts, np.searchsorted(self._keys, first + self._entity_count) - starts

    def pairs(self, entities: Ids, relations: Ids) -> tuple[Ids, Ids]:
        """Every (query's position, answer), ordered by position."""
        rows, places = expand(*self._ranges(entities, relations))
        return rows, self._keys[places] % self._entity_count

    def contains(
        self, entities: Ids, relations: Ids, answers: Ids
    ) -> Bool[np.ndarray, "..."]:
        keys = self._pack(entities, relations, answers)
        if not len(self._keys):
            return np.zeros(keys.shape, bool)
        return self._keys.take(np.searchsorted(self._keys, keys), mode="clip") == keys

    def among(
        self, entities: Ids, relations: Ids, candidates: Ids
    ) -> Bool[np.ndarray, "queries candidates"]:
        """Which candidates answer each query: its own row of them, or a sorted list."""
        if candidates.ndim == 2:
            return self.contains(entities[:, None], relations[:, None], candidates)
        # Looking the answers up among the candidates is far less work than the reverse.
        rows, answers = self.pairs(entities, relations)
        listed = np.zeros(self._entity_count, bool)
        listed[candidates] = True
        rows, answers = rows[listed[answers]], answers[listed[answers]]
        first = np.searchsorted(candidates, answers)
        repeats = np.searchsorted(candidates, answers, side="right") - first
        pairs, columns = expand(first, repeats)
        known = np.zeros((len(entities), len(candidates)), bool)
        known[rows[pairs], columns] = True
        return known
