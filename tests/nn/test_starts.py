"""The starts and the centring that let convolutional models train in few epochs."""

import jax
import numpy as np
import pytest
from flax import nnx

from jaxkg.errors import JaxkgError
from jaxkg.families.embeddings.family import Embeddings
from jaxkg.graph.messages import MessageGraph
from jaxkg.nn.layers.encoder import build_encoder
from jaxkg.nn.scorers import SCORERS
from jaxkg.training.optimizers import Optimizer
from tests import small_graph as cube

DIM = 32
NO_DROPOUT = {"input_dropout": 0, "feature_dropout": 0, "hidden_dropout": 0}
HEADS, RELATIONS = np.random.default_rng(0).standard_normal((2, 2000, DIM), np.float32)


def queries(name, **options):
    """A new scorer, and its queries in training."""

    @nnx.jit
    def make():
        scorer = SCORERS[name](DIM, rngs=nnx.Rngs(0), **NO_DROPOUT, **options)
        return scorer, scorer.query(HEADS, RELATIONS)

    return make()


@pytest.mark.parametrize(
    ("name", "options", "apart", "covered"),
    [
        ("convtranse", {"kernel": 2}, 1, DIM),
        ("convtranse", {"kernel": 5, "shuffle": True}, 1, DIM - 2),
        ("conve", {"kernel": 2, "height": 2}, 1, DIM - 2),
        ("conve", {"kernel": 2, "interleave": True}, 4, DIM - 8),  # An 8 × 8 image.
    ],
)
def test_the_complex_start_follows_the_complex_product(name, options, apart, covered):
    scorer, found = queries(name, start="complex", channels=9, **options)
    order = np.array(scorer.order[...]) if "shuffle" in options else np.arange(DIM)
    real, imaginary = (
        order[:covered].reshape(-1, 2, apart).swapaxes(0, 1).reshape(2, -1)
    )

    h, r, q = (x[:, real] + 1j * x[:, imaginary] for x in (HEADS, RELATIONS, found))
    for part in (np.real, np.imag):
        for ours, theirs in zip(part(q).T, part(h * r).T, strict=True):
            assert np.corrcoef(ours, theirs)[0, 1] > 0.75


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("conve", {}, "model.interleave"),
        ("conve", {"height": 5}, "model.height=5"),
        ("convtranse", {"channels": 7}, "at least 8 model.channels"),
        ("convtranse", {"kernel": 1}, "model.kernel"),
    ],
)
def test_a_network_that_cannot_hold_that_start_is_refused(name, options, message):
    with pytest.raises(JaxkgError, match=message):
        queries(name, start="complex", **options)


def test_centring_takes_one_vector_from_every_query():
    plain, uncentred = queries("convtranse", channels=2)
    scorer, centred = queries("convtranse", channels=2, centred=True)
    mean = uncentred.mean(axis=0)
    np.testing.assert_allclose(centred, uncentred - mean, atol=1e-5)

    plain.eval()
    scorer.eval()
    ask = nnx.jit(lambda scorer: scorer.query(HEADS[:3], RELATIONS[:3]))
    # After one step, the running mean has come a tenth of the way.
    np.testing.assert_allclose(ask(scorer), ask(plain) - mean / 10, atol=1e-5)


@pytest.mark.parametrize(
    ("encoder", "composition"),
    [
        ("wgcn", None),
        ("kbgat", None),
        ("compgcn", "product"),
        ("compgcn", "subtraction"),
    ],
)
def test_the_identity_start_nearly_keeps_each_vector(encoder, composition):
    facts = np.random.default_rng(0).integers([50, 2, 50], size=(100, 3), dtype="i4")
    sizes = {"in_dim": DIM, "dim": DIM, "relation_count": 2, "relation_dim": DIM}
    nodes = 0.3 * HEADS[:50]

    @jax.jit
    def encode():
        options = {"start": "identity", "composition": composition, **sizes}
        layers = build_encoder(encoder, rngs=nnx.Rngs(0), **options)
        return layers(nodes, RELATIONS[:4], MessageGraph(facts, 50, 2).whole())

    outputs, relations = encode()
    np.testing.assert_allclose(relations, RELATIONS[:4], atol=1e-6)
    for ours, own in zip(outputs.T, nodes.T, strict=True):
        assert np.corrcoef(ours, own)[0, 1] > 0.98


def test_the_network_rate_slows_all_but_the_entities_and_relations():
    settings = cube.plain_settings({"model.scorer": "hake", "model.entity_bias": True})
    shapes = nnx.state(Embeddings(settings, cube.as_dataset()).abstract(), nnx.Param)
    grads = jax.tree.map(lambda p: np.ones(p.shape, np.float32), shapes)
    direction = Optimizer("sgd", network_rate=0.25).direction()

    updates = direction.update(grads, direction.init(grads))[0]

    shares = {
        path[0]: np.unique(u[...]).item() for path, u in nnx.to_flat_state(updates)
    }
    assert shares == {"source": 1, "bias": 1, "relations": 1, "scorer": 0.25}
