"""`load`: a finished run, from its folder."""

import os
from typing import Any

from jaxkg.locations import is_remote
from jaxkg.runs.class_run import ClassRun
from jaxkg.runs.link_run import LinkRun
from jaxkg.store.folder import RunFolder


def load(path: str | os.PathLike[str]) -> Any:
    """Opens a finished run, on whichever devices this job has."""
    folder = RunFolder(path)
    folder.require_finished()
    folder = folder.opened() if is_remote(path) else folder
    is_classifier = folder.manifest().get("kind") == "classes"
    return ClassRun(folder) if is_classifier else LinkRun(folder)
