"""The calls that start from a finished run's folder: `load` and `update`."""

import os
from collections.abc import Mapping
from typing import Any

from jaxkg.runs.class_run import ClassRun
from jaxkg.runs.link_run import LinkRun
from jaxkg.store.inputs import tracks_inputs
from jaxkg.store.snapshot import Snapshot


@tracks_inputs
def load(path: str | os.PathLike[str]) -> Any:
    """Opens a finished run, on whichever devices this job has."""
    with Snapshot(path).unchanged() as folder:
        is_classifier = folder.manifest()["kind"] == "classes"
        return ClassRun(folder) if is_classifier else LinkRun(folder)


@tracks_inputs
def update(
    run: Any,
    data: Any = None,
    out: str | os.PathLike[str] = "",
    *,
    remove: Any = None,
    freeze: bool = False,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> LinkRun:
    """Adds or retracts facts, or resumes doing so, and returns the new run in `out`.

    Args:
        run: A finished run or its folder, which is left as it is.
        data: The facts, in any form that `train` takes. Known ones are skipped.
        remove: False triples. They cease to be facts, and are never suggested.
        freeze: Train only the weights of new entities and relations.
        settings: How to read the data, and how long and fast to train.
    """
    old = load(run) if isinstance(run, str | os.PathLike) else run
    return old.update(
        data, out, remove=remove, freeze=freeze, settings=settings, overwrite=overwrite
    )
