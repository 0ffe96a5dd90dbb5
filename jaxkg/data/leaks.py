"""Facts that restate each other backwards, so that one gives the other away.

The mirror of (h, r, t) is (t, r, h). An inverse is (t, s, h), where the graph shows
that s is r read backwards, as `supplied_by` is `supplies`.
"""

import numpy as np
from jaxtyping import Bool, Int
from scipy.sparse import csr_array

from jaxkg.data.arrays import blocks
from jaxkg.data.dataset import Dataset, Triples
from jaxkg.data.encoding import distinct, rows_of

# A relation implies another if this share of its facts have the other one backwards.
IMPLIES = 0.8
# The split is more cautious, since keeping two facts together costs nothing.
_STAYS_TOGETHER = 0.5
_LEAST_REVERSED = 5  # Fewer may be chance.


class Reversals:
    """How often relations hold backwards of each other, among distinct facts.

    `shares[r, s]` is the share of r's facts (h, t) for which s holds of (t, h).
    Self-loops are left out.
    """

    def __init__(self, facts: Triples, entities: int, relations: int) -> None:
        # Sorting by pair and then direction puts a pair's two ways side by side.
        ordered = np.empty(len(facts), np.uint64)
        self.sizes, self._entities = np.zeros(relations, np.int64), entities
        for rows in blocks(len(facts)):
            heads, labels, tails = facts[rows].T
            self.sizes += np.bincount(labels[heads != tails], minlength=relations)
            directed = 2 * _pairs(heads, tails, entities) + (heads > tails)
            ordered[rows] = directed * relations + labels
        ordered.sort()
        directed = ordered // np.uint64(relations)
        turns = np.flatnonzero((directed[1:] ^ directed[:-1]) == 1)
        # The facts of the pairs that are linked both ways: usually few.
        starts = np.searchsorted(directed, directed[turns])
        sizes = np.searchsorted(directed, directed[turns + 1], "right") - starts
        places = np.repeat(np.arange(len(turns)), sizes)
        chosen = np.arange(len(places)) + (starts - sizes.cumsum() + sizes)[places]
        is_up = chosen <= turns[places]
        labels = (ordered[chosen] % np.uint64(relations)).astype(np.int64)
        up, down = (
            csr_array(
                (np.ones(way.sum()), (places[way], labels[way])),
                (len(turns), relations),
            )
            for way in (is_up, ~is_up)
        )
        counts = up.T @ down
        self.counts = (counts + counts.T).tocoo()
        self.shares = csr_array(self.counts / np.maximum(self.sizes, 1)[:, None])

    def implied_by(self, share: float | np.ndarray = IMPLIES) -> csr_array:
        """A row for each relation, marking those that imply it backwards.

        Args:
            share: The least share, for all implied relations or for each.
        """
        implying, implied, counts = self.counts.row, self.counts.col, self.counts.data
        least = np.broadcast_to(share, len(self.sizes))[implied]
        holds = (counts / self.sizes[implying] >= least) & (counts >= _LEAST_REVERSED)
        return csr_array(
            (counts[holds], (implied[holds], implying[holds])), self.counts.shape
        )

    def kept_together(self) -> csr_array:
        """As `implied_by`, by the automatic split's more cautious rule."""
        # In a dense graph, a common relation holds backwards of any other by chance.
        chance = self.sizes / self._entities**2
        return self.implied_by(chance + (1 - chance) * _STAYS_TOGETHER)


def _pairs(heads: np.ndarray, tails: np.ndarray, entities: int) -> np.ndarray:
    """One int64 for each two entities, whichever is the head."""
    return np.minimum(heads, tails) * np.int64(entities) + np.maximum(heads, tails)


def reversed_by(
    triples: Triples, rules: csr_array, loops: bool = False
) -> tuple[Int[np.ndarray, " reversed"], Triples]:
    """Each triple backwards, under each relation that its row of `rules` marks.

    Also gives the row of `triples` that each came from. Self-loops are left out, unless
    `loops`.
    """
    chosen = rules[triples[:, 1]].tocoo()
    backwards = triples[chosen.row, ::-1]
    backwards[:, 1] = chosen.col
    kept = loops | (backwards[:, 0] != backwards[:, 2])
    return chosen.row[kept], backwards[kept]


def given_away(dataset: Dataset, triples: Triples) -> Bool[np.ndarray, " triples"]:
    """Marks the triples that training holds: as they are, mirrored or inverted."""
    sizes = len(dataset.entities), len(dataset.relations)
    rules = Reversals(distinct(dataset.known, *sizes), *sizes).implied_by()
    rows, backwards = reversed_by(triples, rules)
    found = rows_of(np.concatenate([triples, backwards]), dataset.train, *sizes) >= 0
    marked = found[: len(triples)]
    marked[rows[found[len(triples) :]]] = True
    return marked


def mirror_groups(facts: Triples) -> Int[np.ndarray, " facts"]:
    """For distinct facts, a number that each shares with its mirror and inverses.

    The automatic split keeps each group on one side. Inverses are told from the facts
    given, so pass all of them: `mirror_groups(dataset.known)`. The numbers are neither
    consecutive nor dependent on the order of the rows.
    """
    entities, relations = (
        int(max(facts[:, 0].max(), facts[:, 2].max())) + 1,
        int(facts[:, 1].max()) + 1,
    )
    groups = np.empty(len(facts), np.int64)
    for rows in blocks(len(facts)):
        heads, labels, tails = facts[rows].T
        groups[rows] = labels * np.int64(entities**2) + _pairs(heads, tails, entities)

    rules = Reversals(facts, entities, relations).kept_together()
    if rules.nnz == np.count_nonzero(rules.diagonal()):
        return groups
    from scipy.sparse.csgraph import connected_components  # Slow to import.

    chosen = np.isin(facts[:, 1], np.concatenate(rules.nonzero()))
    related = facts[chosen]
    own, members = np.unique(groups[chosen], return_inverse=True)
    origins, backwards = reversed_by(related, rules, loops=True)
    partners = rows_of(backwards, related, entities, relations)
    links = members[origins[partners >= 0]], members[partners[partners >= 0]]
    joined = connected_components(
        csr_array((np.ones(len(links[0])), links), (len(own), len(own))), directed=False
    )[1]
    lowest = own[np.unique(joined, return_index=True)[1]]
    groups[chosen] = lowest[joined[members]]
    return groups
