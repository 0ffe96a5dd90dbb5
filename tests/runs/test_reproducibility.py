"""Reruns, resumes and leaks, on a run that uses everything that has a state."""

import json
import logging
import shutil
import signal

import jax
import numpy as np
import pytest

import jaxkg
from jaxkg.store.history import History
from jaxkg.training.step import Stepper
from tests import small_graph as cube

EVERYTHING = {
    "model.dropout": 0.2,
    "graph.encoder": "gated",
    "graph.sampling": "whole",
    "graph.residual": True,
    "graph.densify_degree": 18,
    "graph.densify_every": 2,
    "train.epochs": 6,
    "train.regime": "shared",
    "train.negatives": 12,
    "train.filter_negatives": True,
    "train.popular_negatives": 0.5,
    "train.weighting": "subsampling",
    "train.optimizer": "adam",
    "train.learning_rate": 0.02,
    "train.schedule": "cosine",
    "train.patience": 3,
    "symcl.weight": 0.1,
}
EPOCH = 25


def outcome(run):
    history = [{k: v for k, v in row.items() if k != "seconds"} for row in run.history]
    return cube.run_vectors(run).tobytes(), history, run.metrics


def interrupt(data, out, changes, *, blocks, **options):
    """Trains until Ctrl-C arrives, so many blocks in; returns the step by then."""
    add, steps = History.add, []

    def counting(history, *measured):
        add(history, *measured)
        steps.append(history.step)
        if len(steps) == blocks:
            signal.raise_signal(signal.SIGINT)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(History, "add", counting)
        cube.train_run(data, out, changes, **options)
    return steps[-1]


@pytest.fixture(scope="module")
def unbroken(cube_folder):
    return outcome(cube.train_run(cube_folder, None, EVERYTHING))


def test_a_rerun_gives_the_same_bits_and_compiles_one_step(
    unbroken, cube_folder, caplog
):
    Stepper.run.clear_cache()
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        rerun = cube.train_run(cube_folder, None, EVERYTHING)
    assert outcome(rerun) == unbroken
    assert caplog.text.count("Compiling jit(run)") == 1


def test_a_run_resumed_twice_equals_an_unbroken_one(
    unbroken, cube_folder, tmp_path, capsys
):
    out = tmp_path / "run"
    assert interrupt(cube_folder, out, EVERYTHING, blocks=4) == 2 * EPOCH  # A refresh.
    assert (step := interrupt(cube_folder, out, EVERYTHING, blocks=3)) % EPOCH
    assert outcome(cube.train_run(cube_folder, out, EVERYTHING)) == unbroken
    assert f"Resuming from step {step}." in capsys.readouterr().err
    assert not (out / "checkpoints").exists()


def test_held_out_triples_never_reach_training():
    # Validation picks among epochs, so there is one validation, at the end.
    changes = EVERYTHING | {"train.epochs": 3, "eval.every": 3}
    others = np.random.default_rng(0).integers(0, (48, 3, 48), (2, 20, 3))
    usual, _ = cube.fitted(changes)
    changed, _ = cube.fitted(changes, cube.as_dataset(cube.TRAIN, *others))
    np.testing.assert_array_equal(cube.weights(usual), cube.weights(changed))
    np.testing.assert_array_equal(usual.similar[...], changed.similar[...])


def test_another_seed_gives_other_weights(cube_run, cube_folder):
    reseeded = cube.train_run(cube_folder, seed=1)
    assert not np.allclose(cube.run_vectors(reseeded), cube.run_vectors(cube_run))


def test_an_interrupted_run_names_what_changed(cube_run, cube_folder, tmp_path):
    out = tmp_path / "run"
    interrupt(cube_folder, out, {"train.learning_rate": 0.5}, blocks=1)
    with pytest.raises(jaxkg.JaxkgError, match="has not finished"):
        jaxkg.load(out)
    with pytest.raises(jaxkg.JaxkgError, match=r"learning_rate was 0.5 and is now 0.1"):
        cube.train_run(cube_folder, out)
    other = cube.write_folder(tmp_path / "other", train=cube.TRAIN[1:])
    with pytest.raises(jaxkg.JaxkgError, match="the data has changed"):
        cube.train_run(other, out, {"train.learning_rate": 0.5})
    assert outcome(cube.train_run(cube_folder, out, overwrite=True)) == outcome(
        cube_run
    )


def test_an_interrupted_overwrite_keeps_the_old_run_and_resumes(
    cube_run, cube_folder, tmp_path, capsys
):
    out, changes = shutil.copytree(cube_run.path, tmp_path / "run"), {"train.epochs": 2}
    interrupt(cube_folder, out, changes, blocks=1, overwrite=True)
    assert outcome(jaxkg.load(out)) == outcome(cube_run)
    assert len(cube.train_run(cube_folder, out, changes, overwrite=True).history) == 2
    assert "Resuming" in capsys.readouterr().err


def test_an_interrupted_refit_resumes(tmp_path):
    data = cube.write_triples(tmp_path / "facts.tsv", cube.TRAIN)
    changes = {"train.epochs": 2}
    interrupt(data, tmp_path / "run", changes, blocks=5)
    assert "test" in json.loads((tmp_path / "run" / "metrics.json").read_text())
    resumed = cube.train_run(data, tmp_path / "run", changes)
    assert outcome(resumed) == outcome(cube.train_run(data, None, changes))
