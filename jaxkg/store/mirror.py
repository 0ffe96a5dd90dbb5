"""A private, local copy of some parts of a folder."""

import shutil
import tempfile
import weakref
from collections.abc import Iterable
from pathlib import Path

from jaxkg.errors import JaxkgError
from jaxkg.locations import Location, copy, files_in
from jaxkg.store.writing import naming_failure


class Mirror:
    def __init__(self, source: Location, parts: Iterable[str]) -> None:
        self._source = source
        self.local = Path(tempfile.mkdtemp(prefix="jaxkg-"))
        weakref.finalize(self, shutil.rmtree, self.local, ignore_errors=True)
        try:
            for part in parts:
                copy(source / part, self.local / part)
        except OSError as error:
            raise JaxkgError(f"Cannot copy {source} to {self.local}: {error}") from None
        self._uploaded = set(self._versions())

    def upload(self) -> None:
        """Sends what changed, in the order it was written, which a resume relies on."""
        versions = self._versions()
        with naming_failure(self._source):
            for *_, file in sorted(versions - self._uploaded):
                copy(file, self._source / file.relative_to(self.local))
        self._uploaded = versions

    def _versions(self) -> set[tuple[int, int, int, Path]]:
        stats = {file: file.stat() for file in files_in(self.local)}
        return {(s.st_mtime_ns, s.st_ino, s.st_size, f) for f, s in stats.items()}
