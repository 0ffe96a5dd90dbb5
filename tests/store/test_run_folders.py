"""No command harms a finished run or a user's files, and damage is named."""

import json
import shutil
from pathlib import Path

import filelock
import jax.numpy as jnp
import numpy as np
import pyarrow.parquet as pq
import pytest

import jaxkg
from jaxkg.families.embeddings.family import Embeddings
from jaxkg.store.folder import RunFolder
from tests import small_graph as cube
from tests.runs.test_reproducibility import interrupt
from tests.store.files import FORMAT_1, contents


@pytest.fixture
def train(cube_folder):
    def arguments(out, changes=()):
        return "train", cube_folder, f"--out={out}", *cube.plain_flags(changes)

    return arguments


def test_a_finished_run_needs_overwrite(refusal, train, finished):
    before = contents(finished)
    assert "--overwrite" in refusal(*train(finished))
    assert contents(finished) == before


@pytest.mark.parametrize("changes", [{"model.dim": 15}, {"train.learning_rate": 1e30}])
def test_a_failed_overwrite_harms_nothing(command, refusal, train, finished, changes):
    before = contents(finished)
    refusal(*train(finished, changes), "--overwrite")
    assert contents(finished).items() >= before.items()
    assert command("evaluate", finished)[0] == 0


def test_overwrite_replaces_the_run_and_keeps_the_users_files(command, train, finished):
    for name in ("notes.txt", "next/plans.txt"):
        (finished / name).parent.mkdir(exist_ok=True)
        (finished / name).write_text("mine")
    before = sorted(finished.iterdir())
    assert command(*train(finished, {"train.epochs": 1}), "--overwrite")[0] == 0
    assert len(jaxkg.load(finished).history) == 1
    assert sorted(finished.iterdir()) == before
    assert (finished / "next/plans.txt").read_text() == "mine"


@pytest.mark.parametrize(
    "out", ["mine", "mine/data/facts.tsv", "mine/data/facts.tsv/x"]
)
def test_a_users_own_folder_is_never_trained_in(refusal, train, tmp_path, out):
    (tmp_path / "mine/data").mkdir(parents=True)
    (tmp_path / "mine/data/facts.tsv").write_text("mine")
    before = contents(tmp_path)
    assert out in refusal(*train(out), "--overwrite")
    assert contents(tmp_path) == before


def test_a_second_writer_is_refused_but_a_reader_is_not(
    command, refusal, train, finished
):
    with filelock.FileLock(finished / ".lock"):
        assert "Another job" in refusal(*train(finished), "--overwrite")
        assert command("evaluate", finished)[0] == 0


def test_a_newer_run_is_neither_read_nor_replaced(refusal, train, finished):
    manifest = json.loads((finished / "run.json").read_text())
    (finished / "run.json").write_text(json.dumps(manifest | {"format": 99}))
    assert "Upgrade jaxkg" in refusal("evaluate", finished)
    assert "Upgrade jaxkg" in refusal(*train(finished), "--overwrite")


def halved(data):
    return data[: len(data) // 2]


def scrambled(data):
    return data[:-24] + bytes(byte ^ 0xFF for byte in data[-24:])


@pytest.mark.parametrize("harm", [None, halved, scrambled])
@pytest.mark.parametrize(
    "part",
    [
        "run.json",
        "settings.toml",
        "metrics.json",
        "data/triples.npz",
        "data/entities.parquet",
        "weights",
    ],
)
def test_a_damaged_part_is_named(refusal, finished, part, harm):
    path = finished / part
    if harm:
        for file in filter(Path.is_file, [path, *path.rglob("*")]):
            file.write_bytes(harm(file.read_bytes()))
    else:
        shutil.move(path, finished.parent / "elsewhere")
    assert path.name in refusal("evaluate", finished)


@pytest.mark.parametrize(
    ("part", "old", "new", "named"),
    [
        ("settings.toml", "dim = 16", "dim = 32", "settings.toml has changed"),
        ("settings.toml", "dim = 16", "", "settings.toml has changed"),
        ("settings.toml", '"complex"', '"distmult"', "settings.toml has changed"),
        ("run.json", '"preset"', '"reset"', "run.json"),
    ],
)
def test_an_edited_run_is_refused(refusal, finished, part, old, new, named):
    path = finished / part
    path.write_text(path.read_text().replace(old, new))
    assert named in refusal("evaluate", finished)


def without_each_key(stored):
    """Copies of nested dicts, each with one key left out."""
    for key, value in stored.items():
        yield {name: kept for name, kept in stored.items() if name != key}
        if isinstance(value, dict) and key not in ("asked", "valid"):
            yield from (stored | {key: less} for less in without_each_key(value))


@pytest.mark.parametrize("name", ["run.json", "metrics.json"])
@pytest.mark.parametrize("stored", [None, "wl"])
def test_a_missing_key_is_named_or_not_needed(command, finished, stored, name):
    run = shutil.copytree(FORMAT_1 / stored, "stored") if stored else finished
    path, refused = Path(run, name), 0
    for less in list(without_each_key(json.loads(path.read_text())))[:24]:
        path.write_text(json.dumps(less))
        status, _, errors = command("evaluate", run)
        assert status == 0 or name in errors or "no 'test' split" in errors
        refused += status == 2
    assert refused >= 6


def test_a_manifest_without_its_state_is_not_trained_over(refusal, train, finished):
    path = finished / "run.json"
    path.write_text(path.read_text().replace('"finished"', '"finish"'))
    assert "has no finished" in refusal(*train(finished))


@pytest.mark.parametrize("stored", [None, "complex", "wl"])
@pytest.mark.parametrize("name", ["entities", "relations"])
def test_reordered_labels_are_refused(refusal, finished, stored, name):
    run = shutil.copytree(FORMAT_1 / stored, "stored") if stored else finished
    table = pq.read_table(path := Path(run, "data", f"{name}.parquet"))
    pq.write_table(table.take(np.arange(len(table))[::-1]), path)
    assert "labels or triples have changed" in refusal("evaluate", run)


def test_an_earlier_versions_unfinished_run_is_kept(refusal, train, cube_folder):
    interrupt(cube_folder, "run", {}, blocks=1)
    RunFolder("run").note(format=1)
    before = contents(Path("run"))
    assert "an earlier version" in refusal(*train("run"))
    assert contents(Path("run")) == before


def test_other_line_endings_are_no_edit(command, finished):
    path = finished / "settings.toml"
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert command("evaluate", finished)[0] == 0


def test_weights_of_another_shape_are_refused(refusal, finished):
    folder = RunFolder(finished)
    folder.write_settings(folder.settings().updated({"model.dim": 32}))
    folder.finish()
    assert "weights" in refusal("evaluate", finished)


@pytest.mark.parametrize(
    "changes",
    [
        {"model.dim": 10**12},
        {"train.batch_size": 10**13},
        {"train.negatives": 10**13, "train.regime": "sampled"},
    ],
)
def test_what_cannot_fit_is_refused_by_name(refusal, train, changes):
    name, value = next(iter(changes.items()))
    assert f"{name}={value} needs at least" in refusal(*train("run", changes))


@pytest.mark.parametrize("zeros", [np.zeros, jnp.zeros])
def test_running_out_of_memory_names_the_settings(refusal, train, monkeypatch, zeros):
    monkeypatch.setattr(Embeddings, "init", lambda family: zeros((2**25, 2**25)))
    assert "Out of memory. Lower train.batch_size, model" in refusal(*train("run"))


def test_a_run_is_not_taken_for_data(refusal, finished):
    assert "is a run, not data" in refusal("inspect", finished)


def test_a_damaged_history_is_named(finished):
    (finished / "history.jsonl").write_text('{"epoch": 1, "st')
    with pytest.raises(jaxkg.JaxkgError, match=r"history\.jsonl is damaged"):
        jaxkg.load(finished).folder.history()
