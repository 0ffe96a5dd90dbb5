"""Running one trial, and recording how it ended."""

import dataclasses
import time
import traceback
from collections.abc import Callable, Sequence
from typing import Any

from jaxkg.classify.job import METHODS, measure
from jaxkg.config.settings import Settings
from jaxkg.data.labelled_graph import LabelledGraph
from jaxkg.data.labels import stratified
from jaxkg.errors import JaxkgError, TemporaryError
from jaxkg.progress import say
from jaxkg.runs.train import train_job
from jaxkg.store.folder import RunFolder
from jaxkg.store.history import History
from jaxkg.store.snapshot import Snapshot
from jaxkg.sweeps.folder import Record, SweepFolder
from jaxkg.sweeps.inputs import Inputs
from jaxkg.sweeps.plan import Trial
from jaxkg.training.hardware import hardware

_RANKING = ("mrr", "hits@1", "hits@3", "hits@10")
# What a sweep records for each kind of run. It chooses by the first, unless told.
METRICS = {
    "links": (*_RANKING, *(f"unseen.{name}" for name in _RANKING)),
    "classes": ("accuracy", "macro_f1"),
}
_VALIDATED_LABELS = 0.2

Pruner = Callable[[list[float]], bool]


class _Pruned(Exception):
    """Stops a poor trial. Its argument is the validation MRRs so far."""


def run_trial(
    folder: SweepFolder, trial: Trial, inputs: Inputs, prune: Pruner | None = None
) -> Record:
    """Starts or resumes a trial. An error fails only this trial, unless it may pass."""
    fingerprint = inputs.read(trial).fingerprint
    if not folder.record(trial):
        folder.forget(trial)  # A run without a record may be of any settings.
    record: Record = {
        "identity": trial.identity,
        "values": trial.values,
        "data": fingerprint,
    }
    folder.write_record(trial, record | {"status": "started"})
    started = time.monotonic()
    try:
        record |= _measured(folder.run(trial), trial, inputs, prune)
    except _Pruned as pruned:
        record |= {"status": "pruned", "curve": pruned.args[0]}
    except TemporaryError:
        raise  # Repeating the command resumes this trial.
    except JaxkgError as error:
        record |= {"status": "failed", "error": str(error)}
    except Exception as error:
        say(traceback.format_exc())
        record |= {"status": "failed", "error": f"{type(error).__name__}: {error}"}
    record |= {"seconds": round(time.monotonic() - started, 1), "hardware": hardware()}
    folder.write_record(trial, record)
    return record


def _measured(
    run: RunFolder, trial: Trial, inputs: Inputs, prune: Pruner | None
) -> Record:
    def watch(history: History) -> None:
        row = history.epochs[-1]
        if prune and "valid_mrr" in row:
            is_last = row["epoch"] == job.choose(settings, dataset).train.epochs
            if not is_last and prune(curve := _curve(history.epochs)):
                raise _Pruned(curve)

    job, settings = inputs.checked(trial)
    dataset = inputs.read(trial).dataset
    if not run.identity():
        assert trial.preset
        train_job(
            job, trial.preset, settings, dataset, run, overwrite=True, on_epoch=watch
        )
    run = Snapshot(run.path)
    metrics = run.metrics()
    if job.kind == "classes":
        metrics["valid"] = _validate_classes(dataset, run.settings())
    record: Record = {"status": "finished", "curve": _curve(run.history())}
    for split in ("valid", "test"):
        measured = metrics.get(split, {})
        unseen = {f"unseen.{n}": v for n, v in measured.get("unseen", {}).items()}
        values = ((name, (measured | unseen).get(name)) for name in METRICS[job.kind])
        record[split] = {name: value for name, value in values if value is not None}
    return record


def _curve(epochs: Sequence[dict[str, Any]]) -> list[float]:
    return [row["valid_mrr"] for row in epochs if "valid_mrr" in row]


def _validate_classes(data: LabelledGraph, settings: Settings) -> dict[str, Any]:
    """Labels come without a validation split, so a second fit holds some out.

    Each seed holds out others, since so few labels make any one split noisy.
    """
    labels = data.with_edges(data.train)
    held = stratified(labels[:, 1], _VALIDATED_LABELS, settings.seed)
    if not held.any():
        return {}
    inner = dataclasses.replace(data, train=labels[~held], test=labels[held])
    method = METHODS[settings.classifier.method](inner, settings)
    model, _ = method.train(inner.train, title="Validation")
    return measure(method, model, inner)
