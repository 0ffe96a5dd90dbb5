"""Triples that a known fact states backwards, as a mirror or as an inverse.

A split holds such pairs out together, so no held-out fact shows how often one half
goes missing alone. Counting does: hide each fact in turn, and the odds of a kind of
mirror are the facts that have it over the unknown triples that have it. The model
then only orders the triples of a kind.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.sparse import csr_array, eye_array

from jaxkg.data.dataset import Triples
from jaxkg.data.encoding import distinct
from jaxkg.data.leaks import Reversals, reversed_by
from jaxkg.graph.index import Graph
from jaxkg.graph.ragged import expand, places_in_runs
from jaxkg.ranking.platt import Values
from jaxkg.ranking.weighing import soft_minimum

_SAMPLED, _MOST_SAMPLED = 64, 2000  # Of one kind, and of all.
_RARE = 0.02  # Odds below which a kind is not worth a sample.
_SPREAD = 10  # How far above its kind's odds the model may lift a triple.


class Mirrors(NamedTuple):
    """A kind is a relation and one that holds backwards, each relation's best first."""

    kinds: Int[np.ndarray, "kinds 2"]
    odds: Float[np.ndarray, " kinds"]
    shifts: Float[np.ndarray, " kinds"]
    ceilings: Float[np.ndarray, " kinds"]

    @classmethod
    def counted(cls, graph: Graph) -> "Mirrors":
        """With no shifts yet."""
        sizes = graph.entity_count, graph.relation_count
        facts = distinct(graph.triples, *sizes)
        reversals = Reversals(facts, *sizes)
        implied = reversals.kept_together()
        relations, others = (implied + implied.T + eye_array(sizes[1])).nonzero()
        order = np.lexsort([-reversals.shares[others, relations], relations])
        kinds = np.stack([relations, others], axis=1)[order]
        blank = np.zeros(len(kinds))
        mirrors = cls(kinds, blank, blank, blank)
        present, absent = (
            np.bincount(mirrors.kinds_of(triples, graph) + 1, minlength=len(kinds) + 1)
            for triples in (facts, mirrors.missing(graph))
        )
        odds = (present[1:] + 0.1) / (absent[1:] + 1)
        return cls(kinds, odds, blank, np.log(_SPREAD * odds))

    def kinds_of(self, triples: Triples, graph: Graph) -> Int[np.ndarray, " triples"]:
        """The likeliest kind that each triple has in the graph, or -1."""
        heads, relations, tails = triples.T
        starts, stops = np.searchsorted(self.kinds[:, 0], [relations, relations + 1])
        rows, kinds = expand(starts, stops - starts)
        holds = graph.contains(tails[rows], self.kinds[kinds, 1], heads[rows])
        holds &= heads[rows] != tails[rows]
        rows, firsts = np.unique(rows[holds], return_index=True)
        found = np.full(len(triples), -1)
        found[rows] = kinds[holds][firsts]
        return found

    def missing(self, graph: Graph, least_odds: float = 0.0) -> Triples:
        """The unknown triples that have a mirror in the graph."""
        kinds, count = self.kinds[self.odds >= least_odds], graph.relation_count
        rules = csr_array((np.ones(len(kinds)), kinds.T[::-1]), (count, count))
        triples = reversed_by(graph.triples, rules)[1]
        return distinct(triples[~graph.contains(*triples.T)], graph.entity_count, count)

    def shifted(
        self, graph: Graph, logits: Callable[[Triples], Values], ceiling: float
    ) -> "Mirrors":
        """Moves each kind's logits until its triples have, on average, its odds."""
        triples = np.random.default_rng(0).permutation(self.missing(graph, _RARE))
        kinds = self.kinds_of(triples, graph)
        order = np.argsort(kinds, kind="stable")
        each = np.clip(_MOST_SAMPLED // max(1, len(np.unique(kinds))), 8, _SAMPLED)
        drawn = order[places_in_runs(kinds[order]) < each]
        kinds, values = kinds[drawn], logits(triples[drawn])
        ceilings = np.clip(
            ceiling, np.log(1.02 * self.odds), np.log(_SPREAD * self.odds)
        )
        sizes, shifts = np.bincount(kinds, minlength=len(ceilings)), 0 * ceilings
        for step in 32 / 2.0 ** np.arange(16):
            odds = np.exp(soft_minimum(values + shifts[kinds], ceilings[kinds]))
            shifts += step * np.sign(
                sizes * self.odds - np.bincount(kinds, odds, len(sizes))
            )
        return self._replace(shifts=shifts, ceilings=ceilings)
