"""How likely a slot, which is an entity and a signed relation, is to lack an answer.

If facts go missing at random, a slot with n answers is one with n + 1 that lost one.
So the answers that it lacks are in proportion to (n + 1) · N(n + 1) / N(n), where N
counts the relation's slots of each size (Robbins, 1956). That is the slot's *need*.
Empty slots are counted among the entities that have some other relation in common.
"""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Bool, Float
from scipy.sparse import csr_array

from jaxkg.graph.index import Graph
from jaxkg.graph.ragged import Ids, expand

_SIZES = 8  # Larger slots are too few to count size by size.
_LEAST = 1e-6
_AT_ONCE = 2**20


class Vacancies:
    def __init__(self, graph: Graph) -> None:
        self._graph, signed = graph, 2 * graph.relation_count
        groups = graph.groups()
        entities, relations = np.divmod(groups.keys, signed)
        shape = graph.entity_count, signed
        self._sizes = csr_array((groups.sizes, (entities, relations)), shape)
        self._has = self._sizes.astype(bool).astype(np.float32)
        self._both = csr_array(self._has.T @ self._has)
        self._holders = self._both.diagonal()
        self._singles = csr_array(self._has.T @ (self._sizes == 1).astype(np.float32))
        self._both.sort_indices()
        self._singles.sort_indices()

        cells = relations * (_SIZES + 2) + np.minimum(groups.sizes, _SIZES + 1)
        counts = np.bincount(cells, minlength=signed * (_SIZES + 2)).reshape(signed, -1)
        facts = np.bincount(relations, groups.sizes, signed)
        self.usual_sizes = (facts + 1) / (self._holders + 1)
        self._crowded = (facts - counts[:, 1] + 0.1) / (facts + 1)
        empty = np.count_nonzero(graph.degrees) - self._holders
        self._anyone = (counts[:, 1] + 0.1) / (empty + 1)
        # Where slots of a size are few, the need is taken to grow with the size.
        sizes = np.arange(_SIZES)
        guessed = 2 * sizes * self._crowded[:, None]
        self._by_size = ((sizes + 1) * counts[:, 1:-1] + guessed) / (counts[:, :-2] + 2)

    def described(
        self, entities: Ids, relations: Ids, hidden: Bool[np.ndarray, " slots"]
    ) -> Float[np.ndarray, "slots 5"]:
        """Logarithms: the need; the size plus one; and the least, mean and most, over
        the entity's other relations, of the share of their holders that have this one.

        Args:
            hidden: Marks the slots to describe as if they had lost one answer.
        """
        signed = self._sizes.shape[1]
        keys = 2 * (entities.astype(np.int64) * signed + relations) + hidden
        keys, places = np.unique(keys, return_inverse=True)
        entities, relations = np.divmod(keys // 2, signed)
        stated = self._graph.spans(entities, relations)[1]
        sizes, starts = stated - keys % 2, self._has.indptr
        slots, edges = expand(starts[entities], starts[entities + 1] - starts[entities])
        is_other = self._has.indices[edges] != relations[slots]
        slots, others = slots[is_other], self._has.indices[edges[is_other]]
        both, singles = (
            counts[others, relations[slots]] if len(slots) else np.zeros(0)
            for counts in (self._both, self._singles)
        )
        # An entity is not evidence about itself.
        emptied = ((stated == 1) & (sizes == 0))[slots]
        ratios = (singles - emptied) / (self._holders[others] - both + emptied + 1)
        shares = np.log((both - (stated > 0)[slots] + 0.1) / self._holders[others])
        counts, shape = np.bincount(slots, minlength=len(keys)), len(keys)
        empty = self._pooled(np.bincount(slots, ratios, shape), counts, relations)
        need = np.where(sizes > 0, self._filled(relations, sizes), empty)
        least, most = np.zeros(shape), np.full(shape, np.log(_LEAST))
        np.minimum.at(least, slots, shares)
        np.maximum.at(most, slots, shares)
        mean = np.bincount(slots, shares, shape) / np.maximum(counts, 1)
        columns = np.log(need + _LEAST), np.log1p(sizes), least, mean, most
        return np.stack(columns, axis=1)[places]

    def all_needs(self, relations: Ids) -> Iterator[tuple[Ids, np.ndarray]]:
        """Blocks of entities, with the logarithm of their need of each relation."""
        singles = self._singles[:, relations].tocoo()
        both = self._both[singles.row, relations[singles.col]] if singles.nnz else 0
        ratios = singles.data / (self._holders[singles.row] - both + 1)
        by_other = csr_array((ratios, singles.coords), singles.shape)
        step = max(1, _AT_ONCE // len(relations))
        for start in range(0, self._graph.entity_count, step):
            has = self._has[start : start + step]
            sizes = self._sizes[start : start + step][:, relations].toarray()
            counts = np.diff(has.indptr)[:, None]
            need = self._pooled((has @ by_other).toarray(), counts, relations)
            rows, columns = np.nonzero(sizes)
            need[rows, columns] = self._filled(relations[columns], sizes[rows, columns])
            yield np.arange(start, start + len(sizes)), np.log(need + _LEAST)

    def _pooled(self, sums: np.ndarray, counts: Ids, relations: Ids) -> np.ndarray:
        return (sums + 0.1 * self._anyone[relations]) / (counts + 0.1)

    def _filled(self, relations: Ids, sizes: Ids) -> np.ndarray:
        counted = self._by_size[relations, np.minimum(sizes, _SIZES - 1)]
        return np.where(sizes < _SIZES, counted, sizes * self._crowded[relations])
