"""A run's dataset with more facts in it. Old labels keep their ids."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from jaxkg.answers.labels import read_for
from jaxkg.config.settings import Settings
from jaxkg.data.arrays import indices
from jaxkg.data.dataset import SPLITS, Dataset, Triples
from jaxkg.data.details import with_details
from jaxkg.data.encoding import distinct
from jaxkg.data.files import counted
from jaxkg.data.loading import resolve
from jaxkg.data.reading import ids_of, looked_up
from jaxkg.data.vocabulary import Vocabulary
from jaxkg.errors import JaxkgError
from jaxkg.progress import say


class Grown(NamedTuple):
    dataset: Dataset
    facts: Triples  # The new ones that train.
    refitted: bool  # Whether the model trains on the dataset's held-out splits too.


def grown(old: Any, data: Any, given: Mapping[str, Any]) -> Grown:
    """All of one file trains; a folder's `valid` and `test` stay held out."""
    sources, tables = resolve(data)[0], Settings().updated(given).data
    parts = {
        s: read_for(old.answerer, sources[s], given) for s in SPLITS if s in sources
    }
    labels = {
        "entities": [ends for p in parts.values() for ends in (p.heads, p.tails)],
        "relations": [part.relations for part in parts.values()],
    }
    vocabularies: dict[str, Any] = {
        name: _extended(
            getattr(old.dataset, name),
            pa.concat_arrays(columns),
            getattr(tables, name) or sources.get(name),
        )
        for name, columns in labels.items()
    }
    # Names are looked up as the old run had them; the new table's are for later.
    bare: dict[str, Any] = {
        name: getattr(old.dataset, name).extended(vocabulary.labels)
        for name, vocabulary in vocabularies.items()
    }
    dataset = dataclasses.replace(old.dataset, **bare)
    rows = {split: ids_of(dataset, part) for split, part in parts.items()}
    read = sum(map(len, rows.values()))
    rows["train"] = distinct(rows["train"], *map(len, vocabularies.values()))
    rows = {split: ids[~_is_known(old, ids)] for split, ids in rows.items()}
    if not len(rows["train"]):
        raise JaxkgError(
            f"{old.path} knows all these facts, so there is nothing to add."
        )
    if skipped := read - sum(map(len, rows.values())):
        say(f"Skipped {counted(skipped, 'row')} that repeat a fact or another row.")

    # Splits that a refit trained on must not be mixed with truly held-out ones.
    refitted = old.refitted and len(rows) == 1
    base = old.dataset if refitted else old.answerer.dataset
    splits: dict[str, Any] = {
        split: np.concatenate([getattr(base, split), ids])
        for split, ids in rows.items()
    }
    dataset = dataclasses.replace(base, **vocabularies, **splits, was_split=refitted)
    return Grown(dataset, rows["train"], refitted)


def _extended(vocabulary: Vocabulary, labels: pa.Array, table: Any) -> Vocabulary:
    unknown = np.flatnonzero(looked_up(vocabulary, labels) < 0)
    wider = vocabulary.extended(labels.take(indices(unknown)))
    if added := len(wider) - len(vocabulary):
        first = wider.take([len(vocabulary)])[0]
        say(f"New {vocabulary.kind} labels: {added:,}, such as {first[:60]!r}.")
    if table:
        wider, notes = with_details(wider, table)
        for note in notes:
            say(note)
    return wider


def _is_known(old: Any, triples: Triples) -> np.ndarray:
    dataset = old.answerer.dataset  # What it withheld from training is new to it.
    known = dataset.known_graph
    if len(dataset.withheld):
        known = dataclasses.replace(dataset, withheld=dataset.train[:0]).known_graph
    return old.dataset.has_labels_of(triples) & known.contains(*triples.T)
