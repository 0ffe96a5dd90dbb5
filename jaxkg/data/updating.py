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
from jaxkg.data.keyed.loading import read_more_rows
from jaxkg.data.literals import with_range_details
from jaxkg.data.loading import resolve
from jaxkg.data.negatives import false_statements
from jaxkg.data.nodes import with_nodes
from jaxkg.data.reading import ids_of, read_like_training
from jaxkg.data.schema import Schema
from jaxkg.data.vocabulary import Vocabulary, looked_up
from jaxkg.errors import JaxkgError
from jaxkg.progress import say


@dataclass(frozen=True, eq=False)
class Additions:
    entities: Vocabulary  # The old labels, then the new ones.
    relations: Vocabulary
    facts: dict[str, Triples]  # As read, for `train` and any other split in a folder.
    false: Triples
    schema: Schema  # With any new rows in its tables.

    def widened(self, old: Dataset) -> Dataset:
        """`old` with the new labels and false statements, but none of the new facts.

        The newer word counts: a denied fact goes, and so does a denial of a new fact
        or a cell's earlier value.
        """
        sizes = len(self.entities), len(self.relations)

        def without(triples: Triples, others: Triples) -> Triples:
            return triples[rows_of(triples, others, *sizes) < 0]

        stated = np.concatenate(list(self.facts.values()))
        false = {split: without(rows, stated) for split, rows in old.negatives.items()}
        false["train"] = np.concatenate([false.get("train", stated[:0]), self.false])
        wider = replace(old, relations=self.relations, schema=self.schema)
        cells = stated[wider.single_valued[stated[:, 1]]]
        known = old.known
        same_cell = rows_of(known * [1, 1, 0], cells * [1, 1, 0], *sizes) >= 0
        gone = np.concatenate([self.false, without(known[same_cell], stated)])
        splits: dict[str, Any] = {
            split: without(getattr(old, split), gone) for split in (*SPLITS, "withheld")
        }
        new = replace(
            wider,
            entities=self.entities,
            negatives={split: rows for split, rows in false.items() if len(rows)},
            **splits,
        )
        if removed := len(old.known) - len(new.known):
            say(f"Removed {counted(removed, 'fact')} now replaced or denied.")
        return new


def read_changes(
    source: Any,
    remove: Any,
    dataset: Dataset,
    trained_with: DataSettings,
    given: Mapping[str, Any],
) -> Additions:
    """What `source` adds, with the triples of `remove` as false. Either may be None."""
    if source is None and remove is None:
        raise JaxkgError("Give the facts to add, or those to retract with --remove.")
    none, labels = dataset.train[:0], (dataset.entities, dataset.relations)
    added = Additions(*labels, {"train": none}, none, dataset.schema)
    if source is not None:
        added = read_additions(source, dataset, trained_with, given)
    if remove is None:
        return added
    wider = replace(dataset, entities=added.entities, relations=added.relations)
    read = read_like_training(remove, wider, trained_with, given)
    false = ids_of(wider, read)
    for row, place in np.argwhere(false < 0)[:1]:
        label = (read.heads, read.relations, read.tails)[place][int(row)].as_py()
        try:
            (wider.relations if place == 1 else wider.entities).id_of(label)
        except JaxkgError as error:
            raise JaxkgError(f"{read.where(row)}: {error}") from None
    sizes = len(wider.entities), len(wider.relations)
    stated = rows_of(false, np.concatenate(list(added.facts.values())), *sizes) >= 0
    if stated.any():
        where = read.where(int(stated.argmax()))
        raise JaxkgError(f"{where}: this triple is both added and removed.")
    if others := int(np.sum(rows_of(false, dataset.known, *sizes) < 0)):
        say(f"Noted as false {counted(others, 'triple')} that the run did not hold.")
    return replace(added, false=np.concatenate([added.false, false]))


def read_additions(
    source: Any, dataset: Dataset, trained_with: DataSettings, given: Mapping[str, Any]
) -> Additions:
    """Reads a file, a folder or an object in memory, and prints what is new in it."""
    spellings = DataSettings(decimal=trained_with.decimal, dates=trained_with.dates)
    settings, schema = Settings(data=spellings).updated(given).data, dataset.schema
    if (
        schema.tables
        and not settings.columns
        and (rows := read_more_rows(source, dataset, settings))
    ):
        for note in rows.notes:
            say(note)
        _say_what_is_new(dataset.entities, rows.entities)
        schema = replace(schema, tables=rows.tables, scales=rows.scales)
        none = dataset.train[:0]
        return Additions(
            rows.entities, rows.relations, {"train": rows.triples}, none, schema
        )
    sources, _, notes = resolve(source)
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
        vocabulary = with_nodes(vocabulary, list(parts.values()))
        if table := getattr(settings, role) or sources.get(role):
            vocabulary, notes = with_details(vocabulary, table)
            for note in notes:
                say(note)
        return vocabulary

    entities = described(with_range_details(wider.entities, schema), "entities")
    relations = described(wider.relations, "relations")
    return Additions(entities, relations, facts, false, schema)


def _extended(vocabulary: Vocabulary, columns: list[pa.Array]) -> Vocabulary:
    labels = pa.concat_arrays(columns)
    unknown = np.flatnonzero(looked_up(vocabulary, labels) < 0)
    wider = vocabulary.extended(labels.take(indices(unknown)))
    _say_what_is_new(vocabulary, wider)
    return wider


def _say_what_is_new(old: Vocabulary, wider: Vocabulary) -> None:
    if added := len(wider) - len(old):
        first = wider.take([len(old)])[0]
        say(f"New {old.kind} labels: {added:,}, such as {first[:60]!r}.")
