"""The run folder: reading and writing its parts, and training in it.

Orbax reads and writes arrays where the run lies. All other parts are written as local
files: for a run in a bucket, and in every process but a job's first, they lie in a
private mirror, which only the first process uploads.
"""

import contextlib
import hashlib
import json
import os
import secrets
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jaxkg import cluster
from jaxkg.config.files import as_toml
from jaxkg.config.settings import Settings, checked
from jaxkg.errors import JaxkgError
from jaxkg.store import inputs, locations, migrations
from jaxkg.store.layout import ARRAY_PARTS, FORMAT, MANIFEST, PARTS, run_files
from jaxkg.store.locations import Location, is_remote, located
from jaxkg.store.locks import locked, require_lease
from jaxkg.store.mirror import Mirror
from jaxkg.store.outputs import require_outside_runs
from jaxkg.store.records import (
    EPOCH_KEYS,
    METRIC_KEYS,
    Damaged,
    Manifest,
    parsed,
    require_keys,
)
from jaxkg.store.writing import write_text

_NEXT = ".next"  # Where a finished run's replacement is trained.


class RunFolder:
    def __init__(self, path: Location) -> None:
        self.path = located(path)
        self._mirror: Mirror | None = None

    def __truediv__(self, part: str) -> Path:
        assert part in (*PARTS, MANIFEST)
        mirror = None if part in ARRAY_PARTS else self._mirror
        return (mirror.local if mirror else self.path) / part

    # Reading.

    def _content(self, part: str) -> bytes | None:
        return locations.read(self / part)

    def manifest(self) -> dict[str, Any]:
        """Empty if no run was ever started here."""
        content = self._content(MANIFEST)
        return {} if content is None else Manifest(self.path / MANIFEST, content)

    def identity(self) -> str | None:
        """Of the finished run, or None if there is none. It reads one small file."""
        manifest = self.manifest()
        return manifest["id"] if manifest.get("finished") else None

    def unchanged(self) -> contextlib.AbstractContextManager["RunFolder"]:
        """Guards a read. The folder of a run in training is locked, so it is safe."""
        return contextlib.nullcontext(self)

    def require_finished(self) -> None:
        if not (manifest := self.manifest()):
            there = locations.exists(self.path)
            cause = f"it has no {MANIFEST}" if there else "it is missing"
            raise JaxkgError(f"{self.path} is not a run folder: {cause}.")
        if not manifest["finished"]:
            raise JaxkgError(
                f"{self.path} has not finished training. Repeat its command to "
                "resume it."
            )

    def own_files(self, *parts: str) -> list[str]:
        """The relative paths of the files that jaxkg wrote, in these parts or all."""
        manifest = self.manifest()
        found = run_files(self.path, parts or PARTS)
        if listed := manifest.get("files"):  # A finished run lists them.
            return [n for n in found if n in listed or n.startswith("checkpoints/")]
        is_classifier = manifest.get("kind") == "classes"
        return [name for name in found if is_classifier or name != "data/labels.json"]

    def _parsed(self, part: str) -> Any:
        return parsed(self.path / part, self._content(part))

    def read_json(self, part: str) -> dict[str, Any]:
        return self._parsed(part)

    def history(self) -> list[dict[str, Any]]:
        epochs = self._parsed("history.jsonl")
        require_keys(self.path / "history.jsonl", dict(enumerate(epochs)), EPOCH_KEYS)
        return epochs

    def metrics(self) -> dict[str, Any]:
        metrics, wanted = (
            self._parsed("metrics.json"),
            METRIC_KEYS[self.manifest()["kind"]],
        )
        require_keys(self.path / "metrics.json", metrics, {"*": wanted})
        return metrics

    def settings_text(self) -> str:
        return self._parsed("settings.toml")

    def settings(self) -> Settings:
        manifest = self.manifest()
        if (
            manifest["finished"]
            and manifest["settings_sha256"] != self._settings_hash()
        ):
            raise JaxkgError(
                f"{self.path / 'settings.toml'} has changed since training, so it may "
                "not describe the weights. Undo the change. To try other settings, "
                "edit a copy and pass it to `jaxkg train` with --config."
            )
        try:
            document = tomllib.loads(self.settings_text())
        except tomllib.TOMLDecodeError as error:
            raise Damaged.at(self.path / "settings.toml", error) from None
        document.pop("preset", None)
        if manifest["format"] == 1:
            document = migrations.settings(document)
        return Settings().updated(checked(document))

    def _settings_hash(self) -> str:
        return hashlib.sha256(self.settings_text().encode()).hexdigest()

    # Writing.

    def upload(self) -> None:
        """Sends a bucket whatever has been written to the mirror."""
        if self._mirror and cluster.is_first():
            require_lease(self.path)
            self._mirror.upload()

    def _write(self, part: str, text: str) -> None:
        write_text(self / part, text)
        self.upload()

    def write_json(self, part: str, value: dict[str, Any]) -> None:
        self._write(part, json.dumps(value, indent=1))

    def note(self, **entries: Any) -> None:
        """Adds entries to run.json."""
        self.write_json(MANIFEST, self.manifest() | entries)

    def write_settings(self, settings: Settings) -> None:
        self._write("settings.toml", as_toml(self.manifest()["preset"], settings))

    def write_inputs(self, settings: Settings, data: Any) -> None:
        # Automatic settings may depend on the machine, so all take the first's.
        self.write_settings(settings.updated(cluster.from_first(settings.flat())))
        if cluster.is_first():
            with locations.naming_failure(self / "data"):
                (self / "data").mkdir(exist_ok=True)
                data.save(self / "data")
        self.upload()

    def write_metrics(self, metrics: dict[str, Any]) -> None:
        self.write_json("metrics.json", metrics)

    def write_history(self, epochs: list[dict[str, Any]]) -> None:
        self._write("history.jsonl", "".join(json.dumps(e) + "\n" for e in epochs))

    def discard(self, *parts: str) -> None:
        """Removes jaxkg's files from these parts."""
        doomed = {self.path: self.own_files(*parts)} if cluster.is_first() else {}
        if self._mirror:
            doomed[self._mirror.local] = run_files(self._mirror.local, parts)
        require_lease(self.path)
        for folder, names in doomed.items():
            for name in names:
                locations.remove(folder / name)
            for part in parts:
                locations.remove_empty_folders(folder / part)

    def finish(self) -> None:
        self.upload()
        self.note(
            finished=True,
            id=secrets.token_hex(16),
            files=self.own_files(*(part for part in PARTS if part != "checkpoints")),
            settings_sha256=self._settings_hash(),
        )

    # Training.

    def require_writable(self, overwrite: bool) -> None:
        """Refuses to train over a finished run, in another, or among a user's files."""
        require_outside_runs(self.path)
        if self.manifest().get("finished") and not overwrite:
            raise JaxkgError(
                f"{self.path} holds a finished run. Choose another --out, or replace "
                "it with --overwrite."
            )
        if not self.manifest() and locations.is_occupied(self.path):
            raise JaxkgError(
                f"{self.path} is not empty and is not a run. Choose another --out."
            )

    @contextlib.contextmanager
    def writing(self, *, overwrite: bool) -> Iterator["RunFolder"]:
        """Yields the folder to train in, and marks the run finished on leaving.

        A finished run stays whole until its replacement, in a subfolder, is done.
        """
        self.require_writable(overwrite)
        for name in self.own_files("data"):
            if inputs.is_input(self.path / name):
                raise JaxkgError(
                    f"Training would replace its own input {self.path / name}. Choose "
                    "another --out."
                )
        cluster.meet()
        with locked(self.path) if cluster.is_first() else contextlib.nullcontext():
            successor = RunFolder(self.path / _NEXT)
            if cluster.is_first() and successor.identity():
                self._replace_with(successor)  # A kill interrupted this.
            cluster.meet()
            self.require_writable(overwrite)  # Another job may have just finished.
            replacing = self.identity() or successor.manifest()
            work = (successor if replacing else self)._working_copy()
            cluster.meet()
            yield work
            cluster.meet()
            work.finish()
            work.discard("checkpoints")
            if replacing and cluster.is_first():
                self._replace_with(successor)
        cluster.meet()

    def begin(
        self, kind: str, preset: str, data: str, asked: dict[str, Any], overwrite: bool
    ) -> bool:
        """Starts a run and returns true, or leaves the same interrupted one to resume.

        Args:
            data: The dataset's fingerprint.
            asked: Every setting, before any automatic choice.
        """
        started: dict[str, Any] = {"format": FORMAT, "preset": preset, "data": data}
        started |= {"asked": {name: repr(value) for name, value in asked.items()}}
        if difference := _change(cluster.from_first(started), started):
            raise JaxkgError(
                f"This process differs from the job's first: {difference}."
            )
        manifest = self.manifest()
        has_progress = not manifest.get("emptied") and cluster.from_first(
            "trials" in manifest or bool(self.own_files("checkpoints"))
        )
        change = has_progress and _change(manifest, started)
        if change and not overwrite:
            raise JaxkgError(
                f"{self.path} holds an interrupted run, but {change}. Repeat the first "
                "command to resume it, or start afresh with --overwrite."
            )
        if is_new := bool(change or not has_progress):
            self.discard(*reversed(PARTS))
            self.write_json(MANIFEST, started | {"kind": kind, "finished": False})
        home = inputs.real_path(self.path).removesuffix(os.sep + _NEXT)
        self.note(sources=inputs.current_inputs(), home=home)
        cluster.meet()
        if MANIFEST not in locations.children(self.path):
            raise JaxkgError(
                f"This process cannot see the first one's {self.path}. Choose an --out "
                "on a shared filesystem or in a bucket."
            )
        return is_new

    def clear(self) -> None:
        """Empties a run, so that the next one here starts afresh."""
        if self.manifest():
            self.note(finished=False)
            self.discard(*PARTS)
            self.note(emptied=True)

    def _working_copy(self) -> "RunFolder":
        work = RunFolder(self.path)
        if is_remote(self.path) or not cluster.is_first():
            work._mirror = Mirror(self.path)
            if self.manifest():
                needed = set(PARTS) - {*ARRAY_PARTS, "data"}
                work._mirror.download([MANIFEST, *self.own_files(*needed)])
        return work

    def _replace_with(self, successor: "RunFolder") -> None:
        """Can be repeated after a kill at any point. A mix of two runs never opens."""
        require_lease(self.path)
        if self.identity() != successor.identity():
            if not self.manifest().get("emptied"):
                users = set(run_files(self.path)) - set(self.own_files())
                if clashes := sorted(users.intersection(successor.own_files())):
                    raise JaxkgError(
                        f"The new run would replace {self.path / clashes[0]}, which is "
                        "your file. Move it, and repeat the command."
                    )
                self.clear()
            successor.discard("checkpoints")
            for name in (*successor.own_files(), MANIFEST):
                locations.move(successor.path / name, self.path / name)
        locations.remove(successor.path / MANIFEST)
        locations.remove_empty_folders(successor.path)


def _change(before: dict[str, Any], now: dict[str, Any]) -> str | None:
    """Says how this command differs from the one that started a run."""
    if before["format"] != now["format"]:
        return "an earlier version of jaxkg began it, and only that one can finish it"
    if before["preset"] != now["preset"]:
        return f"its preset was {before['preset']} and is now {now['preset']}"
    for name, value in now["asked"].items():
        if (old := before["asked"].get(name, value)) != value:
            return f"{name} was {old} and is now {value}"
    return "the data has changed" if before["data"] != now["data"] else None
