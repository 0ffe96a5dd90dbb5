"""Facts that restate each other backwards, so that one gives the other away.

The mirror of (h, r, t) is (t, r, h). An inverse is (t, s, h), where the graph shows
that s is r read backwards, as `supplied_by` is `supplies`.
"""

import numpy as np
import pyarrow.compute as pc
from jaxtyping import Bool, Int
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from jaxkg.data.arrays import flags, indices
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
        heads, labels, tails = np.ascontiguousarray(facts.T)
        self.sizes = np.bincount(labels[heads != tails], minlength=relations)
        pairs = np.minimum(heads, tails) * np.int64(entities) + np.maximum(heads, tails)
        directed = 2 * pairs + (heads > tails)
        directed.sort()
        two_way = directed[1:][(directed[1:] ^ directed[:-1]) == 1] // 2
        # The facts whose two entities are also linked the other way: usually few.
        self.rows = np.flatnonzero(flags(pc.is_in(indices(pairs), indices(two_way))))
        places = np.searchsorted(two_way, pairs[self.rows])
        is_up, labels = heads[self.rows] < tails[self.rows], labels[self.rows]
        up, down = (
            csr_array(
                (np.ones(way.sum()), (places[way], labels[way])),
                (len(two_way), relations),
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


def reversed_by(
    triples: Triples, rules: csr_array
) -> tuple[Int[np.ndarray, " reversed"], Triples]:
    """Each triple backwards, under each relation that its row of `rules` marks.

    Also gives the row of `triples` that each came from. Self-loops are left out.
    """
    chosen = rules[triples[:, 1]].tocoo()
    backwards = triples[chosen.row, ::-1]
    backwards[:, 1] = chosen.col
    kept = backwards[:, 0] != backwards[:, 2]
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
    entities, relations = int(facts[:, ::2].max()) + 1, int(facts[:, 1].max()) + 1
    heads, labels, tails = facts.T
    groups = labels * np.int64(entities) + np.minimum(heads, tails)
    groups *= entities
    groups += np.maximum(heads, tails)

    reversals = Reversals(facts, entities, relations)
    # In a dense graph, a common relation holds backwards of any other by chance.
    chance = reversals.sizes / entities**2
    rules = reversals.implied_by(chance + (1 - chance) * _STAYS_TOGETHER)
    if rules.nnz == np.count_nonzero(rules.diagonal()):
        return groups
    two_way = facts[reversals.rows]
    own, members = np.unique(groups[reversals.rows], return_inverse=True)
    rows, backwards = reversed_by(two_way, rules)
    partners = rows_of(backwards, two_way, entities, relations)
    links = members[rows[partners >= 0]], members[partners[partners >= 0]]
    joined = connected_components(
        csr_array((np.ones(len(links[0])), links), (len(own), len(own))), directed=False
    )[1]
    lowest = own[np.unique(joined, return_index=True)[1]]
    groups[reversals.rows] = lowest[joined[members]]
    return groups
