"""The parts of each method against brute force, or against their equations."""

from collections import Counter
from dataclasses import replace

import jax
import numpy as np
import pytest
from flax import nnx
from sklearn import metrics

from jaxkg.classify import subtrees
from jaxkg.classify.linear import fit_head, validate_head
from jaxkg.classify.metrics import class_metrics
from jaxkg.classify.models import GraphClassifier, SkipGram
from jaxkg.classify.objectives import skip_gram_objective
from jaxkg.classify.pairs import trusted_positives
from jaxkg.classify.receptive import (
    Field,
    input_keys,
    read_by_several,
    receptive_field,
    wired,
)
from jaxkg.classify.resemblance import resembling
from jaxkg.classify.walks import random_walks, token_count, walk_batch
from jaxkg.config.graph import GraphSettings
from jaxkg.config.settings import Settings
from jaxkg.data.arrays import strings
from jaxkg.data.dataset import Dataset
from jaxkg.data.labelled_graph import LabelledGraph
from jaxkg.data.vocabulary import Vocabulary
from jaxkg.graph.messages import MessageGraph
from jaxkg.graph.signed import with_inverses

N, R, DIM = 60, 3, 4
SEEDS = np.array([7, 3, 41])


@pytest.fixture(scope="module")
def graph():
    triples = np.random.default_rng(0).integers([N - 1, R, N - 1], size=(70, 3))
    return MessageGraph(np.unique(triples, axis=0).astype(np.int32), N, R)


def classifier(encoder, keys):
    settings = Settings(graph=GraphSettings(encoder, layers=2, dropout=0.0))
    build = jax.jit(
        lambda: GraphClassifier(settings, DIM, R, 2, len(keys), rngs=nnx.Rngs(0))
    )
    model = build()
    model.eval()
    return model


encode = jax.jit(lambda model, field: model(field))


def test_rgcn_equals_the_one_hot_model_on_the_whole_graph(graph):
    keys = input_keys(receptive_field(graph, SEEDS, 2), graph, pairs=True)
    model = classifier("rgcn", keys)
    first = np.zeros((N * (2 * R + 1), DIM))
    used = keys < len(first)
    first[keys[used]] = np.asarray(model.table[...])[used]
    first = first.reshape(N, -1, DIM).swapaxes(0, 1)
    means = np.zeros((2 * R, N, N))
    senders, types, receivers = with_inverses(graph.triples, R).T
    means[types, receivers, senders] = 1
    means /= np.maximum(means.sum(2, keepdims=True), 1)
    hidden = np.maximum(0, (means @ first[:-1]).sum(0) + first[-1])
    (layer,) = model.encoder.layers
    expected = (means @ hidden @ np.asarray(layer.matrices[...])[:-1, 0]).sum(0)
    expected += hidden @ np.asarray(layer.centre.kernel[...])

    field = receptive_field(graph, np.arange(N), 2)
    field, known = wired(field, graph, keys, pairs=True)

    np.testing.assert_allclose(encode(model, field)[:N], expected, atol=1e-6)
    assert used.sum() < len(graph.triples)  # Far fewer than all the edges.
    assert known[SEEDS].all() and expected[SEEDS].any(axis=1).all()
    assert not known[:N].all() and not expected[~known[:N]].any()


def test_pruning_leaves_compgcn_unchanged(graph):
    keys = np.arange(N, dtype=np.uint64)
    model = classifier("compgcn", keys)
    field, _ = wired(receptive_field(graph, SEEDS, 2), graph, keys, pairs=False)
    whole = encode(model, Field(np.arange(N), (graph.whole(),) * 2))
    np.testing.assert_allclose(encode(model, field)[:3], whole[SEEDS], atol=1e-6)


@pytest.mark.parametrize("hops", [1, 2, 3])
def test_shared_inputs_lie_in_the_fields_of_two_seeds(graph, hops):
    seeds = np.random.default_rng(hops).permutation(N)[:12]
    fields = (receptive_field(graph, seed[None], hops) for seed in seeds)
    readers = Counter(row for own in fields for row in own.rows[own.rows < N])
    expected = {entity for entity, count in readers.items() if count > 1}

    field = receptive_field(graph, seeds, hops)

    assert set(field.rows[read_by_several(field)]) == expected
    assert 0 < len(expected) < len(readers)


@pytest.mark.parametrize(
    ("positives", "kept"),
    [
        # Three of four labelled pairs agree, so the unlabelled 4 and 5 are trusted.
        ([[1, 1, 4, -1], [3, 0, 5, 5]], [[1, 1, 4, -1], [3, -1, 5, 5]]),
        # Half agree, as by chance.
        ([[1, 2, 4, -1], [3, 0, 5, 5]], [[1, -1, -1, -1], [3, -1, -1, -1]]),
        # No labelled pair says either way.
        ([[4, 5, 4, -1], [5, 5, 4, 4]], [[-1] * 4] * 2),
    ],
)
def test_unlabelled_positives_need_labelled_pairs_that_agree(positives, kept):
    anchors, classes = np.array([[0, 2]]), np.array([0, 0, 1, 1])
    trusted = trusted_positives(
        anchors, np.array([positives]), np.arange(4), classes, 6
    )
    assert trusted.tolist() == [kept]


def test_walks_follow_facts_and_turn_back_only_at_first(graph):
    roots = np.repeat(np.arange(N), 60)
    walks = random_walks(graph, roots, 3, np.random.default_rng(0))
    # An edge of type t from j to i is a step from i to j.
    edges = {(i, N + t, j) for j, t, i in with_inverses(graph.triples, R).tolist()}
    steps = [{tuple(s) for s in walks[:, at : at + 3].tolist()} for at in (0, 2, 4)]
    assert {step for step in steps[0] if step[1] >= 0} == edges
    for here, relation, there in steps[1] | steps[2]:
        if relation >= 0:
            assert (here, relation, there) in edges and relation >= N + R
        else:
            assert here not in graph.triples[:, 0]


def test_skip_gram_matches_word2vecs_loss(graph):
    rng = np.random.default_rng(0)
    walks = random_walks(graph, SEEDS, 4, rng)
    batch = walk_batch(graph, walks, (), rng)
    centres, contexts = rng.normal(size=(2, token_count(graph) + 1, DIM))
    negatives = contexts[batch.entities[batch.negatives]]
    expected = [
        np.logaddexp(0, -centres[a] @ contexts[b])
        + 5 * np.logaddexp(0, negatives @ centres[a]).mean()
        for walk in walks
        for i, a in enumerate(walk)
        for j, b in enumerate(walk)
        if 0 < abs(i - j) <= 5 and min(a, b) >= 0
    ]

    @jax.jit
    def loss(centres, contexts):
        model = SkipGram(len(centres), DIM, 2, rngs=nnx.Rngs(0))
        model.centres.vectors[...], model.contexts.vectors[...] = centres, contexts
        return skip_gram_objective(
            model, jax.tree.map(jax.numpy.array, batch), None, {}
        )[0]

    actual = loss(centres[batch.entities], contexts[batch.entities])
    np.testing.assert_allclose(actual, np.mean(expected), rtol=1e-5)


def test_hashed_subtrees_give_the_kernel_of_spelled_out_ones(graph):
    depth, hub, facts = 3, 2, graph.triples.tolist()
    edges = with_inverses(graph.triples, R).tolist()

    def colour(node, times):
        own = [(r, t) for h, r, t in facts if h == node]
        if not own or sum(t == node for _, _, t in facts) > hub:
            return f"value {node}"
        return str(sorted((r, colour(t, times - 1)) for r, t in own)) if times else ""

    def features(node, path=(), previous=None):
        found = [(path,), (path, "is", node)] if path else []
        found += [(path, k, colour(node, k)) for k in range(1, depth - len(path) + 1)]
        steps = [(t, j) for j, t, i in edges if i == node and len(path) < depth]
        for t, j in steps:
            if j != previous and (not path or sum(u == t for u, _ in steps) <= hub):
                found += features(j, (*path, t), node)
        return found

    hashed = [Counter() for _ in range(N)]
    find = subtrees.Subtrees(graph, most_depth=depth, hub=hub)
    for owners, keys in find(np.arange(N), depth):
        for owner, key in zip(owners, keys, strict=True):
            hashed[owner][key] += 1

    def kernel(counts):
        return [[sum(n * b[k] for k, n in a.items()) for b in counts] for a in counts]

    assert kernel(hashed) == kernel([Counter(features(node)) for node in range(N)])


def test_paths_in_a_dense_graph_are_thinned(monkeypatch):
    monkeypatch.setattr(subtrees, "MOST_PATHS", 200)
    clique = np.array([(a, 0, b) for a in range(12) for b in range(12) if a != b])
    find = subtrees.Subtrees(MessageGraph(clique, 12, 1), most_depth=4, hub=30)
    assert 100 < max(len(keys) for _, keys in find(np.array([0]), 4)) <= 222


def test_the_heads_closed_form_is_leave_one_out():
    rng = np.random.default_rng(0)
    classes = np.arange(24) % 3
    rows = 0.3 * rng.normal(size=(24, 30)) + 0.4 * np.eye(30)[classes]
    chosen = validate_head(rows, classes, 3)
    losses = []
    for held in range(24):
        rest = np.arange(24) != held
        kernel, bias = fit_head(rows[rest], classes[rest], 3, chosen)
        logits = rows[held] @ kernel + bias
        losses.append(np.logaddexp.reduce(logits) - logits[classes[held]])
    np.testing.assert_allclose(chosen.loss, np.mean(losses), rtol=1e-4)


def dataset(facts):
    heads, relations, tails = zip(*facts, strict=True)
    entities, kinds = (
        Vocabulary(strings(sorted({*c}))) for c in (heads + tails, relations)
    )
    ids = np.stack([entities.ids(heads), kinds.ids(relations), entities.ids(tails)], 1)
    return Dataset(entities, kinds, ids, ids[:0], ids[:0])


def test_resemblance_goes_by_relations_and_by_type():
    facts = [(who, "eats", "fish") for who in ("tom", "kit", "rex", "stray")]
    facts += [("tom", "type", "Cat"), ("kit", "type", "Cat"), ("rex", "type", "Dog")]
    data = dataset(facts)
    tom = data.entities.ids(["tom"])
    assert data.entities.take(resembling(data, tom)) == ["kit", "stray", "tom"]
    labels = data.entities.labels.to_pylist()
    types = strings("pet" if label in ("tom", "rex") else "other" for label in labels)
    data = replace(data, entities=replace(data.entities, types=types))
    assert data.entities.take(resembling(data, tom)) == ["rex", "tom"]


def test_metrics_match_scikit_learns():
    rng = np.random.default_rng(0)
    true, predicted = rng.integers(3, size=40), rng.integers(-1, 4, size=40)
    data = LabelledGraph(
        dataset([("a", "r", "b")]),
        Vocabulary(strings("vwxyz")),
        np.array([[0, 2], [1, 2]]),
        np.stack([np.zeros(40, int), true], axis=1),
    )
    measured = class_metrics(data, predicted)
    f1 = metrics.f1_score(true, predicted, labels=range(4), average="macro")
    table = metrics.confusion_matrix(true, predicted, labels=[*range(5), -1])
    assert measured["accuracy"] == metrics.accuracy_score(true, predicted)
    assert measured["macro_f1"] == pytest.approx(f1)
    assert measured["confusion"] == table[:5].tolist()
    assert measured["baseline"]["accuracy"] == np.mean(true == 2)
