"""A private, local copy of some of a run's files."""

import shutil
import tempfile
import weakref
from collections.abc import Iterable
from pathlib import Path

from jaxkg.store.locations import Location, copy, files_in


class Mirror:
    def __init__(self, source: Location) -> None:
        self._source = source
        self._synced: set[tuple[int, int, int, str]] = set()
        self.local = Path(tempfile.mkdtemp(prefix="jaxkg-"))
        weakref.finalize(self, shutil.rmtree, self.local, ignore_errors=True)

    def download(self, names: Iterable[str]) -> None:
        for name in names:
            copy(self._source / name, self.local / name)
        self._synced = self._versions()

    def upload(self) -> None:
        """Sends what changed, in the order it was written, which a resume relies on."""
        versions = self._versions()
        for *_, name in sorted(versions - self._synced):
            copy(self.local / name, self._source / name)
        self._synced = versions

    def _versions(self) -> set[tuple[int, int, int, str]]:
        stats = {name: (self.local / name).stat() for name in files_in(self.local)}
        return {(s.st_mtime_ns, s.st_ino, s.st_size, n) for n, s in stats.items()}
