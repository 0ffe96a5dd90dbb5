"""`train`: from data and settings to a finished run."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax

from jaxkg.classify.job import ClassTraining
from jaxkg.classify.reading import LABEL_SETTINGS, read_class_data, wants_classes
from jaxkg.config.files import read_config, read_preset
from jaxkg.config.settings import Settings, checked, named
from jaxkg.errors import JaxkgError
from jaxkg.families.registry import family_for
from jaxkg.progress import say
from jaxkg.runs.driver import Training, fit_measure_refit
from jaxkg.runs.link_data import read_link_data
from jaxkg.runs.link_training import LinkTraining
from jaxkg.runs.loading import load
from jaxkg.store.folder import RunFolder
from jaxkg.store.inputs import fetched, tracks_inputs
from jaxkg.training.memory import naming_exhaustion
from jaxkg.training.tensorboard import require_tensorboard


class Job(NamedTuple):
    """One kind of run. What `read` gives last has `fingerprint` and `save`."""

    kind: str
    read: Callable[[Any, str | None, dict[str, Any]], tuple[str, Settings, Any]]
    # Gives what has `check`, `unread` and `choose` for these settings.
    rules: Callable[[Settings], Any]
    start: Callable[[Any, Settings, RunFolder], Training]
    sizes: str  # The settings that its memory grows with.

    def check(self, settings: Settings) -> None:
        self.rules(settings).check(settings)

    def choose(self, settings: Settings, data: Any) -> Settings:
        return self.rules(settings).choose(settings, data)

    def unread_notes(self, settings: Settings, base: Settings) -> list[str]:
        """A note for each setting that differs from `base` and has no effect."""
        causes = self.rules(settings).unread(settings)
        if self.kind == "links":
            causes |= dict.fromkeys(named(*LABEL_SETTINGS), "link prediction")
        if not settings.symcl.weight:
            # Recipes set the sampler and the pairs, ready for when SymCL is on.
            ready = named("symcl.weight", "symcl.sampler", "symcl.pairs")
            causes |= dict.fromkeys(named("symcl.") - ready, "symcl.weight=0")
        used = settings.model.scorer, settings.graph.encoder, settings.train.loss
        for name, _ in settings.own:
            if name.rpartition(".")[0] not in used:
                causes[name] = "this scorer, encoder and loss"
        before = base.flat()
        return [
            f"{name} has no effect with {causes[name]}."
            for name, value in settings.flat().items()
            if name in causes and value != before.get(name)
        ]


LINKS = Job(
    "links",
    read_link_data,
    family_for,
    LinkTraining.start,
    "train.batch_size, model.dim, train.negatives, text.max_tokens or eval.batch_size",
)
CLASSES = Job(
    "classes",
    read_class_data,
    lambda settings: ClassTraining,
    ClassTraining.start,
    "model.dim, graph.layers or classifier.depth",
)


@tracks_inputs
def train(
    data: Any,
    out: str | os.PathLike[str] | None = None,
    *,
    preset: str | None = None,
    config: str | os.PathLike[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int | None = None,
    overwrite: bool = False,
) -> Any:
    """Trains a model, or resumes the interrupted run in `out`, and returns the run.

    Args:
        data: A file, a dataset's folder or name, a DataFrame, an Arrow table, or a
            list of (head, relation, tail).
        out: The run folder, on a disk or at gs://. Without one, the run lasts as long
            as the object, unless you call its `save`.
        preset: Default: chosen from the data; a classifier if `data.labels` is set.
        config: A TOML file of settings, applied over the preset.
        settings: Values such as `{"model.dim": 256}`, applied last.
        overwrite: Replace the run in `out`, once the new one has finished.
    """
    configured, given = read_config(fetched(config)) if config else (None, {})
    given |= checked({**(settings or {}), **({} if seed is None else {"seed": seed})})
    if out is not None:
        _train(data, out, preset or configured, given, overwrite)
        return load(out)
    if jax.process_count() > 1:
        raise JaxkgError("Give `out`: a folder that all the job's processes share.")
    path = Path(tempfile.mkdtemp(prefix="jaxkg-"))
    try:
        _train(data, path, preset or configured, given, overwrite)
        run = load(path)
    except BaseException:
        shutil.rmtree(path)
        raise
    weakref.finalize(run, shutil.rmtree, path, ignore_errors=True)
    return run


def _train(
    data: Any, path: Any, preset: str | None, given: dict[str, Any], overwrite: bool
) -> None:
    folder = RunFolder(path)
    folder.require_writable(overwrite)
    job = job_for(data, preset, given)
    preset, asked, dataset = job.read(data, preset, given)
    job.check(asked)
    for note in job.unread_notes(asked, Settings().updated(read_preset(preset))):
        say(note)
    require_tensorboard(asked)
    train_job(job, preset, asked, dataset, folder, overwrite)


def job_for(data: Any, preset: str | None, given: dict[str, Any]) -> Job:
    return CLASSES if wants_classes(data, preset, given) else LINKS


def train_job(
    job: Job,
    preset: str,
    asked: Settings,
    dataset: Any,
    folder: RunFolder,
    overwrite: bool = False,
    **options: Any,
) -> None:
    """Starts or resumes a run, on data that is read and settings that are checked."""
    with (
        naming_exhaustion(job.sizes),
        folder.writing(overwrite=overwrite) as work,
    ):
        if work.begin(job.kind, preset, dataset.fingerprint(), asked.flat(), overwrite):
            work.write_inputs(job.choose(asked, dataset), dataset)
        fit_measure_refit(job.start(dataset, work.settings(), work), work, **options)
