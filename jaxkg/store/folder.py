"""The run folder: what it holds, and how training enters and leaves it.

Orbax reads and writes checkpoints where the run lies. All other parts are plain local
files: for a run in a bucket, and in every process but a job's first, they lie in a
private copy, which only the first process uploads.
"""

import contextlib
import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jaxkg import cluster
from jaxkg.config.files import as_toml, read_config
from jaxkg.config.settings import Settings
from jaxkg.errors import JaxkgError
from jaxkg.locations import Location, children, is_remote, located, remove
from jaxkg.store.locks import locked
from jaxkg.store.mirror import Mirror
from jaxkg.store.writing import naming_failure, write_text

FORMAT = 1
_MANIFEST, _NEXT = "run.json", ".next"
# All that a run may hold. Anything else in its folder is the user's, and is kept.
_PARTS = (
    "settings.toml",
    "history.jsonl",
    "metrics.json",
    "calibration.json",
    "data",
    "weights",
    "text",
    "tensorboard",
    "checkpoints",
)
_ARRAYS = ("weights", "checkpoints")


class RunFolder:
    def __init__(self, path: Location) -> None:
        self.path = located(path)
        self._mirror: Mirror | None = None

    def __truediv__(self, part: str) -> Path:
        assert part in (*_PARTS, _MANIFEST)
        mirror = None if part in _ARRAYS else self._mirror
        return (mirror.local if mirror else self.path) / part

    def opened(self, *unread: str) -> "RunFolder":
        """The same folder, with local files for all but these parts."""
        folder = RunFolder(self.path)
        if is_remote(self.path) or not cluster.is_first():
            parts = {*_PARTS, _MANIFEST} - {*_ARRAYS, *unread}
            folder._mirror = Mirror(self.path, parts)
        return folder

    def upload(self) -> None:
        """Sends a bucket whatever has been written here."""
        if self._mirror and cluster.is_first():
            self._mirror.upload()

    def _write(self, part: str, text: str) -> None:
        write_text(self / part, text)
        self.upload()

    def manifest(self) -> dict[str, Any]:
        """Empty if no run was ever started here."""
        if not (self / _MANIFEST).exists():
            return {}
        manifest = read_json(self / _MANIFEST)
        if not isinstance(manifest.get("format"), int):
            raise JaxkgError(f"{self.path / _MANIFEST} is damaged: it has no format.")
        if manifest["format"] > FORMAT:
            raise JaxkgError(
                f"{self.path} has run format {manifest['format']}, from a newer jaxkg; "
                f"this one reads up to {FORMAT}. Upgrade jaxkg."
            )
        if "preset" not in manifest:
            raise JaxkgError(f"{self.path / _MANIFEST} is damaged: it has no preset.")
        return manifest

    def runs_inside(self) -> list["RunFolder"]:
        """The runs up to three folders down, but no run within a run."""
        patterns = (f"{'*/' * depth}{_MANIFEST}" for depth in (1, 2, 3))
        paths = {found.parent for p in patterns for found in self.path.glob(p)}
        return [RunFolder(path) for path in sorted(paths) if path.parent not in paths]

    def note(self, **entries: Any) -> None:
        manifest = self.manifest() | entries
        self._write(_MANIFEST, json.dumps(manifest, indent=1))

    def finish(self) -> None:
        self.note(finished=True, settings_sha256=_sha256(self / "settings.toml"))

    def require_finished(self) -> None:
        manifest = self.manifest()
        if not manifest:
            cause = f"it has no {_MANIFEST}" if self.path.exists() else "it is missing"
            raise JaxkgError(f"{self.path} is not a run folder: {cause}.")
        if not manifest.get("finished"):
            raise JaxkgError(
                f"{self.path} has not finished training. Repeat its command to "
                "resume it."
            )

    def settings(self) -> Settings:
        path, recorded = self / "settings.toml", self.manifest().get("settings_sha256")
        if recorded and recorded != _sha256(path):
            raise JaxkgError(
                f"{path} has changed since training, so it may not describe the "
                "weights. Undo the change. To try other settings, edit a copy and "
                "pass it to `jaxkg train` with --config."
            )
        return Settings().updated(read_config(path)[1])

    def write_settings(self, settings: Settings) -> None:
        self._write("settings.toml", as_toml(self.manifest()["preset"], settings))

    def write_inputs(self, settings: Settings, data: Any) -> None:
        # Unlike machines could choose differently.
        self.write_settings(settings.updated(cluster.from_first(settings.flat())))
        if cluster.is_first():
            with naming_failure(self.path / "data"):
                (self / "data").mkdir()
                data.save(self / "data")
        self.upload()

    def metrics(self) -> dict[str, Any]:
        return self.read_json("metrics.json")

    def write_metrics(self, metrics: dict[str, Any]) -> None:
        self.write_json("metrics.json", metrics)

    def read_json(self, part: str) -> dict[str, Any]:
        return read_json(self / part)

    def write_json(self, part: str, value: dict[str, Any]) -> None:
        self._write(part, json.dumps(value, indent=1))

    def history(self) -> list[dict[str, Any]]:
        path = self / "history.jsonl"
        with _naming_damage(path):
            return [json.loads(line) for line in path.read_bytes().splitlines()]

    def write_history(self, epochs: list[dict[str, Any]]) -> None:
        lines = (json.dumps(epoch) + "\n" for epoch in epochs)
        self._write("history.jsonl", "".join(lines))

    def discard(self, *parts: str) -> None:
        for part in parts:
            if self._mirror:
                remove(self._mirror.local / part)
            if cluster.is_first():
                remove(self.path / part)

    def start(self, **entries: Any) -> None:
        """Begins a new run here, in place of an unfinished one."""
        self.discard(*reversed(_PARTS))
        self._write(_MANIFEST, json.dumps({"format": FORMAT, **entries}))

    def begin(
        self, kind: str, preset: str, data: str, asked: dict[str, Any], overwrite: bool
    ) -> bool:
        """Starts a run and returns true, or leaves the same interrupted one to resume.

        Args:
            data: The dataset's fingerprint.
            asked: Every setting, before any automatic choice.
        """
        started: dict[str, Any] = {"preset": preset, "data": data}
        started |= {"asked": {name: repr(value) for name, value in asked.items()}}
        if difference := _change(cluster.from_first(started), started):
            raise JaxkgError(
                f"This process differs from the job's first: {difference}."
            )
        manifest = self.manifest()
        change = _change(manifest, started)
        has_progress = not manifest.get("finished") and cluster.from_first(
            "trials" in manifest or any(map(children, children(self / "checkpoints")))
        )
        if change and has_progress and not overwrite:
            raise JaxkgError(
                f"{self.path} holds an interrupted run, but {change}. Repeat the first "
                "command to resume it, or start afresh with --overwrite."
            )
        if change or not has_progress:
            self.start(finished=False, kind=kind, **started)
        cluster.meet()
        if _MANIFEST not in (path.name for path in children(self.path)):
            raise JaxkgError(
                f"This process cannot see the first one's {self.path}. Choose an --out "
                "on a shared filesystem or in a bucket."
            )
        return bool(change or not has_progress)

    def require_writable(self, overwrite: bool) -> None:
        """Refuses to train over a finished run, or among a user's other files."""
        if self.manifest().get("finished") and not overwrite:
            raise JaxkgError(
                f"{self.path} holds a finished run. Choose another --out, or replace "
                "it with --overwrite."
            )
        if self.path.exists() and not self.manifest():
            names = (path.name for path in children(self.path))
            if not self.path.is_dir() or any(name[0] != "." for name in names):
                raise JaxkgError(
                    f"{self.path} is not empty and is not a run. Choose another --out."
                )

    @contextlib.contextmanager
    def writing(self, *, overwrite: bool) -> Iterator["RunFolder"]:
        """Yields the folder to train in, and marks the run finished on leaving.

        A finished run stays whole until its replacement, in a subfolder, is done.
        """
        self.require_writable(overwrite)
        cluster.meet()
        with locked(self.path) if cluster.is_first() else contextlib.nullcontext():
            successor = RunFolder(self.path / _NEXT)
            if cluster.is_first() and successor.manifest().get("finished"):
                self._replace_with(successor)  # A kill interrupted this.
            cluster.meet()
            self.require_writable(overwrite)  # Another job may have just finished.
            replacing = self.manifest().get("finished") or successor.manifest()
            work = (successor if replacing else self).opened("data")
            cluster.meet()
            yield work
            cluster.meet()
            work.finish()
            work.discard("checkpoints")
            if replacing and cluster.is_first():
                self._replace_with(successor)
        cluster.meet()

    def _replace_with(self, successor: "RunFolder") -> None:
        # Unfinished in between, so that a mix of two runs never opens.
        if not self.manifest().get("emptied"):
            self.opened(*_PARTS).note(finished=False)
            for part in _PARTS:
                remove(self / part)
            self.opened(*_PARTS).note(emptied=True)
        for part in _PARTS:
            if (successor / part).exists():
                (successor / part).rename(self / part)
        (successor / _MANIFEST).replace(self / _MANIFEST)
        remove(successor.path)


def _change(before: dict[str, Any], now: dict[str, Any]) -> str | None:
    """Says how this command differs from the one that started a run."""
    if before.get("preset") != now["preset"]:
        return f"its preset was {before.get('preset')} and is now {now['preset']}"
    for name, value in now["asked"].items():
        if (old := before["asked"].get(name, value)) != value:
            return f"{name} was {old} and is now {value}"
    return "the data has changed" if before["data"] != now["data"] else None


def _sha256(path: Path) -> str:
    """Of the text, so that a copy with other line endings is the same."""
    with _naming_damage(path):
        return hashlib.sha256(path.read_text("utf-8").encode()).hexdigest()


def read_json(path: Path) -> dict[str, Any]:
    with _naming_damage(path):
        return dict(json.loads(path.read_bytes()))


@contextlib.contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, TypeError) as error:
        raise JaxkgError(f"{path} is damaged: {error}") from None
