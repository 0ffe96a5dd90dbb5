"""A stand-in for gs:// that keeps its objects in a folder. No cloud is asked."""

import json
import socket
import threading
from pathlib import Path

import fsspec
import orbax.checkpoint.experimental.v1 as ocp
import pytest

from jaxkg.store import locks
from tests import small_graph as cube


class Bucket(fsspec.AbstractFileSystem):
    """As in an object store, a folder exists only while there is a file under it."""

    protocol, cachable = ("gs", "gcs"), False
    root, atomic = None, threading.RLock()
    status_of = staticmethod(lambda path: 200)  # What the service answers.

    @classmethod
    def local(cls, path):
        """The file behind a path, or gcsfs's own error for the service's status."""
        if (status := cls.status_of(str(path))) != 200:
            from gcsfs.retry import validate_response

            answer = json.dumps({"error": {"code": status, "message": "Not now"}})
            validate_response(status, answer, str(path))
        return cls.root / cls._strip_protocol(str(path))

    def info(self, path, **options):
        local, name = self.local(path), self._strip_protocol(path)
        if local.is_file():
            size, mtime = local.stat().st_size, local.stat().st_mtime
            return {"name": name, "type": "file", "size": size, "mtime": mtime}
        if any(path.is_file() for path in local.rglob("*")):
            return {"name": name, "type": "directory", "size": 0}
        raise FileNotFoundError(path)

    def exists(self, path):
        """Like gcsfs's, it hides no error but a missing object."""
        try:
            return bool(self.info(path))
        except FileNotFoundError:
            return False

    def ls(self, path, detail=True, **options):
        if (own := self.info(path))["type"] == "file":
            names = [own["name"]]
        else:
            names = [f"{own['name']}/{p.name}" for p in self.local(path).iterdir()]
        return [self.info(n) if detail else n for n in names if self.exists(n)]

    def find(self, path):
        files = filter(Path.is_file, self.local(path).rglob("*"))
        return sorted(file.relative_to(self.root).as_posix() for file in files)

    def cat_file(self, path):
        with self.atomic:
            return self.local(path).read_bytes()

    def pipe_file(self, path, content):
        with self.atomic:
            self.local(path).parent.mkdir(parents=True, exist_ok=True)
            self.local(path).write_bytes(content)

    def get_file(self, source, target):
        Path(target).write_bytes(self.cat_file(source))

    def put_file(self, source, target):
        self.pipe_file(target, Path(source).read_bytes())

    def cp_file(self, source, target):
        self.pipe_file(target, self.cat_file(source))

    def rm_file(self, path):
        self.local(path).unlink()


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    """The folder behind gs://bucket, which holds the small graph as `facts`."""

    def on_disk(call):
        def redirected(path, *arguments, **options):
            local = Bucket.local(path) if str(path).startswith("gs://") else path
            return call(local, *arguments, **options)

        return redirected

    monkeypatch.setattr(Bucket, "root", tmp_path / "objects")
    monkeypatch.setenv("EPATH_USE_TF", "0")
    monkeypatch.setattr(fsspec, "filesystem", lambda *name, **options: Bucket())
    monkeypatch.setattr(fsspec, "get_filesystem_class", lambda name: Bucket)
    # Orbax has a client of its own, which would go to the real service.
    for name in ("save_async", "load", "metadata"):
        monkeypatch.setattr(ocp, name, on_disk(getattr(ocp, name)))
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("Connected."))
    monkeypatch.setattr(locks, "BEAT_SECONDS", 0.02)
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "objects" / "bucket").mkdir(parents=True)
    cube.write_folder(folder / "facts")
    yield folder
    assert not Path("gs:").exists()
