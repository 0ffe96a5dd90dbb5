"""False triples that a dataset folder gives beside its held-out splits."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from jaxkg.config.data import DataSettings
from jaxkg.data.dataset import Dataset
from jaxkg.data.files import counted
from jaxkg.data.folders import first_match
from jaxkg.data.triples import read_triples, unknown_to


def with_negatives(
    dataset: Dataset, sources: dict[str, Any], settings: DataSettings
) -> Dataset:
    """Adds `valid_negatives.*` and `test_negatives.*`, which only calibration reads."""
    entities, relations = dataset.entities, dataset.relations
    negatives: dict[str, np.ndarray] = {}
    notes = []
    for split in ("valid", "test"):
        if split not in sources or not len(getattr(dataset, split)):
            continue
        if path := first_match(Path(sources[split]).parent, (f"{split}_negatives.*",)):
            rows = read_triples(
                path, settings, is_stranger=unknown_to(entities, relations)
            )
            heads, tails = entities.ids(rows.heads), entities.ids(rows.tails)
            ids = np.stack([heads, relations.ids(rows.relations), tails], axis=1)
            usable = ids[(ids >= 0).all(axis=1)]
            if len(usable):
                negatives[split] = usable
            note = (
                f"{path.name}: {counted(len(usable), 'false triple')} for calibration"
            )
            skipped = len(ids) - len(usable)
            notes.append(
                note
                + f"; skipped {skipped:,} with an unknown label" * bool(skipped)
                + "."
            )
    return replace(dataset, negatives=negatives, notes=(*dataset.notes, *notes))
