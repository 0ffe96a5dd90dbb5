"""A trial's job, settings and data, without reading the same data twice."""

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
        self._read: dict[Any, Read] = {}

    def choose_preset(self, given: dict[str, Any]) -> str:
        job = job_for(self._data, None, given)
        preset, settings, dataset = job.read(self._data, None, given)
        self._read[_key(job, settings)] = Read(dataset, dataset.fingerprint())
        return preset

    def release(self) -> None:
        self._read.clear()

    def checked(self, trial: Trial) -> tuple[Job, Settings]:
        job, settings = self._job(trial), settings_of(trial)
        job.check(settings)
        return job, settings

    def _job(self, trial: Trial) -> Job:
        return job_for(self._data, trial.preset, trial.settings)

    def read(self, trial: Trial) -> Read:
        job = self._job(trial)
        if (key := _key(job, settings_of(trial))) not in self._read:
            *_, dataset = job.read(self._data, trial.preset, trial.settings)
            self._read[key] = Read(dataset, dataset.fingerprint())
        return self._read[key]


def settings_of(trial: Trial) -> Settings:
    assert trial.preset
    return Settings().updated(read_preset(trial.preset) | trial.settings)


def _key(job: Job, settings: Settings) -> Any:
    return job.kind, settings.data, settings.eval.relations
