"""Runs in a bucket, and what its outages do to them."""

import os
import shutil
import time
from unittest import mock

import pytest

import jaxkg
from jaxkg.errors import TemporaryError
from jaxkg.store import locks
from jaxkg.store.folder import RunFolder
from jaxkg.store.history import History
from jaxkg.store.locations import children, located
from tests import small_graph as cube
from tests.runs.test_reproducibility import interrupt, outcome
from tests.store.bucket import Bucket
from tests.store.files import FORMAT_1, contents
from tests.tiny_bert import write_tiny_bert

pytestmark = pytest.mark.usefixtures("bucket")
FACTS, RUN = "gs://bucket/facts", "gs://bucket/run"


def failing(status, within=""):
    """The service answers with this status for the paths that have `within` in them."""
    answer = staticmethod(lambda path: status if within in path else 200)
    return mock.patch.object(Bucket, "status_of", answer)


def test_a_run_in_a_bucket_resumes_answers_and_is_replaced(bucket, cube_run, capsys):
    data, out = "gs://bucket/facts", "gs://bucket/runs/cube"
    interrupt(data, out, {}, blocks=3)
    with pytest.raises(jaxkg.JaxkgError, match="seed was 0 and is now 1"):
        cube.train_run(data, out, seed=1)
    run = cube.train_run(data, out)
    assert "Resuming from step" in capsys.readouterr().err
    assert str(run.path) == out and outcome(run) == outcome(cube_run)
    assert outcome(jaxkg.load(bucket / "runs/cube")) == outcome(cube_run)

    run.score("gs://bucket/facts/test.tsv").save("gs://bucket/scores.tsv")
    assert len((bucket / "scores.tsv").read_text().splitlines()) == 1 + len(cube.TEST)
    for kept in (f"{data}/test.tsv", f"{out}/data/entities.parquet"):
        with pytest.raises(jaxkg.JaxkgError, match=r"is an input|is inside the run"):
            run.export(kept)
    run.save("here")
    assert outcome(jaxkg.load("here")) == outcome(cube_run)

    with pytest.raises(jaxkg.JaxkgError, match="holds a finished run"):
        cube.train_run(data, out)
    replaced = cube.train_run(data, out, {"train.epochs": 1}, overwrite=True)
    assert len(replaced.history) == 1
    with pytest.raises(jaxkg.JaxkgError, match="was replaced"):
        run.save("there")
    names = set(children(located(out)))
    assert names == {path.name for path in cube_run.path.glob("[!.]*")}


def test_a_text_model_travels_with_its_run(bucket, tmp_path):
    bert = write_tiny_bert(tmp_path / "bert")
    changes = {"text.model": bert, "graph.encoder": "mlp", "train.epochs": 1}
    run = cube.train_run("gs://bucket/facts", "gs://bucket/run", changes)
    bert.rename(tmp_path / "gone")
    stored = jaxkg.load(bucket / "run")
    assert (stored.embed("a new phrase") == run.embed("a new phrase")).all()


def test_changed_data_is_fetched_again(bucket):
    assert jaxkg.inspect("gs://bucket/facts/test.tsv")["triples"] == len(cube.TEST)
    cube.write_triples(bucket / "facts/test.tsv", cube.TRAIN)
    assert jaxkg.inspect("gs://bucket/facts/test.tsv")["triples"] == len(cube.TRAIN)


def test_mistakes_name_the_bucket():
    with pytest.raises(jaxkg.JaxkgError, match="gs://bucket/fact does not exist"):
        cube.train_run("gs://bucket/fact")
    with pytest.raises(jaxkg.JaxkgError, match="gs://bucket/facts is not empty"):
        cube.train_run("gs://bucket/facts", "gs://bucket/facts")
    with pytest.raises(jaxkg.JaxkgError, match="gs://bucket/facts is not a run"):
        jaxkg.load("gs://bucket/facts")


def test_a_living_job_keeps_others_out_and_a_killed_one_does_not(monkeypatch):
    monkeypatch.setattr(locks, "BEAT_SECONDS", 0.1)
    folder = located("gs://bucket/run")
    Bucket().pipe_file(f"{folder}/.lock", b"left by a killed job")
    with locks.locked(folder), pytest.raises(jaxkg.JaxkgError, match="Another job"):
        cube.train_run("gs://bucket/facts", folder)
    assert not children(folder)


def test_the_heartbeat_outlives_an_outage(bucket):
    with locks.locked(located(RUN)):
        with failing(503):
            time.sleep(5 * locks.BEAT_SECONDS)
        token, deadline = Bucket().cat_file(f"{RUN}/.lock"), time.monotonic() + 10
        while Bucket().cat_file(f"{RUN}/.lock") == token:
            assert time.monotonic() < deadline
            time.sleep(0.01)


def test_a_job_that_was_taken_over_stops_and_changes_nothing(bucket, monkeypatch):
    add, theirs = History.add, {}

    def be_taken_over(history, *measured):
        add(history, *measured)
        while not theirs or (bucket / "run/.lock").read_text() != "another job's":
            Bucket().pipe_file(f"{RUN}/.lock", b"another job's")
            time.sleep(3 * locks.BEAT_SECONDS)
            theirs.update(contents(bucket / "run"))

    monkeypatch.setattr(History, "add", be_taken_over)
    monkeypatch.setattr(os, "_exit", lambda status: pytest.fail("Exited."))
    with pytest.raises(jaxkg.JaxkgError, match="another has taken it over"):
        cube.train_run(FACTS, RUN, {"train.checkpoint_seconds": 0})

    assert (bucket / "run/.lock").read_text() == "another job's"
    assert contents(bucket / "run") == theirs


def test_an_outage_exits_with_75_and_gives_up_no_checkpoint(bucket, command, cube_run):
    train = "train", FACTS, f"--out={RUN}", *cube.plain_flags()
    step = interrupt(FACTS, RUN, {}, blocks=3)
    before = contents(bucket / "run/checkpoints")
    places = [FACTS, RUN, "checkpoints", "checkpoints/fit", f"fit/{step}", "best-"]
    for status, within in zip([503, 401, 403, 403, 429, 500], places, strict=True):
        with failing(status, within):
            ended, _, errors = command(*train)
        assert ended == 75 and "Not now" in errors and "damaged" not in errors
        assert contents(bucket / "run/checkpoints") == before

    assert f"Resuming from step {step}." in command(*train)[2]
    assert outcome(jaxkg.load(RUN)) == outcome(cube_run)
    with failing(503, "scores"):
        assert command("predict", RUN, "--out=gs://bucket/scores.tsv")[0] == 75


@pytest.mark.parametrize("status", [401, 403, 429, 500, 503])
def test_orbax_meeting_a_refusal_is_no_damage(bucket, cube_run, monkeypatch, status):
    shutil.copytree(cube_run.path, bucket / "run")
    answers = iter([status])  # Only Orbax's own request fails.
    answer = staticmethod(
        lambda p: next(answers, 200) if p == f"{RUN}/weights" else 200
    )
    monkeypatch.setattr(Bucket, "status_of", answer)
    with pytest.raises(TemporaryError, match=r"Cannot read .*weights.*Not now"):
        jaxkg.load(RUN)


def test_an_outage_at_any_point_of_a_replacement_loses_nothing(bucket, cube_run):
    shutil.copytree(FORMAT_1 / "wl", bucket / "start")
    shutil.copytree(cube_run.path, bucket / "start/.next")  # It has just finished.
    remove, removals = Bucket.rm_file, []

    def remove_or_fail(bucket, path):
        removals.append(path)
        with failing(503 if len(removals) == fatal else 200, path):
            remove(bucket, path)

    count = len(contents(bucket / "start"))
    for fatal in (2, count // 2, count - 8, count - 2, count - 1):  # noqa: B007
        removals.clear()
        shutil.rmtree(bucket / "run", ignore_errors=True)
        shutil.copytree(bucket / "start", bucket / "run")
        with mock.patch.object(Bucket, "rm_file", remove_or_fail):
            with pytest.raises(TemporaryError), RunFolder(RUN).writing(overwrite=True):
                pass
            with (
                pytest.raises(InterruptedError),
                RunFolder(RUN).writing(overwrite=True),
            ):
                raise InterruptedError
        assert contents(bucket / "run") == contents(cube_run.path)


def test_an_outage_does_not_fail_a_sweeps_trial():
    options = {"seeds": 1, "settings": cube.PLAIN | {"train.epochs": 1}}
    with failing(503, "checkpoints"), pytest.raises(TemporaryError):
        jaxkg.sweep(FACTS, "gs://bucket/sweep", **options)
    (trial,) = jaxkg.sweep(FACTS, "gs://bucket/sweep", **options)["trials"]
    assert trial["status"] == "finished"
