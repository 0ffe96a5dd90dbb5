"""A run's dataset with facts added or retracted. Old labels keep their ids."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxkg.data.dataset import Dataset, Triples
from jaxkg.data.encoding import distinct, rows_of
from jaxkg.data.files import counted
from jaxkg.data.updating import read_changes
from jaxkg.errors import JaxkgError
from jaxkg.progress import say


class Grown(NamedTuple):
    dataset: Dataset
    facts: Triples  # The new ones that train.
    refitted: bool  # Whether the model trains on the dataset's held-out splits too.
    removed: int


def grown(old: Any, data: Any, remove: Any, given: Mapping[str, Any]) -> Grown:
    """All of one file trains; a folder's `valid` and `test` stay held out."""
    added = read_changes(data, remove, old.dataset, old.settings.data, given)
    sizes = len(added.entities), len(added.relations)
    rows, read = dict(added.facts), sum(map(len, added.facts.values()))
    rows["train"] = distinct(rows["train"], *sizes)
    rows = {split: ids[~_is_known(old, ids)] for split, ids in rows.items()}
    denies = np.any(rows_of(added.false, old.dataset.known_false, *sizes) < 0)
    if not len(rows["train"]) and not denies:
        raise JaxkgError(
            f"{old.path} knows all this, so there is nothing to add or remove."
        )
    if skipped := read - sum(map(len, rows.values())):
        say(f"Skipped {counted(skipped, 'row')} that repeat a fact or another row.")

    # Splits that a refit trained on must not be mixed with truly held-out ones.
    refitted = old.refitted and len(rows) == 1
    base = added.widened(old.dataset if refitted else old.answerer.dataset)
    splits: dict[str, Any] = {
        split: np.concatenate([getattr(base, split), ids])
        for split, ids in rows.items()
    }
    dataset = dataclasses.replace(base, **splits, was_split=refitted)
    if not len(dataset.train):
        raise JaxkgError("That would remove every fact that the model trains on.")
    removed = len(old.dataset.known) - len(base.known)
    return Grown(dataset, rows["train"], refitted, removed)


def _is_known(old: Any, triples: Triples) -> np.ndarray:
    dataset = old.answerer.dataset  # What it withheld from training is new to it.
    known = dataset.known_graph
    if len(dataset.withheld):
        known = dataclasses.replace(dataset, withheld=dataset.train[:0]).known_graph
    return old.dataset.has_labels_of(triples) & known.contains(*triples.T)
