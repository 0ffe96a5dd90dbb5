"""How many of a graph's walks are SymCL's symmetric structures, and examples of them.

A walk follows distinct facts in either direction, and may revisit entities. One of 2k
steps is symmetric if its two ends reach its middle, the pivot, by the same k signed
relations. Walks that end at their start are left out.

No walk is listed. With G the matrix of (pivot, signed relation) groups by their
members, and A the graph's adjacency, every count is the squared norm of a product.
"""

import itertools
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.sparse import csr_array

from jaxkg.graph.index import Graph

# A product that needs more multiplications than this is estimated from a sample.
_EXACT_WORK = 300_000_000
_SAMPLE_SHARE = 1 / 6  # Of that work.
BLOCK_WORK = 10_000_000
_EXAMPLE_TRIES = 2000


class Count(NamedTuple):
    value: float
    variance: float = 0.0

    def less(self, other: "Count") -> "Count":
        return Count(max(self.value - other.value, 0), self.variance + other.variance)


class Walk(NamedTuple):
    entities: list[int]  # From one end, through the pivot, to the other.
    relations: list[int]  # Signed, from either end to the pivot.


class Structures:
    def __init__(self, graph: Graph) -> None:
        entity_count, self._groups = graph.entity_count, graph.groups()
        self._entities, self._signed = entity_count, 2 * graph.relation_count
        # Where each entity's groups begin.
        firsts = np.arange(entity_count + 1) * self._signed
        self._firsts = np.searchsorted(self._groups.keys, firsts).astype(np.int32)

    def counts(self, work: int = _EXACT_WORK) -> list[tuple[Count, Count]]:
        """The symmetric walks and all walks, for k = 1 and for k = 2."""
        groups, ones = self._groups, np.ones(len(self._groups.members))
        bounds = np.append(groups.starts, np.int32(len(ones)))
        sizes = groups.sizes.astype(float)

        shape = self._entities, self._entities
        adjacency = csr_array(
            (ones, groups.members, bounds[self._firsts]), shape, copy=True
        )
        adjacency.sum_duplicates()
        degrees = adjacency.sum(axis=1)
        two_steps = Count(degrees @ degrees - adjacency.data @ adjacency.data)
        closed = _squared_norm(adjacency, adjacency, work)
        four_steps = Count(np.square(adjacency @ degrees).sum()).less(closed)
        del adjacency

        members = csr_array((ones, groups.members, bounds), (len(sizes), shape[0]))
        relations = (groups.keys % self._signed).astype(np.int32)
        by_relation = csr_array(
            (sizes, relations, self._firsts), (shape[0], self._signed)
        )
        two_hops = _squared_norm(members, by_relation, work).less(
            _squared_norm(members, members.T.tocsr(), work)
        )
        return [(Count(sizes @ (sizes - 1)), two_steps), (two_hops, four_steps)]

    def examples(self, hops: int, count: int) -> list[Walk]:
        """Up to `count` structures of 1 or 2 hops, varied and with no entity twice."""
        groups, random = self._groups, np.random.default_rng(0)
        shared = np.flatnonzero(groups.sizes > 1)
        found: dict[int, Walk] = {}
        for group in random.choice(shared, _EXAMPLE_TRIES if len(shared) else 0):
            pivot, outward = divmod(int(groups.keys[group]), self._signed)
            places = groups.starts[group] + random.choice(groups.sizes[group], 2, False)
            near, far = groups.members[places].tolist()
            walk = Walk([near, pivot, far], [self._inverse(outward)])
            if hops == 2:
                walk = self._lengthened(walk, random)
            if len(set(walk.entities)) == 2 * hops + 1:
                found.setdefault(outward % (self._signed // 2), walk)
            if len(found) == count:
                break
        return list(found.values())

    def _lengthened(self, walk: Walk, random: np.random.Generator) -> Walk:
        """One step further from each end by one relation, if the two share any."""
        groups, ends = self._groups, [walk.entities[0], walk.entities[-1]]
        own = [groups.keys[self._firsts[e] : self._firsts[e + 1]] for e in ends]
        shared = np.intersect1d(*(keys % self._signed for keys in own))
        outward = int(random.choice(shared))  # Both have the way back to the pivot.
        chosen = np.searchsorted(groups.keys, np.array(ends) * self._signed + outward)
        places = groups.starts[chosen] + random.integers(groups.sizes[chosen])
        first, last = groups.members[places].tolist()
        return Walk(
            [first, *walk.entities, last], [self._inverse(outward), *walk.relations]
        )

    def _inverse(self, relation: int) -> int:
        return (relation + self._signed // 2) % self._signed


def _squared_norm(left: Any, right: Any, work: int) -> Count:
    """The sum of the squares of `left @ right`, for sparse matrices of counts.

    A row of the product is a sum of terms. Their own squares are cheap and always
    exact. Their cross products need the row itself, so past `work` multiplications
    they come from a sample of the rows, each weighed by its chance (Horvitz-Thompson).
    """

    def with_values(matrix: Any, values: np.ndarray) -> Any:
        return csr_array((values, matrix.indices, matrix.indptr), matrix.shape)

    norms = with_values(right, right.data**2).sum(axis=1)
    own = with_values(left, left.data**2) @ norms
    rows = np.flatnonzero(np.diff(left.indptr) > 1)
    costs = (with_values(left, np.ones(left.nnz)) @ np.diff(right.indptr))[rows]
    chances = np.ones(len(rows))
    if costs.sum() > work:
        most = ((left @ np.sqrt(norms)) ** 2 - own)[rows]
        chances = _chances(most / np.sqrt(costs), costs, work * _SAMPLE_SHARE)
    taken = np.random.default_rng(0).random(len(rows)) < chances
    rows, costs, chances = rows[taken], costs[taken], chances[taken]

    crossed = -own[rows]
    cuts = np.flatnonzero(np.diff(np.cumsum(costs) // BLOCK_WORK, prepend=-1))
    for start, stop in itertools.pairwise([*cuts, len(rows)]):
        product = left[rows[start:stop]] @ right
        product.data **= 2
        crossed[start:stop] += product @ np.ones(product.shape[1])
    crossed /= chances
    return Count(own.sum() + crossed.sum(), (1 - chances) @ crossed**2)


def _chances(
    weights: Float[np.ndarray, " rows"], costs: Float[np.ndarray, " rows"], work: float
) -> Float[np.ndarray, " rows"]:
    """In proportion to the weights, at most 1, and costing about `work` in all."""
    chances = weights
    for _ in range(8):  # Each round hands on what the certain rows could not spend.
        chances = np.minimum(chances * (work / (chances @ costs)), 1)
    return chances
