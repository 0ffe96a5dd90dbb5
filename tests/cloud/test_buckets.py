"""gs:// paths, against a stand-in that keeps objects in a folder. No cloud is asked."""

import socket
import threading
from pathlib import Path

import fsspec
import pytest
from etils.epath import backend

import jaxkg
from jaxkg.locations import is_remote, located
from jaxkg.store import locks
from tests import small_graph as cube
from tests.runs.test_reproducibility import interrupt, outcome
from tests.tiny_bert import write_tiny_bert


class Bucket(fsspec.AbstractFileSystem):
    """As in an object store, a folder exists only while there is a file under it."""

    protocol, cachable = ("gs", "gcs"), False
    root = None

    @classmethod
    def local(cls, path):
        return cls.root / cls._strip_protocol(str(path))

    def info(self, path, **options):
        local, name = self.local(path), self._strip_protocol(path)
        if local.is_file():
            stat = local.stat()
            return {
                "name": name,
                "type": "file",
                "size": stat.st_size,
                "mtime": stat.st_mtime,
            }
        if any(path.is_file() for path in local.rglob("*")):
            return {"name": name, "type": "directory", "size": 0}
        raise FileNotFoundError(path)

    def ls(self, path, detail=True, **options):
        if (own := self.info(path))["type"] == "file":
            names = [own["name"]]
        else:
            names = [f"{own['name']}/{p.name}" for p in self.local(path).iterdir()]
        return [self.info(n) if detail else n for n in names if self.exists(n)]

    def _open(self, path, mode, **options):
        if "w" in mode:
            self.local(path).parent.mkdir(parents=True, exist_ok=True)
        return self.local(path).open(mode)

    def cp_file(self, source, target, **options):
        if self.isfile(source):
            self.pipe_file(target, self.cat_file(source))

    def rm_file(self, path):
        if self.isfile(path):
            self.local(path).unlink()


@pytest.fixture(autouse=True)
def bucket(tmp_path, monkeypatch):
    """The folder behind gs://bucket."""

    def on_disk(path):
        return Bucket.local(path) if is_remote(path) else path.absolute()

    monkeypatch.setattr(Bucket, "root", tmp_path / "objects")
    monkeypatch.setenv("EPATH_USE_TF", "0")
    monkeypatch.setattr(backend.fsspec_backend, "_get_filesystem", lambda _: Bucket())
    monkeypatch.setattr(fsspec, "get_filesystem_class", lambda _: Bucket)
    # Orbax has a client of its own, which would go to the real service.
    monkeypatch.setattr("jaxkg.store.checkpoints._absolute", on_disk)
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("Connected."))
    monkeypatch.setattr(locks, "BEAT_SECONDS", 0.02)
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "objects" / "bucket").mkdir(parents=True)
    cube.write_folder(folder / "facts")
    yield folder
    assert not Path("gs:").exists()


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
    run.save("here")
    assert outcome(jaxkg.load("here")) == outcome(cube_run)

    with pytest.raises(jaxkg.JaxkgError, match="holds a finished run"):
        cube.train_run(data, out)
    replaced = cube.train_run(data, out, {"train.epochs": 1}, overwrite=True)
    assert len(replaced.history) == 1
    names = {path.name for path in located(out).iterdir()}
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


def test_a_living_job_keeps_others_out_and_a_killed_one_does_not(bucket, monkeypatch):
    monkeypatch.setattr(locks, "BEAT_SECONDS", 0.2)
    folder = located("gs://bucket/run")
    (folder / ".lock").write_text("left by a killed job")
    with locks.locked(folder), pytest.raises(jaxkg.JaxkgError, match="Another job"):
        cube.train_run("gs://bucket/facts", folder)
    assert not folder.exists()


def test_a_job_that_was_taken_over_gives_way(bucket, monkeypatch):
    monkeypatch.setattr(locks, "BEAT_SECONDS", 0.2)
    gave_way = threading.Event()
    monkeypatch.setattr(locks, "_give_way", lambda folder: gave_way.set())
    folder = located("gs://bucket/taken")
    folder.mkdir(parents=True)

    with locks.locked(folder):
        (folder / ".lock").write_text("another job's")
        assert gave_way.wait(10)

    assert (folder / ".lock").read_text() == "another job's"
