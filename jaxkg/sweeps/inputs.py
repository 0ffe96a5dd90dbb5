"""A trial's job, settings and data, without reading the same data twice."""

from dataclasses import replace
from typing import Any, NamedTuple

from jaxkg.config.files import read_preset
from jaxkg.config.settings import Settings
from jaxkg.runs.train import Job, job_for
from jaxkg.sweeps.plan import Trial


class Read(NamedTuple):
    dataset: Any
    fingerprint: str


class Inputs:
    """Of one DATA. It is read again only for settings that change the reading."""

    def __init__(self, data: Any) -> None:
        self._data = data
        self._cache: dict[Any, Read] = {}

    def choose_preset(self, trial: Trial) -> str:
        return self._read(trial)[0]

    def release(self) -> None:
        self._cache.clear()

    def checked(self, trial: Trial) -> tuple[Job, Settings]:
        job = job_for(self._data, trial.preset, trial.settings)
        job.check(settings := settings_of(trial))
        return job, settings

    def read(self, trial: Trial) -> Read:
        return self._cache.get(self._key(trial)) or self._read(trial)[1]

    def _read(self, trial: Trial) -> tuple[str, Read]:
        job = job_for(self._data, trial.preset, trial.settings)
        preset, _, dataset = job.read(self._data, trial.preset, trial.settings)
        key = self._key(replace(trial, group=replace(trial.group, preset=preset)))
        self._cache[key] = Read(dataset, dataset.fingerprint())
        return preset, self._cache[key]

    def _key(self, trial: Trial) -> Any:
        kind = job_for(self._data, trial.preset, trial.settings).kind
        settings = settings_of(trial)
        # For a text model, reading also checks that the entities have text.
        held_out = settings.eval.relations, settings.eval.folds
        return kind, settings.data, held_out, bool(settings.text.model)


def settings_of(trial: Trial) -> Settings:
    assert trial.preset
    return Settings().updated(read_preset(trial.preset) | trial.settings)
