import dataclasses
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
from flax import nnx
from gensim.models import FastText
from gensim.models.fasttext import save_facebook_model

import jaxkg
from jaxkg.families.embeddings.family import Embeddings
from jaxkg.text.features import TextFeatures
from jaxkg.training.loop import fit
from tests import small_graph
from tests.tiny_bert import write_tiny_bert

CONFIGS = Path(__file__).parents[3] / "configs"
TINY = {
    "model.dim": 8,
    "model.channels": 2,
    "model.paths": False,
    "graph.layers": 2,
    "train.epochs": 2,
    "train.batch_size": 64,
    "train.precision": "float32",
    "eval.every": 2,
    "graph.densify_every": 1,
}
# Entities 0 to 5 occur in no training triple.
SEEN = small_graph.TRAIN[(small_graph.TRAIN[:, ::2] > 5).all(axis=1)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return small_graph.write_folder(tmp_path_factory.mktemp("text") / "data", SEEN)


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return write_tiny_bert(tmp_path_factory.mktemp("bert"), head=True)


@pytest.fixture(scope="module")
def run(folder, bert):
    settings = TINY | {"text.model": bert, "graph.densify_degree": 5}
    return jaxkg.train(folder, preset="inductive", settings=settings)


@pytest.mark.parametrize(
    "changes",
    [
        {"graph.sampling": "neighbours", "train.regime": "shared", "symcl.weight": 0.1},
        # Batch norm over the whole graph is the easiest way for them to get in.
        {"graph.sampling": "whole", "graph.encoder": "wgcn"},
    ],
)
def test_entities_outside_training_play_no_part_in_it(changes):
    base = {"text.model": "any", "graph.encoder": "gated", "graph.densify_degree": 20}
    settings = small_graph.plain_settings(base | {"train.negatives": 8} | changes)
    dataset = small_graph.as_dataset(SEEN, valid=[])
    features = np.random.default_rng(0).normal(size=(48, 5)).astype(np.float32)

    def weights(changed):
        altered = features.copy()
        altered[changed] += 1
        family = Embeddings(settings, dataset, altered)
        task = family.task()
        return small_graph.weights(fit(family.init(), task, family.plan(task))[0])

    np.testing.assert_array_equal(weights([]), weights([0, 5]))
    assert not np.array_equal(weights([]), weights([6]))


def test_each_sample_of_nodes_is_densified_by_itself():
    graph = {"encoder": "gated", "sampling": "nodes", "nodes": 30, "densify_degree": 3}
    settings = {"text.model": "any", "graph": graph | {"mask_targets": False}}
    facts = SEEN[::6]
    features = np.random.default_rng(0).normal(size=(48, 5)).astype(np.float32)
    dataset = small_graph.as_dataset(facts, valid=[])
    family = Embeddings(small_graph.plain_settings(settings), dataset, features)
    model, task = family.init(), family.task()
    model.eval()
    units = np.array(family.encode(model).candidates.vectors)
    units /= np.linalg.norm(units, axis=1, keepdims=True)

    task.refresh(model)

    for epoch in range(4):
        batch = task.feed(model).batch(epoch * task.steps_per_epoch)
        nodes, edges = batch.entities, batch.edges
        ends = facts[np.isin(facts[:, ::2], nodes).all(axis=1), ::2]
        cosines = units[nodes] @ units[nodes].T - 3 * np.eye(30)
        expected = {
            (sender, row)
            for row, node in enumerate(nodes)
            for sender in np.argsort(-cosines[row])[: max(0, 3 - np.sum(ends == node))]
        }
        types = np.repeat(edges.types, len(edges.senders) // len(edges.types))
        similar = (types == 2 * len(dataset.relations)) & (edges.weights > 0)
        pairs = zip(edges.senders[similar], edges.receivers[similar], strict=True)
        assert set(pairs) == expected != set()
    # The spare edges reach no ranking.
    spare = family.encode(model).candidates.vectors
    model.similar[...] = model.similar[...].at[:].set(-1)
    family.densifier.renew(model, family.pool)
    np.testing.assert_allclose(family.encode(model).candidates.vectors, spare, 0, 1e-5)


def test_the_papers_recipe_never_goes_without_fasttext_in_silence(folder):
    with pytest.raises(jaxkg.JaxkgError, match=r"no fastText file cc\.en\.300\.bin"):
        jaxkg.train(folder, config=CONFIGS / "cn-82k" / "inductive.toml")


def test_an_unseen_entity_is_densified_for_ranking(run):
    family, edges = run.answerer.family, np.asarray(run.answerer.model.similar[...])

    received = np.bincount(edges[:, 1], minlength=len(family.degrees))

    np.testing.assert_array_equal(received, np.maximum(0, 5 - family.degrees))
    assert received.any()
    assert run.metrics["test"]["unseen"]["count"] > 0


def test_new_phrases_leave_every_other_vector_alone(run):
    before = np.asarray(run.answerer.ranker.vectors[0])

    wider = run.answerer.with_phrases(["a red fish", "the big dog"])

    after = np.asarray(wider.ranker.vectors[0])
    np.testing.assert_allclose(after[:-2], before, atol=1e-5)
    assert np.abs(after[-1] - after[-2]).max() > 1e-3


def test_a_phrases_vector_is_the_one_that_the_whole_graph_would_give(run):
    wider = run.answerer.with_phrases(["a red fish"]).with_phrases(["the big dog"])
    family, old = wider.family, run.answerer
    model = family.adopt(old.model, old.family)
    # First with no edge into the phrases, which finds their five nearest entities.
    model.similar = nnx.Variable(old.model.similar[...])
    alone = np.asarray(family.encode(model).candidates.vectors)
    units = alone / np.linalg.norm(alone, axis=1, keepdims=True)
    senders = np.argsort(-units[-2:] @ units[:-2].T)[:, :5]
    receivers = np.repeat(len(alone) - np.array([2, 1]), 5)
    edges = np.vstack([model.similar[...], np.c_[senders.ravel(), receivers]])
    model.similar = nnx.Variable(edges.astype(np.int32))

    expected = family.encode(model).candidates.vectors

    np.testing.assert_allclose(wider.ranker.vectors[0], expected, atol=1e-5)
    assert np.abs(expected - alone).max() > 1e-3


def test_ranking_within_a_graph_of_new_entities(run):
    graph = [("cat", "up", "dog"), ("dog", "back", "fish"), ("red", "up", "house")]

    ranks = run.ranks(graph=graph, triples=[("cat", "back", "fish")])

    assert [row["head"] for row in ranks] == ["cat"]
    assert 1 <= ranks[0]["head_rank"] <= 5
    assert 1 <= ranks[0]["tail_rank"] <= 5
    with pytest.raises(jaxkg.JaxkgError, match="Unknown relation 'upp'"):
        run.evaluate(graph=[("cat", "upp", "dog")], triples=[("dog", "upp", "cat")])


def test_the_papers_recipe_keeps_its_tuned_text_model(folder, bert, tmp_path):
    words = FastText([small_graph.ENTITIES], vector_size=4, min_count=1, bucket=50)
    save_facebook_model(words, str(tmp_path / "words.bin"))
    copy = shutil.copytree(bert, tmp_path / "bert")
    text = {
        "model": copy,
        "fasttext": tmp_path / "words.bin",
        "tune_learning_rate": 0.01,
    }

    run = jaxkg.train(
        folder,
        config=CONFIGS / "cn-82k" / "inductive.toml",
        settings=TINY | {"text": text, "graph.nodes": 30},
    )
    untuned = TextFeatures(run.settings.text).encode(["g1m0"])
    shutil.rmtree(copy)

    stored = run.answerer.family.features[run.dataset.entities.id_of("g1m0")]
    np.testing.assert_allclose(
        run.answerer.family.text.encode(["g1m0"])[0], stored, atol=1e-4
    )
    assert np.abs(untuned[0] - stored).max() > 1e-2
    assert run.metrics["test"]["protocol"] == "inductive-paper"


def test_malaviyas_edges_join_texts_above_the_threshold(folder, bert):
    settings = TINY | {"text.model": bert, "graph.similarity_threshold": 0.995}

    run = jaxkg.train(folder, preset="malaviya", settings=settings)

    features = run.answerer.family.features
    units = features / np.linalg.norm(features, axis=1, keepdims=True)
    close = units @ units.T - np.eye(len(units)) >= 0.995
    edges = np.asarray(run.answerer.model.similar[...])
    senders, receivers = edges[edges[:, 0] >= 0].T
    assert 0 < close.mean() < 0.5
    assert close[senders, receivers].all()
    counts = np.bincount(receivers, minlength=len(units))
    np.testing.assert_array_equal(counts, np.minimum(close.sum(axis=1), 5))
    assert run.embed(["a red fish"]).shape == (1, 8 + features.shape[1])


@pytest.mark.parametrize(
    "ablation",
    [{"graph.encoder": "mlp"}, {"graph.gate": False}, {"graph.densify_degree": 0}],
)
def test_each_ablation_is_a_smaller_model(run, ablation):
    family = run.answerer.family
    ablated = dataclasses.replace(family, settings=family.settings.updated(ablation))

    assert _size(ablated.abstract()) < _size(family.abstract())


def _size(model):
    return sum(leaf.size for leaf in jax.tree.leaves(model))
