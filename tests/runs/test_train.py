"""`jaxkg.train`, from data to a run folder."""

import gc
import json

import numpy as np
import pyarrow.csv
import pyarrow.parquet
import pytest

import jaxkg
from jaxkg.config.data import DataSettings
from jaxkg.data.loading import load_dataset
from jaxkg.evaluation.evaluator import Evaluator
from jaxkg.families.embeddings.family import Embeddings
from tests import small_graph as cube

FACTS = cube.as_labels(cube.TRAIN)


def test_one_file_is_split_measured_and_refitted_on_everything():
    refitted = cube.train_run(FACTS)
    kept = cube.train_run(FACTS, None, {"train.refit": False})
    assert cube.as_labels(cube.TRAIN) == FACTS
    assert refitted.metrics["test"] == kept.metrics["test"] | {"before_refit": True}
    assert refitted.evaluate() == {"test": refitted.metrics["test"]}
    assert refitted.evaluate(settings={"eval.batch_size": 3}) == refitted.evaluate()
    assert len(refitted.answerer.dataset.train) == len(FACTS) > len(kept.dataset.train)
    assert not np.allclose(cube.run_vectors(refitted), cube.run_vectors(kept))
    with pytest.raises(jaxkg.JaxkgError, match="refitted"):
        refitted.ranks("test")


def test_a_first_stages_refit_goes_on_from_its_weights():
    changes = {"model.paths": True, "train.schedule": "linear", "train.epochs": 4}
    family = Embeddings(cube.plain_settings(changes), cube.as_dataset())
    model, history = family.fit()
    _, refit = family.for_refit(model).fit(replay=(0.1,) * 4)
    (row,) = refit.epochs
    assert row["loss"] < history.epochs[1]["loss"] < history.epochs[0]["loss"]


def test_a_share_of_the_facts_trains_and_the_rest_is_still_filtered(
    cube_folder, tmp_path
):
    run = cube.train_run(cube_folder, None, {"data.train_share": 0.5})
    whole, half = load_dataset(cube_folder, DataSettings(), seed=0), run.dataset
    quarter = whole.thinned(0.25, seed=0)

    def facts(rows):
        return set(map(tuple, rows.tolist()))

    assert len(half.train) == -(-len(whole.train) // 2)
    assert facts(quarter.train) < facts(half.train) < facts(whole.train)
    assert facts(half.known) == facts(whole.known) == facts(half.pooled().train)
    updated = run.update(cube_folder / "train.tsv", tmp_path / "updated").dataset
    assert facts(updated.train) == facts(whole.train)


def test_without_a_holdout_nothing_is_ranked(monkeypatch):
    monkeypatch.delattr(Evaluator, "ranks")
    run = cube.train_run(FACTS, None, {"data.holdout": 0})
    assert run.metrics == {} and len(run.dataset.train) == len(FACTS)
    assert cube.run_vectors(run).shape == (48, 16)
    with pytest.raises(jaxkg.JaxkgError, match="no 'test' split"):
        run.evaluate()


def test_the_saved_model_is_the_best_one(cube_folder, tmp_path, monkeypatch):
    scores, seen = iter([0.2, 0.5, 0.4, 0.3]), []

    def validate(family, model):
        seen.append(cube.weights(model))
        return {"valid_mrr": next(scores)}

    monkeypatch.setattr(Embeddings, "validate", validate)
    cube.train_run(cube_folder, tmp_path, {"train.epochs": 9, "train.patience": 2})
    saved = cube.weights(jaxkg.load(tmp_path).answerer.model)
    assert [np.array_equal(saved, one) for one in seen] == [False, True, False, False]


def test_test_triples_steer_no_validation_and_no_weight(tmp_path):
    # These test triples answer the validation queries, so a filter would show them.
    facts = np.vstack([cube.TRAIN, cube.TEST])
    asked = (facts[:, None, :2] == cube.VALID[:, :2]).all(axis=2).any(axis=1)
    # As many others, since calibration reads their number. They mirror the held-out.
    mirrors = np.vstack([cube.VALID, facts])[: asked.sum(), ::-1]
    tests = {"many": facts[asked], "mirrors": mirrors, "few": facts[asked][:1]}
    runs = [
        cube.train_run(cube.write_folder(tmp_path / name, facts[~asked], test=test))
        for name, test in tests.items()
    ]

    many, others, few = ([row["valid_mrr"] for row in run.history] for run in runs)
    assert many == others == few
    many, others, few = (run.metrics["valid"] for run in runs)
    assert many == others == few
    many, others, few = (run.score(cube.as_labels(cube.VALID)) for run in runs)
    assert many == others and all(row["probability"] for row in many)
    assert [row["score"] for row in many] == [row["score"] for row in few]


def test_the_history_and_metrics_are_on_disk(cube_run):
    lines = (cube_run.path / "history.jsonl").read_text().splitlines()
    rows = [json.loads(line) for line in lines]
    assert [row["step"] for row in rows] == [25, 50, 75]
    metrics = json.loads((cube_run.path / "metrics.json").read_text())
    best = max(row["valid_mrr"] for row in rows)
    assert metrics["valid"]["mrr"] == pytest.approx(best)
    assert metrics["test"]["count"] == 2 * len(cube.TEST)


def test_a_runs_settings_are_a_config_that_repeats_it(cube_run, cube_folder):
    again = jaxkg.train(cube_folder, config=cube_run.path / "settings.toml")
    assert again.settings == cube_run.settings
    np.testing.assert_array_equal(cube.run_vectors(again), cube.run_vectors(cube_run))


def test_a_run_without_a_folder_lasts_as_long_as_its_object(cube_folder, tmp_path):
    run = cube.train_run(cube_folder)
    path, vectors = run.path, cube.run_vectors(run)
    run.save(tmp_path / "kept")
    with pytest.raises(jaxkg.JaxkgError, match="Cannot write"):
        run.save(tmp_path / "kept")
    del run
    gc.collect()
    assert not path.exists()
    assert (cube.run_vectors(jaxkg.load(tmp_path / "kept")) == vectors).all()


def test_exports_hold_labelled_vectors_and_no_inverse_relations(cube_run, tmp_path):
    for suffix in ("npz", "parquet", "tsv"):
        cube_run.export(tmp_path / f"vectors.{suffix}")
    arrays = np.load(tmp_path / "vectors.npz")
    assert sorted(arrays["relations"]) == sorted(cube.RELATIONS)
    assert arrays["relation_vectors"].shape == (3, 16)
    parquet = pyarrow.parquet.read_table(tmp_path / "vectors.parquet").to_pydict()
    tabs = pyarrow.csv.ParseOptions(delimiter="\t")
    tsv = pyarrow.csv.read_csv(tmp_path / "vectors.tsv", parse_options=tabs).to_pydict()
    for labels, vectors in [
        (arrays["entities"].tolist(), arrays["entity_vectors"]),
        (parquet["entity"], parquet["vector"]),
        (tsv.pop("entity"), np.transpose([*tsv.values()])),
    ]:
        assert sorted(labels) == cube.ENTITIES
        np.testing.assert_array_equal(np.float32(vectors), cube_run.embed(labels))


def test_lone_entities_unused_relations_and_self_loops_train():
    loops = [(e, 0, e) for e in range(5)] + [(0, 0, 1), (1, 0, 0)]
    graph = {"encoder": "kbgat", "sampling": "whole"}
    changes = {"model.scorer": "rotate", "graph": graph, "symcl.weight": 0.1}
    model, _ = cube.fitted(changes, cube.as_dataset(loops, valid=[]))
    assert np.isfinite(cube.weights(model)).all()
