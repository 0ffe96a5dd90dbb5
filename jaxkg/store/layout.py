"""Which files a run folder holds. Any other file in it is the user's, and is kept."""

import os
import re
from collections.abc import Iterable

from jaxkg.store import locations
from jaxkg.store.locations import Location

FORMAT = 2
MANIFEST = "run.json"
_ORBAX = r"(_CHECKPOINT_METADATA|commit_success\.txt|orbax\.checkpoint|state[^/]*/.+)"
_BERT = r"bert/((tokenizer_)?config\.json|tokenizer\.json|model\.safetensors)"

# Every part of a run. A folder has a pattern for the files that jaxkg writes in it.
# Add each new file here: only these are copied with a run, replaced or deleted.
PARTS = {
    "settings.toml": None,
    "history.jsonl": None,
    "metrics.json": None,
    "calibration.json": None,
    "data": r"(entities|relations)\.parquet|triples\.npz|labels\.json",
    "weights": _ORBAX,
    "text": rf"(features|token_counts)\.npy|fasttext\.json|{_BERT}",
    "tensorboard": r"events\.out\.tfevents\.[^/]+",
    "checkpoints": rf"[^/]+/[^/]+/{_ORBAX}",
}
ARRAY_PARTS = ("weights", "checkpoints")  # Orbax reads and writes these in place.
_DRAFT = re.compile(r"^\.[0-9a-f]{8}\.")  # What a kill in `writing.replacing` leaves.


def run_files(folder: Location, parts: Iterable[str] = PARTS) -> list[str]:
    """The relative paths of the files in these parts that have one of jaxkg's names."""
    present, found = locations.children(folder), []
    for part in (part for part in parts if part in present):
        if (pattern := PARTS[part]) is None:
            found.append(part)
            continue
        names = locations.files_in(folder / part)
        found += [
            f"{part}/{n}" for n in names if re.fullmatch(pattern, _DRAFT.sub("", n))
        ]
    return found


def is_run(folder: Location) -> bool:
    """Other tools write a run.json too, so look for two of jaxkg's keys."""
    path = folder / MANIFEST
    if not locations.is_remote(path) and not os.access(path, os.R_OK):
        return False
    text = locations.read(path) or b""
    return b'"format"' in text and b'"preset"' in text


def runs_under(folder: Location, depth: int = 3) -> list[Location]:
    """The run at `folder`, or else those up to `depth` folders down."""
    names = locations.children(folder)
    if MANIFEST in names:
        return [folder]
    below = (folder / name for name in names if depth)
    return [run for path in below for run in runs_under(path, depth - 1)]
