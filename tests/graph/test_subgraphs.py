from collections import Counter

import numpy as np
import pytest

from jaxkg.graph.messages import MessageGraph
from jaxkg.graph.subgraphs import NeighbourSampler, induced

ENTITIES, RELATIONS, SIMILAR = 600, 5, 400
NOTHING = np.empty(0, np.int32)


def sampler_of(graph, *, seed_count, **options):
    """With room measured on seeds drawn by degree, as a batch's facts draw them."""
    rng, seeds = np.random.default_rng(0), []
    for _ in range(4):
        keys = rng.exponential(size=graph.entity_count) / (graph.fact_degrees + 1e-6)
        busy = np.argsort(keys)[:seed_count]
        seeds += [busy, rng.permutation(busy)[: len(busy) // 2]]
    options["typical_seeds"] = options.get("typical_seeds") or seeds
    return NeighbourSampler(graph, seed_count=seed_count, **options)


def make_graph(used_similar=SIMILAR // 2, seed=0):
    """The same facts, with a few hubs, under similarity edges that vary."""
    rng = np.random.default_rng(0)
    triples = rng.integers([ENTITIES - 20, RELATIONS, ENTITIES - 20], size=(1200, 3))
    triples[:500, 2] = rng.zipf(1.5, 500) % 50
    triples = np.unique(triples, axis=0).astype(np.int32)
    rng = np.random.default_rng(seed)
    pairs = rng.choice(ENTITIES**2, SIMILAR, replace=False)
    similar = np.stack(np.divmod(pairs, ENTITIES), axis=1).astype(np.int32)
    similar[rng.permutation(SIMILAR)[used_similar:]] = -1
    return MessageGraph(triples, ENTITIES, RELATIONS, similar=similar)


def true_edges(graph, hidden=NOTHING):
    facts = np.delete(graph.triples, hidden, axis=0).tolist()
    return {
        *((head, relation, tail) for head, relation, tail in facts),
        *((tail, relation + RELATIONS, head) for head, relation, tail in facts),
        *((one, 2 * RELATIONS, to) for one, to in graph.similar.tolist() if one >= 0),
    }


def listed(edges, entities):
    """(sender, type, receiver) by entity id, in the order of `weights > 0`."""
    types = np.repeat(edges.types, len(edges.senders) // len(edges.types))
    rows = np.stack([entities[edges.senders], types, entities[edges.receivers]], axis=1)
    return [tuple(row) for row in rows[edges.weights > 0].tolist()]


def shapes(edges):
    return [part if part is None else (part.shape, part.dtype) for part in edges]


def batch(graph, rng, size=12):
    facts = rng.choice(len(graph.triples), size, replace=False)
    return rng.permutation(np.unique(graph.triples[facts, ::2])), facts


def test_the_whole_graph_holds_each_edge_once():
    graph = make_graph()

    edges = listed(graph.whole(), np.arange(ENTITIES))

    assert sorted(edges) == sorted(true_edges(graph))


@pytest.mark.parametrize("cramped", [False, True])
@pytest.mark.parametrize(("layers", "fanout"), [(1, 1), (2, 3), (3, 5)])
def test_sampled_edges_are_true_capped_and_never_hidden(layers, fanout, cramped):
    graph, rng = make_graph(), np.random.default_rng(1)
    # Room measured on two quiet seeds overflows on a real batch.
    typical = [np.array([100, 101])] if cramped else None
    sampler = sampler_of(
        graph, seed_count=24, layers=layers, fanout=fanout, typical_seeds=typical
    )
    for _ in range(5):
        seeds, hidden = batch(graph, rng)
        padded = np.concatenate([hidden, hidden[:2], [-1, len(graph.triples)]])

        entities, by_layer = sampler.sample(seeds, padded, rng)

        np.testing.assert_array_equal(entities[: len(seeds)], seeds)
        assert (entities[len(seeds) : 24] == ENTITIES).all()
        assert max(Counter(entities[entities < ENTITIES]).values()) == 1
        assert len(by_layer) == layers
        readable = entities < ENTITIES
        for edges in by_layer:
            found = listed(edges, entities)
            assert len(set(found)) == len(found) > 0
            assert set(found) <= true_edges(graph, hidden)
            assert max(Counter(to for _, _, to in found).values()) <= fanout
            assert len(edges.degrees) == len(readable)
            assert readable[edges.senders][edges.weights > 0].all()
            assert edges.outputs[edges.receivers][edges.weights > 0].all()
            readable = edges.outputs
        np.testing.assert_array_equal(readable, np.arange(24) < len(seeds))


def test_lasting_facts_are_hidden_like_any_and_come_back():
    graph, rng = make_graph(), np.random.default_rng(3)
    options = {"seed_count": 24, "layers": 2, "fanout": 3}
    keeping, plain = (sampler_of(graph, **options) for _ in range(2))
    first, second = (rng.choice(len(graph.triples), 500, False) for _ in range(2))
    for lasting in (first, first, second, None, first):
        seeds, hidden = batch(graph, rng)
        both = hidden if lasting is None else np.concatenate([hidden, lasting])

        np.testing.assert_equal(
            keeping.sample(seeds, hidden, np.random.default_rng(0), lasting),
            plain.sample(seeds, both, np.random.default_rng(0)),
        )


def test_the_default_room_holds_usual_batches():
    graph, rng = make_graph(SIMILAR), np.random.default_rng(2)
    degrees = Counter(to for _, _, to in true_edges(graph))
    sampler = sampler_of(graph, seed_count=24, layers=2, fanout=4)
    for _ in range(20):
        entities, (edges, _) = sampler.sample(batch(graph, rng)[0], NOTHING, rng)

        receivers = entities[: len(edges.outputs)][edges.outputs]
        wanted = sum(min(degrees[entity], 4) for entity in receivers)
        assert np.count_nonzero(edges.weights) == wanted


def test_the_default_room_holds_few_seeds_of_a_small_graph():
    pairs = np.random.default_rng(8).integers(3000, size=(30_000, 2))
    graph = MessageGraph(np.insert(pairs, 1, 0, axis=1), 3000, 1)
    sampler = sampler_of(graph, seed_count=3000, layers=1, fanout=4)

    _, (edges,) = sampler.sample(np.arange(1500), NOTHING, np.random.default_rng(9))

    wanted = np.minimum(graph.fact_degrees[:1500], 4).sum()
    assert np.count_nonzero(edges.weights) == wanted


def test_a_sample_stands_for_all_visible_edges():
    graph, rng = make_graph(), np.random.default_rng(3)
    sampler = sampler_of(graph, seed_count=24, layers=1, fanout=3)
    for _ in range(5):
        seeds, hidden = batch(graph, rng)
        _, (edges,) = sampler.sample(seeds, hidden, rng)

        visible = true_edges(graph, hidden)
        for row in np.unique(edges.receivers[edges.weights > 0]):
            types = [kind for _, kind, to in visible if to == seeds[row]]
            own = edges.receivers == row
            assert edges.degrees[row].sum() == len(types)
            assert edges.weights[own].sum() == pytest.approx(len(types))
            assert edges.shares[own].sum() == pytest.approx(len(set(types)))


def test_every_edge_of_a_hub_is_equally_likely():
    triples = np.array([[leaf, leaf % 3, 0] for leaf in range(1, 11)], np.int32)
    sampler = sampler_of(MessageGraph(triples, 11, 3), seed_count=1, layers=1, fanout=4)
    rng = np.random.default_rng(4)

    drawn = [sampler.sample(np.array([0]), NOTHING, rng)[0] for _ in range(1000)]

    np.testing.assert_allclose(np.bincount(np.ravel(drawn))[1:11], 400, atol=60)


def test_a_sample_depends_on_its_generator_and_not_on_earlier_ones():
    graph, rng = make_graph(), np.random.default_rng(5)
    sampler = sampler_of(graph, seed_count=24, layers=2, fanout=3)
    seeds, hidden = batch(graph, rng)

    first = sampler.sample(seeds, hidden, np.random.default_rng(6))
    sampler.sample(*batch(graph, rng), rng)

    np.testing.assert_equal(
        sampler.sample(seeds, hidden, np.random.default_rng(6)), first
    )


def test_an_induced_subgraph_holds_exactly_the_edges_among_its_nodes():
    graph, rng = make_graph(), np.random.default_rng(7)
    for _ in range(10):
        nodes = rng.choice(ENTITIES, 250, replace=False)

        facts, edges = induced(graph, nodes)

        inside = set(nodes.tolist())
        among = [edge for edge in true_edges(graph) if {edge[0], edge[2]} <= inside]
        assert sorted(listed(edges, nodes)) == sorted(among)
        assert set(map(tuple, graph.triples[facts].tolist())) == {
            edge for edge in among if edge[1] < RELATIONS
        }
        # Emptying a fact's slots is how `hide` removes it, inside or outside.
        hidden = np.arange(0, len(graph.triples), 3)
        slots = edges.slots[hidden].ravel()
        edges.weights[slots[slots < len(edges.weights)]] = 0
        assert set(listed(edges, nodes)) == set(among) & true_edges(graph, hidden)


def test_an_overfull_induced_subgraph_drops_edges_but_wires_the_rest_right():
    pairs = [(head, tail) for head in range(20) for tail in range(20) if head != tail]
    pairs += [(entity, entity + 1) for entity in range(20, ENTITIES, 2)]
    triples = np.array([(head, 0, tail) for head, tail in pairs], np.int32)
    graph, nodes = MessageGraph(triples, ENTITIES, RELATIONS), np.arange(20)[::-1]

    facts, edges = induced(graph, nodes)

    assert len(facts) == 380
    assert 0 < len(listed(edges, nodes)) < 2 * 380
    assert set(listed(edges, nodes)) <= true_edges(graph)


def test_shapes_do_not_depend_on_the_draw_or_the_similarity_edges():
    seen = []
    for seed, used in enumerate([0, 30, SIMILAR]):
        graph, rng = make_graph(used, seed), np.random.default_rng(seed)
        sampler = sampler_of(graph, seed_count=24, layers=2, fanout=3)
        entities, by_layer = sampler.sample(*batch(graph, rng, 4 + seed), rng)
        _, part = induced(graph, rng.choice(ENTITIES, 250, replace=False))
        seen.append([entities.shape, *map(shapes, [graph.whole(), part, *by_layer])])

    assert seen[0] == seen[1] == seen[2]
