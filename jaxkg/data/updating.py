"""Reads what `update` adds to a run's dataset. Old labels keep their ids."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from jaxkg.config.data import DataSettings
from jaxkg.config.settings import Settings
from jaxkg.data.arrays import indices
from jaxkg.data.dataset import SPLITS, Dataset, Triples
from jaxkg.data.details import with_details
from jaxkg.data.encoding import rows_of
from jaxkg.data.files import counted
from jaxkg.data.loading import resolve
from jaxkg.data.negatives import false_statements
from jaxkg.data.nodes import with_nodes
from jaxkg.data.reading import ids_of, read_like_training
from jaxkg.data.vocabulary import Vocabulary, looked_up
from jaxkg.progress import say


@dataclass(frozen=True, eq=False)
class Additions:
    entities: Vocabulary  # The old labels, then the new ones.
    relations: Vocabulary
    facts: dict[str, Triples]  # As read, for `train` and any other split in a folder.
    false: Triples

    def widened(self, old: Dataset) -> Dataset:
        """`old` with the new labels and false statements, but none of the new facts.

        The newer word counts: a denied fact goes, and so does a denial of a new fact.
        """
        sizes = len(self.entities), len(self.relations)

        def without(triples: Triples, others: Triples) -> Triples:
            return triples[rows_of(triples, others, *sizes) < 0]

        stated = np.concatenate(list(self.facts.values()))
        false = {split: without(rows, stated) for split, rows in old.negatives.items()}
        false["train"] = np.concatenate([false.get("train", stated[:0]), self.false])
        splits: dict[str, Any] = {
            split: without(getattr(old, split), self.false)
            for split in (*SPLITS, "withheld")
        }
        new = replace(
            old,
            entities=self.entities,
            relations=self.relations,
            negatives={split: rows for split, rows in false.items() if len(rows)},
            **splits,
        )
        if removed := len(old.known) - len(new.known):
            say(f"Removed {counted(removed, 'fact')} that the new data contradicts.")
        return new


def read_additions(
    source: Any, dataset: Dataset, trained_with: DataSettings, given: Mapping[str, Any]
) -> Additions:
    """Reads a file, a folder or an object in memory, and prints what is new in it."""
    (sources, _, notes), settings = resolve(source), Settings().updated(given).data
    for note in notes:
        say(note)
    read = {
        split: read_like_training(
            sources[split], dataset, trained_with, given, "update"
        )
        for split in SPLITS
        if split in sources
    }
    parts = {split: part.facts() for split, part in read.items()}
    ends = [ends for part in parts.values() for ends in (part.heads, part.tails)]
    # Names are looked up as the old run had them, so details are added afterwards.
    wider = replace(
        dataset,
        entities=_extended(dataset.entities, ends),
        relations=_extended(dataset.relations, [p.relations for p in parts.values()]),
    )
    sizes = len(wider.entities), len(wider.relations)
    denials = filter(None, map(false_statements, read.values()))
    false = np.concatenate([dataset.train[:0], *(ids_of(wider, d) for d in denials)])
    false = false[(false >= 0).all(axis=1)]
    facts = {split: ids_of(wider, part) for split, part in parts.items()}
    facts = {s: ids[rows_of(ids, false, *sizes) < 0] for s, ids in facts.items()}

    def described(vocabulary: Vocabulary, role: str) -> Vocabulary:
        if table := getattr(settings, role) or sources.get(role):
            vocabulary, notes = with_details(vocabulary, table)
            for note in notes:
                say(note)
        return vocabulary

    entities = described(with_nodes(wider.entities, list(parts.values())), "entities")
    return Additions(entities, described(wider.relations, "relations"), facts, false)


def _extended(vocabulary: Vocabulary, columns: list[pa.Array]) -> Vocabulary:
    labels = pa.concat_arrays(columns)
    unknown = np.flatnonzero(looked_up(vocabulary, labels) < 0)
    wider = vocabulary.extended(labels.take(indices(unknown)))
    if added := len(wider) - len(vocabulary):
        first = wider.take([len(vocabulary)])[0]
        say(f"New {vocabulary.kind} labels: {added:,}, such as {first[:60]!r}.")
    return wider
