"""The sweep folder: its plan, and each trial's run with a record beside it.

A trial's files are written only by the job that has claimed it, so many jobs can share
the folder.
"""

import contextlib
import dataclasses
import json
import os
from typing import Any

from jaxkg.errors import JaxkgError
from jaxkg.store.folder import RunFolder
from jaxkg.store.locations import Location, exists, is_occupied, located, read, remove
from jaxkg.store.locks import locked
from jaxkg.store.outputs import require_outside_runs
from jaxkg.store.records import Damaged, parsed
from jaxkg.store.writing import write_text
from jaxkg.sweeps.plan import Group, Plan, Trial

FORMAT = 1
_MANIFEST = "sweep.json"

# `identity`, `values`, the fingerprint of its `data`, and `status`: started, finished
# (with `valid`, `test` and `curve`), pruned (with `curve`) or failed (with `error`).
Record = dict[str, Any]


class SweepFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = located(path)

    def is_sweep(self) -> bool:
        return exists(self.path / _MANIFEST)

    def require_writable(self) -> None:
        require_outside_runs(self.path)
        # In this order, since another task may be starting the sweep just now.
        if is_occupied(self.path) and not self.is_sweep():
            raise JaxkgError(
                f"{self.path} is not empty and is not a sweep. Choose another --out."
            )

    def plan(self) -> Plan:
        path = self.path / _MANIFEST
        stored = parsed(path, read(path))
        if stored.pop("format", None) != FORMAT:
            raise JaxkgError(f"{path} is damaged, or from a newer jaxkg.")
        try:
            groups = [Group(**group) for group in stored.pop("groups")]
            return Plan(groups, **stored)
        except (KeyError, TypeError) as error:
            raise Damaged.at(path, error) from None

    def write_plan(self, plan: Plan) -> None:
        _write(self.path / _MANIFEST, {"format": FORMAT, **dataclasses.asdict(plan)})

    def run(self, trial: Trial) -> RunFolder:
        return RunFolder(self.path / trial.name)

    def record(self, trial: Trial) -> Record:
        """Empty if no trial of this name was started."""
        path = self._record_path(trial)
        return parsed(path, read(path) or b"{}")

    def current(self, trial: Trial) -> Record:
        """Empty also if the record is of other settings."""
        record = self.record(trial)
        return record if record.get("identity") == trial.identity else {}

    def write_record(self, trial: Trial, record: Record) -> None:
        _write(self._record_path(trial), record)

    def forget(self, trial: Trial) -> None:
        remove(self._record_path(trial))
        self.run(trial).clear()

    def claim(self, trial: Trial) -> contextlib.AbstractContextManager[None]:
        return locked(self.path / ".claims" / trial.name)

    def _record_path(self, trial: Trial) -> Location:
        return self.path / f"{trial.name}.json"


def _write(path: Location, value: dict[str, Any]) -> None:
    write_text(path, json.dumps(value, indent=1, default=str))
