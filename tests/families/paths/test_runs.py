import dataclasses

import numpy as np
import pytest

import jaxkg
from jaxkg.families.paths import graph as paths
from jaxkg.families.paths.family import WithPaths
from jaxkg.runs.link_data import read_link_data
from tests import small_graph
from tests.tiny_bert import write_tiny_bert

pytestmark = pytest.mark.usefixtures("quick_compilation")
TINY = {
    "model.dim": 8,
    "train.epochs": 1,
    "train.batch_size": 32,
    "train.precision": "float32",
}


@pytest.fixture(scope="module")
def mirrored():
    """Random pairs, stated both ways: neither text nor a vector says which."""
    rng = np.random.default_rng(0)
    pairs = np.unique(np.sort(rng.integers(200, size=(500, 2))), axis=0)
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    facts = [(f"e{a}", "knows", f"e{b}") for a, b in [*pairs, *pairs[:, ::-1]]]
    return facts[40:], facts[:40]


@pytest.fixture(scope="module")
def run(mirrored, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mirrored")
    train, held = mirrored
    for name, facts in {"train": train, "valid": held[:10], "test": held[10:]}.items():
        (folder / f"{name}.tsv").write_text("\n".join(map("\t".join, facts)))
    bert = write_tiny_bert(tmp_path_factory.mktemp("bert"))
    return jaxkg.train(folder, preset="text", settings=TINY | {"text.model": bert})


def test_paths_find_what_the_vectors_cannot(run):
    assert run.history[-1]["valid_mrr"] < 0.2
    assert run.metrics["test"]["mrr"] > 0.9
    assert run.evaluate()["test"]["mrr"] == pytest.approx(run.metrics["test"]["mrr"])


def test_predict_and_score_agree_on_known_and_new_entities(run):
    for head in ("e3", "a red fish"):
        rows = run.predict(head=head, relation="knows", top=5)

        scored = run.score([(head, "knows", row["tail"]) for row in rows])

        for column in ("score", "probability"):
            expected = [row[column] for row in rows]
            assert [row[column] for row in scored] == pytest.approx(expected, abs=1e-3)


def test_paths_run_through_another_graph(run):
    graph = [("cat", "knows", "dog"), ("red", "knows", "fish"), ("a", "knows", "big")]

    ranks = run.ranks(graph=graph, triples=[("dog", "knows", "cat")])

    assert (ranks[0]["head_rank"], ranks[0]["tail_rank"]) == (1, 1)


def test_an_update_adds_paths(run, tmp_path):
    updated = run.update([("newcomer", "knows", "e7")], tmp_path / "updated")

    assert updated.predict(head="e7", relation="knows")[0]["tail"] == "newcomer"


def test_known_facts_are_as_likely_as_held_out_ones(run, mirrored):
    known, held = (
        np.median([row["score"] for row in run.score(facts[:40])]) for facts in mirrored
    )

    assert known == pytest.approx(held, abs=2)


def test_the_model_never_learns_the_facts_that_paths_are_weighed_on(run):
    facts = len(run.dataset.train)

    assert run.history[0]["step"] == -(-(facts - facts // 20) // 16)


def test_a_graph_too_large_for_paths_trains_without_them(monkeypatch, capsys):
    monkeypatch.setattr(paths, "_MOST_QUERIES", 100)

    _, settings, dataset = read_link_data("demo", "text", {})

    assert not WithPaths.choose(settings, dataset).model.paths
    assert "Training without it" in capsys.readouterr().err


def test_entities_outside_training_play_no_part_in_the_weights(monkeypatch):
    monkeypatch.setattr(paths, "_LEAST", 1)
    base = {"text.model": "any", "graph.encoder": "mlp", "model.paths": True}
    settings = small_graph.plain_settings(base | {"graph.sampling": "whole"})
    seen = small_graph.TRAIN[(small_graph.TRAIN[:, ::2] > 5).all(axis=1)]
    features = np.random.default_rng(0).normal(size=(48, 5)).astype(np.float32)
    family = WithPaths(settings, small_graph.as_dataset(seen), features)

    def weights(changed):
        altered = dataclasses.replace(family, features=features.copy())
        altered.features[changed] += 1
        model, _ = altered.fit()
        return small_graph.weights(model.paths)

    np.testing.assert_array_equal(weights([]), weights([0, 5]))
    assert not np.array_equal(weights([]), weights([6]))
