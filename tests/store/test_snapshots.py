"""A loaded run stays one model, whatever happens to its folder."""

import shutil

import pytest

import jaxkg
from jaxkg.data.dataset import Dataset
from jaxkg.store.folder import RunFolder
from tests import small_graph as cube
from tests.runs.test_reproducibility import interrupt
from tests.store.files import FORMAT_1

ONE_EPOCH = {"train.epochs": 1}


@pytest.fixture
def retrain(cube_folder):
    return lambda out: cube.train_run(cube_folder, out, ONE_EPOCH, overwrite=True)


def answers(run):
    return list(run.predict(head="g0m0", relation="up")), run.history, run.last_update


def test_a_loaded_run_answers_as_before_a_retraining(finished, cube_run, retrain):
    old = jaxkg.load(finished)
    assert answers(retrain(finished)) != answers(cube_run)
    assert answers(old) == answers(cube_run)
    with pytest.raises(jaxkg.JaxkgError, match="was replaced"):
        old.save(finished.parent / "copy")
    assert not (finished.parent / "copy").exists()


def test_a_later_runs_text_model_is_never_read(tmp_path):
    old = jaxkg.load(out := shutil.copytree(FORMAT_1 / "text", tmp_path / "run"))
    shutil.rmtree(out)
    shutil.copytree(FORMAT_1 / "inductive", out)
    with pytest.raises(jaxkg.JaxkgError, match="was replaced"):
        old.embed("a new phrase")


def test_loading_during_a_replacement_is_an_error(finished, retrain, monkeypatch):
    load = Dataset.load

    def load_and_be_replaced(folder):
        monkeypatch.undo()
        dataset = load(folder)
        retrain(finished)
        return dataset

    monkeypatch.setattr(Dataset, "load", load_and_be_replaced)
    with pytest.raises(jaxkg.JaxkgError, match="was replaced"):
        jaxkg.load(finished)


def test_the_identity_changes_only_when_a_new_run_is_whole(
    cube_folder, retrain, tmp_path
):
    folder = RunFolder(out := tmp_path / "run")
    assert folder.identity() is None
    interrupt(cube_folder, out, ONE_EPOCH, blocks=1)
    assert folder.identity() is None
    first, identity = retrain(out), folder.identity()
    interrupt(cube_folder, out, ONE_EPOCH, blocks=1, overwrite=True)
    assert folder.identity() == identity and first.folder.is_current()
    retrain(out)  # With the same settings and data.
    assert folder.identity() not in (identity, None) and not first.folder.is_current()
