"""SymCL's positives: entities that reach one pivot by the same signed relations.

P(a) holds each entity other than a that reaches some pivot by the same sequence of
at most K signed relations as a does (Liang et al., KGE-SymCL). Paths may revisit
entities. With `hub`, a positive's path has no edge into an entity that more than so
many reach by that relation.

Both samplers draw with replacement and mark an empty slot with -1.
"""

from itertools import pairwise

import numpy as np
from jaxtyping import Int, UInt64

from jaxkg.errors import JaxkgError
from jaxkg.graph import bitsets
from jaxkg.graph.index import Graph, Groups
from jaxkg.graph.ragged import expand

# The exact sets take entities² bits, twice, and entities × triples time to build.
MAX_EXACT_ENTITIES = 100_000
MAX_EXACT_WORK = 5 * 10**10
MAX_EXACT_PAIRS = 300_000_000
_PIVOTS_AT_ONCE = 256


def _spans(owners: Int[np.ndarray, " n"], count: int) -> Int[np.ndarray, "count 2"]:
    """Each owner's (start, length) in a list sorted by owner."""
    lengths = np.bincount(owners, minlength=count)
    return np.stack([np.cumsum(lengths) - lengths, lengths], axis=1)


def _below(limits: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """Integers in [0, limit), or 0 where it is 0; quicker than `rng.integers`."""
    return (uniform * limits).astype(np.intp)


class WalkSampler:
    """Draws positives by walking out and back, in memory linear in the triples.

    A one-hop draw from x takes a uniform edge among those of x whose pivot and
    relation another entity shares, then a uniform one of those other entities.

    A K-hop draw goes deeper with probability 1 - 1/K, so that depth is uniform in
    1..K, and always if x has no one-hop positive. It follows a uniform edge
    (x, r, y), makes a (K-1)-hop draw y' from y, and takes a uniform edge (x', r, y').
    If it does not go deeper, finds no such edge or gets x' = x, it is a one-hop draw.

    Every member of P(a) can be drawn, those with many paths more often. An anchor
    with a one-hop positive never has an empty slot.

    Args:
        hops: K, the longest path to a pivot.
        hub: No path enters an entity that more than this many reach by one relation.
    """

    def __init__(self, graph: Graph, *, hops: int = 1, hub: int | None = None) -> None:
        entity_count, relation_count = graph.entity_count, graph.relation_count
        groups = graph.groups()
        self._hops, self._hub = hops, hub or entity_count
        self._members = np.append(groups.members, np.int32(-1))
        self._index_shared_edges(groups, entity_count)
        if hops > 1:
            self._index_all_edges(groups, entity_count, 2 * relation_count)

    def _index_shared_edges(self, groups: Groups, entity_count: int) -> None:
        """Lists each entity's places in groups that have another member."""
        sizes = np.repeat(groups.sizes, groups.sizes)
        places = np.flatnonzero((sizes > 1) & (sizes <= self._hub))
        owners = groups.members[places]
        self._shared_spans = _spans(owners, entity_count)
        # Sorting packed pairs is several times quicker than a stable argsort.
        places |= owners.astype(np.int64) << 32
        places.sort()
        places &= 2**32 - 1

        self._shared = np.empty((len(places) + 1, 3), np.int32)
        self._shared[:-1, 0] = np.repeat(groups.starts, groups.sizes)[places]
        self._shared[:-1, 1] = sizes[places] - 1
        self._shared[:-1, 2] = places
        # An entity with no such place is sent to the -1 that ends the members.
        self._shared[-1] = len(sizes), 0, len(sizes) + 1
        self._shared_spans[self._shared_spans[:, 1] == 0, 0] = len(places)

    def _index_all_edges(self, groups: Groups, entity_count: int, signed: int) -> None:
        pivots, relations = np.divmod(groups.keys, signed)
        inverses = ((relations + signed // 2) % signed).astype(np.int32)
        self._signed = signed
        self._edge_spans = _spans(np.repeat(pivots, groups.sizes), entity_count)
        self._ways_back = np.repeat(inverses, groups.sizes)
        self._group_keys = groups.keys
        self._group_spans = np.stack([groups.starts, groups.sizes], axis=1)

    def sample(
        self, anchors: Int[np.ndarray, " anchors"], count: int, rng: np.random.Generator
    ) -> Int[np.ndarray, "anchors count"]:
        """`count` independent draws for each anchor; -1 where a draw finds none."""
        drawn = self._draw(np.repeat(anchors, count), self._hops, rng)
        return drawn.reshape(len(anchors), count)

    def _draw(
        self, entities: Int[np.ndarray, " n"], hops: int, rng: np.random.Generator
    ) -> Int[np.ndarray, " n"]:
        for_edge, for_member = rng.random((2, len(entities)))
        first, shared = self._shared_spans.take(entities, axis=0).T
        start, others, own = self._shared.take(first + _below(shared, for_edge), 0).T
        places = start + _below(others, for_member)
        drawn = self._members.take(places + (places >= own))
        if hops == 1:
            return drawn

        first, degrees = self._edge_spans.take(entities, axis=0).T
        deeper = (rng.random(len(entities)) * hops >= 1) | (drawn < 0)
        slots = np.flatnonzero(deeper & (degrees > 0))
        for_edge, for_member = rng.random((2, len(slots)))
        edges = first[slots] + _below(degrees[slots], for_edge)
        across = self._draw(self._members.take(edges), hops - 1, rng)
        # The way back starts from another entity, so no stored pointer can lead to it.
        keys = across.astype(np.int64) * self._signed + self._ways_back.take(edges)
        groups = self._group_keys[:-1].searchsorted(keys)
        start, sizes = self._group_spans.take(groups, axis=0).T
        back = self._members.take(start + _below(sizes, for_member))
        found = (self._group_keys.take(groups) == keys) & (back != entities[slots])
        found &= sizes <= self._hub
        drawn[slots[found]] = back[found]
        return drawn


class ExactSampler:
    """The paper's draw: uniform over P(a), which is built in full."""

    def __init__(self, graph: Graph, *, hops: int = 1, hub: int | None = None) -> None:
        entity_count, relation_count = graph.entity_count, graph.relation_count
        _refuse_over(MAX_EXACT_ENTITIES, entity_count, "entities")
        _refuse_over(
            MAX_EXACT_WORK, entity_count * len(graph.triples), "entities × triples"
        )
        groups = graph.groups()
        sets, counts = None, (entity_count, 2 * relation_count)
        for _ in range(hops):
            sets = _one_hop_further(sets, groups, *counts, hub or entity_count)
            _refuse_over(MAX_EXACT_PAIRS, int(bitsets.sizes(sets).sum()), "pairs")
        assert sets is not None
        bitsets.clear_diagonal(sets)

        self.sizes = bitsets.sizes(sets)
        """The number of positives that each entity has."""
        self._starts = np.cumsum(self.sizes) - self.sizes
        self._members = np.empty(self.sizes.sum() + 1, np.min_scalar_type(entity_count))
        for entity in np.flatnonzero(self.sizes):
            start, row = self._starts[entity], bitsets.members(sets[entity])
            self._members[start : start + len(row)] = row

    def sample(
        self, anchors: Int[np.ndarray, " anchors"], count: int, rng: np.random.Generator
    ) -> Int[np.ndarray, "anchors count"]:
        """`count` independent draws for each anchor; -1 for an anchor with none."""
        sizes = self.sizes[anchors]
        places = _below(sizes[:, None], rng.random((len(anchors), count)))
        places += self._starts[anchors, None]
        drawn = self._members.take(places).astype(np.int32)
        drawn[sizes == 0] = -1
        return drawn


def _refuse_over(limit: int, size: int, what: str) -> None:
    if size > limit:
        raise JaxkgError(
            f"SymCL's exact sampler takes at most {limit:,} {what}, and this graph has "
            f"{size:,}. Use --symcl.sampler=walk, which takes a graph of any size."
        )


def _one_hop_further(
    sets: UInt64[np.ndarray, "entities words"] | None,
    groups: Groups,
    entity_count: int,
    signed: int,
    hub: int,
) -> UInt64[np.ndarray, "entities words"]:
    """S_k = OR_r A_r S_{k-1} A_rᵀ, as rows of bits. None stands for S_0 = I."""
    further = bitsets.empty(entity_count, entity_count)
    pivots, relations = np.divmod(groups.keys, signed)
    by_relation = np.argsort(relations, kind="stable")
    by_relation = by_relation[groups.sizes[by_relation] <= hub]
    bounds = np.searchsorted(relations[by_relation], np.arange(signed + 1))
    for low, high in pairwise(bounds):
        chosen = by_relation[low:high]
        starts, sizes = groups.starts[chosen], groups.sizes[chosen]
        rows, places = expand(starts, sizes)
        members = groups.members[places]
        edges = bitsets.Arcs(pivots[chosen][rows], members)
        for first in range(0, len(chosen), _PIVOTS_AT_ONCE):
            block = slice(first, first + _PIVOTS_AT_ONCE)
            if sets is None:
                inside = slice(*np.searchsorted(rows, [block.start, block.stop]))
                reached = bitsets.empty(len(chosen[block]), entity_count)
                bitsets.add(reached, rows[inside] - first, members[inside])
            else:
                reached = edges.follow(sets[pivots[chosen[block]]])
            for start, size, row in zip(
                starts[block].tolist(), sizes[block].tolist(), reached, strict=True
            ):
                further[groups.members[start : start + size]] |= row
    return further
