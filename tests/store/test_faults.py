"""Kills, full disks and damage: the last good state survives."""

import errno
import resource
import shutil
import signal
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import jaxkg
from jaxkg.errors import TemporaryError
from jaxkg.store import checkpoints
from jaxkg.store.checkpoints import Checkpoints
from jaxkg.store.folder import RunFolder
from jaxkg.store.history import History
from tests import small_graph as cube
from tests.runs.test_reproducibility import interrupt, outcome
from tests.store.files import contents

OFTEN = {"train.checkpoint_seconds": 0, "train.epochs": 8}


def read_until(process, start):
    assert any(line.startswith(start) for line in process.stderr)


def truncate(folder):
    for path in filter(lambda path: path.is_file(), folder.rglob("d/*")):
        path.write_bytes(path.read_bytes()[:10])


@pytest.fixture(scope="module")
def unbroken(cube_folder):
    return outcome(cube.train_run(cube_folder, None, OFTEN))


def test_a_killed_run_ends_with_the_same_bits(
    unbroken, cube_folder, tmp_path, start, capsys
):
    flags = cube.plain_flags(OFTEN)
    for epoch in ("Epoch 2", "Epoch 5"):  # A save begins just after each such line.
        process = start(
            "-m",
            "jaxkg",
            "train",
            cube_folder,
            f"--out={tmp_path}",
            *flags,
        )
        read_until(process, epoch)
        process.kill()
        assert process.wait() == -signal.SIGKILL
    assert outcome(cube.train_run(cube_folder, tmp_path, OFTEN)) == unbroken
    assert "Resuming from step" in capsys.readouterr().err


def test_a_full_disk_is_named_and_loses_no_checkpoint(
    unbroken, cube_folder, tmp_path, capsys
):
    step = interrupt(cube_folder, tmp_path, OFTEN, blocks=3)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (3000, limits[1]))  # No table fits.
    try:
        with pytest.raises(jaxkg.JaxkgError, match=r"Cannot write .*File too large"):
            cube.train_run(cube_folder, tmp_path, OFTEN)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    capsys.readouterr()
    assert outcome(cube.train_run(cube_folder, tmp_path, OFTEN)) == unbroken
    assert f"Resuming from step {step}." in capsys.readouterr().err


@pytest.mark.parametrize("pattern", ["best-*", "[0-9]*"])
def test_with_every_checkpoint_damaged_a_run_starts_again(
    unbroken, cube_folder, tmp_path, capsys, pattern
):
    interrupt(cube_folder, tmp_path, OFTEN, blocks=5)
    for folder in tmp_path.glob(f"checkpoints/fit/{pattern}"):
        truncate(folder)
    assert outcome(cube.train_run(cube_folder, tmp_path, OFTEN)) == unbroken
    notes = capsys.readouterr().err
    assert "is damaged" in notes and "Resuming" not in notes


def test_the_model_is_saved_before_evaluation_and_retrained_only_if_damaged(
    unbroken, cube_folder, tmp_path, monkeypatch, capsys
):
    with monkeypatch.context() as patch:
        patch.delattr("jaxkg.evaluation.evaluator.Evaluator.metrics")
        for _ in ("trains", "does not"):
            capsys.readouterr()
            with pytest.raises(AttributeError):
                cube.train_run(cube_folder, tmp_path, OFTEN)
    assert "Resuming" not in capsys.readouterr().err
    truncate(tmp_path / "checkpoints/fit/result")
    assert outcome(cube.train_run(cube_folder, tmp_path, OFTEN)) == unbroken
    assert "Resuming" in capsys.readouterr().err


def test_a_fault_that_may_pass_gives_up_no_checkpoint(
    unbroken, cube_folder, tmp_path, capsys
):
    step = interrupt(cube_folder, tmp_path, OFTEN, blocks=3)
    busy = OSError(errno.EMFILE, "Too many open files")
    with (
        mock.patch.object(checkpoints.ocp, "load", side_effect=busy),
        pytest.raises(TemporaryError, match=r"Cannot read .*Too many"),
    ):
        cube.train_run(cube_folder, tmp_path, OFTEN)

    assert outcome(cube.train_run(cube_folder, tmp_path, OFTEN)) == unbroken
    assert f"Resuming from step {step}." in capsys.readouterr().err


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_text("{")])
def test_each_harm_to_a_checkpoint_is_damage_or_harmless(tmp_path, harm):
    tree = {"large": np.arange(5000, dtype=np.float32), "small": np.ones(3, np.float32)}
    checkpoints.save(whole := tmp_path / "whole", tree, {"step": 7})
    damaged = 0
    for number, name in enumerate(contents(whole)):
        harm((copy := shutil.copytree(whole, tmp_path / str(number))) / name)
        try:
            np.testing.assert_array_equal(
                checkpoints.load(copy, tree)["large"], tree["large"]
            )
            assert checkpoints.load_notes(copy) == {"step": 7}
        except checkpoints.Damaged:
            damaged += 1
    assert damaged >= 5


@pytest.mark.parametrize(
    "error",
    [ValueError("UNAVAILABLE: Retries failed"), ValueError("ABORTED"), KeyError()],
)
def test_an_unexplained_failure_is_not_damage(tmp_path, error):
    tree = {f"array{number}": np.ones(3, np.float32) for number in range(50)}
    checkpoints.save(tmp_path / "whole", tree)
    with (
        mock.patch.object(checkpoints.ocp, "load", side_effect=error),
        pytest.raises(TemporaryError),
    ):
        checkpoints.load(tmp_path / "whole", tree)


def test_a_kill_after_publishing_keeps_the_model(
    unbroken, cube_folder, tmp_path, capsys
):
    with (
        mock.patch.object(RunFolder, "finish", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        cube.train_run(cube_folder, tmp_path, OFTEN)
    capsys.readouterr()

    assert outcome(cube.train_run(cube_folder, tmp_path, OFTEN)) == unbroken
    assert "Resuming" not in capsys.readouterr().err


def test_a_kill_within_an_overwrite_keeps_the_new_run(
    unbroken, cube_folder, cube_run, tmp_path
):
    out, move = shutil.copytree(cube_run.path, tmp_path / "run"), shutil.move

    def dying(path, target):
        if Path(target).parent == out / "weights" / "state":
            raise KeyboardInterrupt
        return move(path, target)

    with mock.patch.object(shutil, "move", dying), pytest.raises(KeyboardInterrupt):
        cube.train_run(cube_folder, out, OFTEN, overwrite=True)

    with pytest.raises(jaxkg.JaxkgError, match="holds a finished run"):
        cube.train_run(cube_folder, out, OFTEN)
    assert outcome(jaxkg.load(out)) == unbroken


def test_without_room_for_copies_the_best_weights_lie_on_disk(
    cube_folder, tmp_path, monkeypatch
):
    changes = {"train.epochs": 12, "train.learning_rate": 1}
    expected = cube.train_run(cube_folder, None, changes)
    scores = [row["valid_mrr"] for row in expected.history]
    best = scores.index(max(scores)) + 1
    assert best < 12
    monkeypatch.setattr("jaxkg.training.room.host_bytes", lambda: 30_000)
    monkeypatch.setattr("jaxkg.training.memory.device_bytes", lambda: 2**30)
    save_best, saved = Checkpoints.save_best, []
    monkeypatch.setattr(
        Checkpoints, "save_best", lambda *a: saved.append(a[1]) or save_best(*a)
    )
    interrupt(
        cube_folder, tmp_path, changes, blocks=2 * best + 1
    )  # Just after the best.
    assert saved[0] == expected.history[0]["step"]  # At once, not at a checkpoint.
    assert len(saved) > 1 and len([*tmp_path.glob("checkpoints/fit/best-*")]) == 1
    assert outcome(cube.train_run(cube_folder, tmp_path, changes)) == outcome(expected)


def test_an_epochs_end_is_saved_sooner_than_its_middle(cube_folder, monkeypatch):
    steps, now = [], [0]
    monkeypatch.setattr(Checkpoints, "save", lambda _, step, *rest: steps.append(step))
    add = History.add

    def adding(history, count, *measured):
        now[0] += count  # A second a step.
        add(history, count, *measured)

    clock = type("Clock", (), {"monotonic": lambda: now[0]})
    monkeypatch.setattr("jaxkg.training.loop.time", clock)
    monkeypatch.setattr(History, "add", adding)
    cube.train_run(cube_folder, None, {"train.checkpoint_seconds": 40})
    assert steps == [25, 50, 75]
