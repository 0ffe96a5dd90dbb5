import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from jaxkg.config.graph import GraphSettings
from jaxkg.errors import JaxkgError
from jaxkg.graph.messages import MessageGraph, Tiling
from jaxkg.graph.subgraphs import NeighbourSampler, induced
from jaxkg.nn.layers import messages
from jaxkg.nn.layers.edges import hide
from jaxkg.nn.layers.encoder import build_encoder
from tests.nn import layer_equations

ENTITIES, RELATIONS, DIM = 14, 4, 12
SHAPE = {"in_dim": 6, "dim": DIM, "relation_count": RELATIONS, "relation_dim": DIM}

# Settings, and any departure from SHAPE.
VARIANTS = {
    "rgcn": ({"encoder": "rgcn"}, {}),
    "rgcn-bases": ({"encoder": "rgcn", "bases": 3}, {}),
    "rgcn-blocks": ({"encoder": "rgcn", "blocks": 2}, {}),
    "rgcn-tiny-blocks": ({"encoder": "rgcn", "blocks": 3}, {}),
    "compgcn-subtraction": (
        {"encoder": "compgcn", "composition": "subtraction"},
        {"relation_dim": 5},
    ),
    "compgcn-product": ({"encoder": "compgcn", "composition": "product"}, {}),
    "compgcn-correlation": ({"encoder": "compgcn"}, {"in_dim": 7}),
    "wgcn": ({"encoder": "wgcn"}, {}),
    "kbgat": ({"encoder": "kbgat", "heads": 3, "residual": True}, {}),
    "gated": ({"encoder": "gated"}, {}),
    "ungated": ({"encoder": "gated", "gate": False}, {}),
    "malaviya": ({"encoder": "malaviya"}, {}),
    "mlp": ({"encoder": "mlp", "residual": True}, {"in_dim": DIM}),
}

# The last entity is isolated, the one before has only similarity edges, the last
# relation is unused, and the first fact is a self-loop.
TRIPLES = np.concatenate(
    [[[3, 1, 3]], np.random.default_rng(0).integers([12, 3, 12], size=(29, 3))]
).astype(np.int32)
SIMILAR = np.array([[0, 12], [-1, -1], [5, 12], [12, 2], [-1, -1]], np.int32)
GRAPH = MessageGraph(TRIPLES, ENTITIES, RELATIONS, similar=SIMILAR)
HIDDEN = np.array([0, 7, -1, 7, 20, len(TRIPLES), 11])
KEPT = np.delete(TRIPLES, [0, 7, 11, 20], axis=0)

# Every whole graph gets the same room, so that one compilation serves them all.
ROOM = Tiling.holding(2 * len(TRIPLES) + len(SIMILAR), GRAPH.type_count)

close = functools.partial(np.testing.assert_allclose, rtol=2e-4, atol=2e-4)


def whole(graph):
    return graph.whole(ROOM)._replace(slots=None)


def edge_list(triples, similar=SIMILAR):
    return [
        *((head, relation, tail) for head, relation, tail in triples),
        *((tail, relation + RELATIONS, head) for head, relation, tail in triples),
        *((one, 2 * RELATIONS, other) for one, other in similar if one >= 0),
    ]


class Case:
    """An encoder with every weight random, and inputs for it."""

    def __init__(self, variant):
        fields, shape = VARIANTS[variant]
        shape = SHAPE | shape
        self.settings = GraphSettings(layers=2, dropout=0, **fields)
        self.encoder = nnx.eval_shape(
            lambda: build_encoder(**vars(self.settings), **shape, rngs=nnx.Rngs(0))
        )
        rng = np.random.default_rng(1)

        def draw(*shape):
            return rng.normal(0, 0.4, shape).astype(np.float32)

        self.definition, weights, statistics, _ = nnx.split(
            self.encoder, nnx.Param, nnx.BatchStat, ...
        )
        weights = jax.tree.map(lambda leaf: draw(*leaf.shape), weights)
        statistics = jax.tree.map(lambda leaf: 1 + draw(*leaf.shape) ** 2, statistics)
        nnx.update(self.encoder, *jax.device_put((weights, statistics)))
        self.encoder.dropout.rngs = None
        self.nodes = draw(ENTITIES, shape["in_dim"])
        self.relations = draw(2 * RELATIONS, shape["relation_dim"])
        self.train = self.compile()

    def compile(self, mode="train"):
        """`(nodes, edges) -> (nodes, relations, batch statistics, gradients)`."""
        getattr(self.encoder, mode)()
        definition, weights, rest = nnx.split(self.encoder, nnx.Param, ...)

        def loss(inputs, edges):
            encoder = nnx.merge(definition, inputs[0], rest, copy=True)
            nodes, relations = encoder(*inputs[1:], edges)
            statistics = nnx.state(encoder, nnx.BatchStat)
            return jnp.sum(jnp.sin(nodes)), (nodes, relations, statistics)

        @jax.jit
        def run(inputs, edges):
            if mode == "eval":
                return loss(inputs, edges)[1]
            gradients, outputs = jax.grad(loss, has_aux=True)(inputs, edges)
            return *outputs, gradients

        return lambda nodes, edges: jax.device_get(
            run((weights, nodes, self.relations), edges)
        )

    def expected(self, edges):
        return layer_equations.encode(
            self.settings, self.encoder, self.nodes, self.relations, edges
        )


@pytest.fixture(scope="module", params=VARIANTS)
def case(request):
    return Case(request.param)


def test_encoder_matches_its_equation(case):
    nodes, relations, *_ = case.train(case.nodes, whole(GRAPH))

    expected_nodes, expected_relations = case.expected(edge_list(TRIPLES))
    close(nodes, expected_nodes)
    close(relations, expected_relations)


def test_hiding_facts_equals_deleting_them(case):
    edges = jax.device_get(jax.jit(hide)(GRAPH.whole(ROOM), HIDDEN))._replace(
        slots=None
    )

    close(case.train(case.nodes, edges)[0], case.expected(edge_list(KEPT))[0])


@pytest.mark.parametrize(
    "graph", [GRAPH, MessageGraph(TRIPLES[:0], ENTITIES, RELATIONS)]
)
def test_missing_edges_give_finite_values_and_gradients(case, graph):
    nodes, *rest = case.train(case.nodes, whole(graph))

    close(nodes, case.expected(edge_list(graph.triples, graph.similar))[0])
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(rest))


def test_padding_and_chunking_change_nothing(case, monkeypatch):
    expected = case.train(case.nodes, whole(GRAPH))
    monkeypatch.setattr(messages, "CPU_CHUNK", 700)
    monkeypatch.setattr(messages, "ACCELERATOR_CHUNK", 700)
    _, edges = induced(GRAPH, np.minimum(np.arange(ENTITIES + 3), ENTITIES))

    nodes, relations, statistics, gradients = case.compile()(
        np.pad(case.nodes, [(0, 3), (0, 0)]), edges
    )

    assert not nodes[ENTITIES:].any()
    gradients = gradients[0], gradients[1][:ENTITIES], gradients[2]
    jax.tree.map(close, (nodes[:ENTITIES], relations, statistics, gradients), expected)


def test_a_sample_with_a_large_fanout_equals_the_whole_graph(case):
    seeds = np.array([12, 3, 13, 8])
    sampler = NeighbourSampler(
        GRAPH, seed_count=5, layers=2, fanout=20, typical_seeds=[]
    )
    entities, edges = sampler.sample(seeds, HIDDEN, np.random.default_rng(0))
    rest = whole(MessageGraph(KEPT, ENTITIES, RELATIONS, similar=SIMILAR))
    encode = case.compile("eval")

    nodes, *_ = encode(np.pad(case.nodes, [(0, 1), (0, 0)])[entities], edges)

    assert nodes.shape == (5, DIM)
    close(nodes[:4], encode(case.nodes, rest)[0][seeds])


def test_hiding_in_an_induced_subgraph_takes_the_graphs_own_fact_ids():
    nodes = np.array([12, 3, 9, 0, 5, 7, 1, 6, 10, 4])
    facts, edges = induced(GRAPH, nodes)
    assert 0 < np.isin([0, 7, 11, 20], facts).sum() < 4

    hidden = jax.device_get(jax.jit(hide)(edges, HIDDEN))

    _, expected = induced(
        MessageGraph(KEPT, ENTITIES, RELATIONS, similar=SIMILAR), nodes
    )
    np.testing.assert_array_equal(hidden.degrees, expected.degrees)
    for name in "senders", "receivers", "shares":
        close(
            getattr(hidden, name)[hidden.weights > 0],
            getattr(expected, name)[expected.weights > 0],
        )


def test_dropout_acts_in_training_only():
    settings = GraphSettings("mlp", layers=2, dropout=0.5)
    encoder = build_encoder(**vars(settings), **SHAPE, rngs=nnx.Rngs(0))
    inputs = np.ones((ENTITIES, 6), np.float32), None, GRAPH.whole()

    assert not np.array_equal(encoder(*inputs)[0], encoder(*inputs)[0])
    encoder.eval()
    np.testing.assert_array_equal(encoder(*inputs)[0], encoder(*inputs)[0])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (GraphSettings("rgcn", blocks=4), "graph.blocks=4 .* 6 and 12.* is 3"),
        (GraphSettings("rgcn", blocks=2, bases=2), "not both"),
        (GraphSettings("kbgat", heads=7), "graph.heads=7 .* is 6"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, message):
    with pytest.raises(JaxkgError, match=message):
        build_encoder(**vars(settings), **SHAPE, rngs=nnx.Rngs(0))
