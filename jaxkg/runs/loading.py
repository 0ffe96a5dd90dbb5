"""`load`: a finished run, from its folder."""

import os
from pathlib import Path
from typing import Any

from jaxkg.runs.classes.run import ClassRun
from jaxkg.runs.folder import RunFolder
from jaxkg.runs.link_run import LinkRun


def load(path: str | os.PathLike[str]) -> Any:
    """Opens a finished run, on whichever device this machine has."""
    folder = RunFolder(Path(path).expanduser())
    folder.require_finished()
    is_classifier = folder.manifest().get("kind") == "classes"
    return ClassRun(folder) if is_classifier else LinkRun(folder)
