import collections

import numpy as np
import pytest

from jaxkg.graph import Graph, structures
from jaxkg.graph.structures import Structures


def random_graph(seed, entities=7, relations=3, triples=14):
    """Small enough to have repeated rows, self-loops and parallel edges."""
    random = np.random.default_rng(seed)
    sizes = entities, relations, entities
    return random.integers(sizes, size=(triples, 3), dtype=np.int32)


def listed_walks(triples, hops):
    """(symmetric, all), by listing every walk of 2 × hops steps."""
    steps = collections.defaultdict(set)
    for head, relation, tail in triples.tolist():
        steps[head].add((relation, +1, tail))
        steps[tail].add((relation, -1, head))
    walks = [(start, start, ()) for start in steps]
    for _ in range(2 * hops):
        walks = [
            (start, further, (*path, (relation, way)))
            for start, end, path in walks
            for relation, way, further in steps[end]
        ]
    paths = [path for start, end, path in walks if start != end]
    undone = [tuple((r, -way) for r, way in reversed(path)) for path in paths]
    return sum(p == u for p, u in zip(paths, undone, strict=True)), len(paths)


@pytest.mark.parametrize("seed", range(12))
def test_counts_match_a_list_of_every_walk(seed, monkeypatch):
    monkeypatch.setattr(structures, "BLOCK_WORK", 20)
    triples = random_graph(seed, triples=1 + 2 * seed)

    counts = Structures(Graph(triples, 8, 4)).counts()

    assert [(s.value, a.value) for s, a in counts] == [
        listed_walks(triples, hops) for hops in (1, 2)
    ]
    assert not any(count.variance for pair in counts for count in pair)


@pytest.mark.parametrize("seed", range(3))
def test_a_sample_is_near_the_exact_count_and_knows_its_error(seed):
    random = np.random.default_rng(seed)
    skewed = np.array([2000, 6, 2000]) ** random.random((20_000, 3))
    found = Structures(Graph(skewed.astype(np.int32), 2000, 6))

    exact, sampled = found.counts()[1], found.counts(work=3_000_000)[1]

    for truth, estimate in zip(exact, sampled, strict=True):
        assert truth.variance == 0
        assert 0 < np.sqrt(estimate.variance) < 0.02 * truth.value
        assert abs(estimate.value - truth.value) < 4 * np.sqrt(estimate.variance)


def test_a_huge_star_is_counted_without_listing_its_walks():
    n = 200_000
    triples = np.zeros((n, 3), np.int32)
    triples[:, 0] = np.arange(1, n + 1)

    one_hop, two_hops = Structures(Graph(triples, n + 1, 1)).counts()

    assert [count.value for count in one_hop] == [n * (n - 1)] * 2
    # Leaf, hub, any leaf, hub, another leaf.
    assert [c.value for c in two_hops] == pytest.approx([n * n * (n - 1)] * 2, rel=1e-6)
