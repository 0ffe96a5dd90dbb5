import gzip
from collections import Counter, defaultdict

import numpy as np
import pytest
from scipy import stats

from jaxkg.errors import JaxkgError
from jaxkg.graph import Graph, symmetric
from jaxkg.graph.symmetric import ExactSampler, WalkSampler

SAMPLERS = [WalkSampler, ExactSampler]


def random_graph(seed, entities, relations, count):
    """Has a repeated triple, a self-loop, an idle relation and an idle entity."""
    limits = [entities - 1, relations - 1, entities - 1]
    triples = np.random.default_rng(seed).integers(limits, size=(count, 3))
    return np.concatenate([triples, triples[:1], [[0, 0, 0]]]).astype(np.int32)


def signed_edges(triples):
    edges = defaultdict(set)
    for head, relation, tail in triples.tolist():
        edges[head].add(((relation, 1), tail))
        edges[tail].add(((relation, -1), head))
    return edges


def enumerate_sets(triples, entities, hops):
    edges = signed_edges(triples)
    sets = [set() for _ in range(entities)]
    paths = {(start, (), start) for start in range(entities)}
    for _ in range(hops):
        paths = {(a, (*way, r), y) for a, way, x in paths for r, y in edges[x]}
        meeting = defaultdict(set)
        for start, way, pivot in paths:
            meeting[way, pivot].add(start)
        for starts in meeting.values():
            for start in starts:
                sets[start] |= starts - {start}
    return sets


def walk_chances(edges, x, hops):
    """The distribution in WalkSampler's docstring, over every possible walk."""

    def sources(relation, pivot):
        return [other for other in list(edges) if (relation, pivot) in edges[other]]

    shared = [others for r, y in edges[x] if (others := set(sources(r, y)) - {x})]
    near = Counter() if shared else Counter({-1: 1.0})
    for others in shared:
        near.update(dict.fromkeys(others, 1 / len(shared) / len(others)))
    chances = Counter()
    if hops > 1:
        deeper = 1 - 1 / hops if shared else 1
        for relation, y in edges[x]:
            for across, chance in walk_chances(edges, y, hops - 1).items():
                backs = sources(relation, across)
                for back in set(backs) - {x}:
                    chances[back] += deeper * chance / len(edges[x]) / len(backs)
    rest = 1 - chances.total()
    if rest > 1e-12:
        chances.update({entity: rest * chance for entity, chance in near.items()})
    return chances


def assert_drawn_from(row, chances):
    counts = Counter(row.tolist())
    assert set(counts) <= set(chances)
    seen = [counts[entity] for entity in chances]
    shares = np.minimum(list(chances.values()), 1)
    assert stats.binom.cdf(seen, len(row), shares).min() > 1e-6
    assert stats.binom.sf(np.subtract(seen, 1), len(row), shares).min() > 1e-6


@pytest.mark.parametrize("hops", [1, 2, 3])
@pytest.mark.parametrize("seed", range(3))
def test_the_walk_has_its_stated_distribution_and_reaches_every_positive(seed, hops):
    triples = random_graph(seed, 16, 4, 14 + 5 * seed)
    edges = signed_edges(triples)
    sampler = WalkSampler(Graph(triples, 16, 4), hops=hops)

    drawn = sampler.sample(np.arange(16), 20_000, np.random.default_rng(0))

    for anchor, positives in enumerate(enumerate_sets(triples, 16, hops)):
        chances = walk_chances(edges, anchor, hops)
        assert set(chances) - {-1} == positives
        assert_drawn_from(drawn[anchor], chances)


@pytest.mark.parametrize("hops", [1, 2, 3])
@pytest.mark.parametrize(
    ("entities", "relations", "count"), [(16, 4, 20), (64, 3, 70), (700, 2, 450)]
)
def test_the_exact_draw_is_uniform_over_the_enumerated_sets(
    entities, relations, count, hops
):
    triples = random_graph(1, entities, relations, count)
    sets = enumerate_sets(triples, entities, hops)
    sampler = ExactSampler(Graph(triples, entities, relations), hops=hops)

    drawn = sampler.sample(np.arange(entities), 1000, np.random.default_rng(0))

    assert [set(row) for row in drawn.tolist()] == [each or {-1} for each in sets]
    assert sampler.sizes.tolist() == [len(each) for each in sets]
    for row, each in zip(drawn[:64], sets, strict=False):
        if each:
            assert_drawn_from(row, dict.fromkeys(each, 1 / len(each)))


@pytest.mark.parametrize("sampler_type", SAMPLERS)
@pytest.mark.parametrize("hops", [1, 2, 3])
def test_no_positive_comes_through_a_hub(sampler_type, hops):
    triples = random_graph(2, 16, 3, 30)
    edges = signed_edges(triples)
    crowds = Counter(step for steps in edges.values() for step in steps)
    # A positive's own path keeps clear of hubs; with the walk, the anchor's need not.
    sets = [set() for _ in range(16)]
    paths = {(start, (), start, True) for start in range(16)}
    for _ in range(hops):
        paths = {
            (a, (*way, r), y, clear and crowds[r, y] <= 2)
            for a, way, x, clear in paths
            for r, y in edges[x]
        }
        for a, way, pivot, clear in paths:
            if clear or sampler_type is WalkSampler:
                sets[a] |= {b for b, *rest in paths if rest == [way, pivot, True]} - {a}
    sampler = sampler_type(Graph(triples, 16, 3), hops=hops, hub=2)

    drawn = sampler.sample(np.arange(16), 20_000, np.random.default_rng(0))

    assert [set(row) - {-1} for row in drawn.tolist()] == sets
    assert sets != enumerate_sets(triples, 16, hops)


@pytest.mark.parametrize("sampler_type", SAMPLERS)
@pytest.mark.parametrize("triples", [[], [[0, 0, 1]]])
def test_a_graph_without_symmetry_gives_empty_slots(sampler_type, triples):
    sampler = sampler_type(
        Graph(np.array(triples, np.int32).reshape(-1, 3), 3, 1), hops=3
    )
    rng = np.random.default_rng(0)

    assert sampler.sample(np.arange(3), 2, rng).tolist() == [[-1, -1]] * 3
    assert sampler.sample(np.arange(0), 2, rng).shape == (0, 2)


@pytest.mark.parametrize("sampler_type", SAMPLERS)
def test_the_seed_fixes_the_draw(sampler_type):
    sampler = sampler_type(Graph(random_graph(0, 16, 4, 30), 16, 4), hops=2)

    first, again, other = (
        sampler.sample(np.arange(16), 9, np.random.default_rng(seed))
        for seed in (0, 0, 1)
    )

    assert first.dtype == np.int32
    assert (first == again).all()
    assert (first != other).any()


def test_the_walk_takes_ids_whose_products_pass_32_bits():
    a, b, x, y, pivot = range(999_995, 1_000_000)
    triples = np.array([[a, 7, x], [b, 7, y], [x, 4999, pivot], [y, 4999, pivot]])
    sampler = WalkSampler(Graph(triples.astype(np.int32), 1_000_000, 5000), hops=2)

    drawn = sampler.sample(np.array([a, b], np.int32), 3, np.random.default_rng(0))

    assert drawn.tolist() == [[b] * 3, [a] * 3]


@pytest.mark.parametrize("limit", ["ENTITIES", "WORK", "PAIRS"])
def test_the_exact_sampler_refuses_a_graph_past_its_limits(limit, monkeypatch):
    monkeypatch.setattr(symmetric, f"MAX_EXACT_{limit}", 15)

    with pytest.raises(JaxkgError, match=r"at most 15 .*--symcl\.sampler=walk"):
        ExactSampler(Graph(random_graph(0, 16, 4, 30), 16, 4), hops=1)


def test_set_sizes_on_wn18rr(benchmark_data):
    with gzip.open(benchmark_data / "wn18rr" / "train.tsv.gz", "rt") as file:
        labels = np.array([line.split() for line in file])
    entities, ends = np.unique(labels[:, ::2], return_inverse=True)
    relations, middles = np.unique(labels[:, 1], return_inverse=True)
    triples = np.insert(ends.reshape(-1, 2), 1, middles, axis=1).astype(np.int32)

    sizes = ExactSampler(Graph(triples, len(entities), len(relations)), hops=1).sizes

    assert (np.median(sizes), round(sizes.mean()), sizes.max()) == (10, 54, 842)
    assert round(100 * np.mean(sizes == 0), 1) == 6.5
