"""Opening runs of format 1. All that knows how they differ from today's is here."""

import hashlib
import json
import re
from typing import Any

# A setting's name in format 1, and its name now, or None if it was removed.
RENAMED_SETTINGS: dict[str, str | None] = {}
# A pattern in a stored array's name (its attribute path, joined by "-"), and its
# replacement. No pattern may match a current name: every checkpoint is read this way.
RENAMED_WEIGHTS: dict[str, str] = {}


def manifest(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1 recorded no identity and no source data."""
    identity = hashlib.sha256(json.dumps(stored).encode()).hexdigest()[:32]
    return {"id": identity, "sources": []} | stored


def settings(document: dict[str, Any]) -> dict[str, Any]:
    """From the content of settings.toml, before it is checked."""
    flat: dict[str, Any] = {}
    for section, values in document.items():
        if isinstance(values, dict):
            flat |= {f"{section}.{name}": value for name, value in values.items()}
        else:
            flat[section] = values
    renamed = {RENAMED_SETTINGS.get(name, name): value for name, value in flat.items()}
    return {name: value for name, value in renamed.items() if name}


def calibration_lines(stored: dict[str, Any]) -> list[tuple[float, float]]:
    """Format 1 took each relation's mean from a triple's scores before its line."""
    pairs = zip(stored["lines"], stored["means"], strict=True)
    return [(slope, start - slope * mean) for (slope, start), mean in pairs]


def weight_name(stored: str) -> str:
    for old, new in RENAMED_WEIGHTS.items():
        stored = re.sub(old, new, stored)
    return stored
