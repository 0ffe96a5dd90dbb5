"""`load`: a finished run, from its folder."""

import os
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
