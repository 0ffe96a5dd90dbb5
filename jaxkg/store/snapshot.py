"""One finished run, whose folder may be retrained while the run is in use."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from jaxkg.errors import JaxkgError, TemporaryError
from jaxkg.store import locations
from jaxkg.store.folder import RunFolder
from jaxkg.store.inputs import real_path
from jaxkg.store.layout import ARRAY_PARTS, MANIFEST, PARTS
from jaxkg.store.locations import Location, is_remote
from jaxkg.store.mirror import Mirror
from jaxkg.store.outputs import require_outside_runs
from jaxkg.store.records import Damaged
from jaxkg.store.writing import replacing

_SMALL = [part for part in PARTS if part.endswith((".toml", ".json", ".jsonl"))]


class Snapshot(RunFolder):
    """Keeps the small files in memory, and refuses to read others from a later run."""

    def __init__(self, path: Location) -> None:
        super().__init__(path)
        self._contents = {MANIFEST: locations.read(self.path / MANIFEST)}
        self.require_finished()
        with self.unchanged():
            self._contents |= {p: locations.read(self.path / p) for p in _SMALL}
        self._mirror = Mirror(self.path) if is_remote(path) else None
        self._downloaded = set(ARRAY_PARTS)

    def _content(self, part: str) -> bytes | None:
        return self._contents[part]

    def __truediv__(self, part: str) -> Path:
        """Read the path within `unchanged`, or a replacement may come in between."""
        self._require_current()
        if self._mirror and part not in self._downloaded:
            self._mirror.download(self.own_files(part))
            self._downloaded.add(part)
        return super().__truediv__(part)

    def is_current(self) -> bool:
        """Whether the folder still holds this run."""
        return RunFolder(self.path).identity() == self.identity()

    @contextlib.contextmanager
    def unchanged(self) -> Iterator["Snapshot"]:
        """Raises if the run was replaced before the block ended, whatever it raised."""
        self._require_current()
        try:
            yield self
        except Exception:
            self._require_current()
            raise
        self._require_current()

    def _require_current(self) -> None:
        if not self.is_current():
            raise TemporaryError(
                f"The run in {self.path} was replaced or removed after it was opened. "
                "Load it again."
            ) from None

    def require_data(self, fingerprint: str) -> None:
        """Refuses stored labels or triples that are not those that were trained on."""
        if fingerprint != self.manifest()["data"]:
            raise Damaged.at(
                self.path / "data",
                "its labels or triples have changed since training. Restore them from "
                "a copy, or train again",
            )

    def sources(self) -> frozenset[str]:
        """The files it was trained on: where they were, and if moved with the run."""
        sources, home = self.manifest()["sources"], self.manifest().get("home")
        local = [
            path for path in sources if not is_remote(path) and not is_remote(home)
        ]
        here = real_path(self.path)
        moved = (Path(here, os.path.relpath(path, home)) for path in local)
        return frozenset([*sources, *map(os.path.normpath, moved)])

    def copy_to(self, target: Location) -> None:
        """The manifest comes last, so a copy that was cut short is not a run."""
        require_outside_runs(target)
        if locations.exists(target):
            raise JaxkgError(f"Cannot write {target}: File exists.")
        with self.unchanged():
            for name in self.own_files():
                locations.copy(self.path / name, target / name)
        with replacing(target / MANIFEST) as draft:
            draft.write_bytes(self._contents[MANIFEST] or b"")
