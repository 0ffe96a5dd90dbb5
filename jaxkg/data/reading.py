"""Reading further triples in the way that a run's own file was read."""

import contextlib
import dataclasses
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Int

from jaxkg.config.data import DataSettings
from jaxkg.config.settings import Settings
from jaxkg.data.arrays import indices, numbers, strings
from jaxkg.data.dataset import Dataset, Triples
from jaxkg.data.triples import LabelledTriples, read_triples, unknown_to
from jaxkg.data.vocabulary import Vocabulary
from jaxkg.errors import JaxkgError
from jaxkg.progress import say


def read_like_training(
    source: Any, dataset: Dataset, trained_with: DataSettings, given: Mapping[str, Any]
) -> LabelledTriples:
    """Reads a file in the training file's layout, or else as a plain file.

    Of the two readings, the one with more of the run's relations wins. `given`
    settings apply to both. A list of tuples is always (head, relation, tail).
    """
    if isinstance(source, LabelledTriples):
        return source
    plain = DataSettings(literals=trained_with.literals)
    layouts = [plain]
    if not isinstance(source, list | tuple):
        columns, delimiter = trained_with.columns, trained_with.delimiter
        layouts[:0] = [
            dataclasses.replace(plain, columns=chosen, delimiter=between)
            for chosen in (columns, None)
            for between in (delimiter, None)
        ]
    readings, errors = [], []
    for layout in dict.fromkeys(Settings(data=x).updated(given).data for x in layouts):
        try:
            triples = _read(source, dataset, layout)
        except JaxkgError as error:
            errors.append(error)
            continue
        by_name = layout.columns and not "".join(layout.columns).isdecimal()
        fit = np.mean(looked_up(dataset.relations, triples.relations) >= 0)
        readings.append(((fit, bool(by_name or triples.relation_is_named)), triples))
        if fit == 1 and (by_name or not triples.header):
            break
    if not readings:
        raise errors[0]
    triples = max(readings, key=lambda reading: reading[0])[1]
    for note in triples.notes[1:]:  # The first only names the format.
        say(note)
    return triples


def _read(source: Any, dataset: Dataset, settings: DataSettings) -> LabelledTriples:
    """The run's labels tell a header from a fact better than any list of names."""
    in_file = isinstance(source, str | os.PathLike)
    stranger = unknown_to(dataset.entities, dataset.relations) if in_file else None
    undecided, triples = settings.header is None, None
    try:
        triples = read_triples(source, settings, is_stranger=stranger)
    except JaxkgError as error:
        failure = error
    cells = [] if triples is None else list(triples.header or ())
    if undecided and (triples is None or (dataset.relations.ids(cells) >= 0).any()):
        with contextlib.suppress(JaxkgError):
            whole = read_triples(source, dataclasses.replace(settings, header=False))
            first = [whole.heads[0].as_py(), whole.tails[0].as_py()]
            ends = [label for label in first if label != "?"]
            if ends and (dataset.entities.ids(ends) >= 0).all():
                return whole
    if triples is None:
        raise failure
    return triples


def ids_of(dataset: Dataset, triples: LabelledTriples) -> Triples:
    """-1 stands for a label that the dataset lacks."""
    ends = looked_up(dataset.entities, pa.concat_arrays([triples.heads, triples.tails]))
    heads, tails = ends.reshape(2, -1)
    return np.stack([heads, looked_up(dataset.relations, triples.relations), tails], 1)


def looked_up(vocabulary: Vocabulary, labels: pa.Array) -> Int[np.ndarray, " labels"]:
    """The id of each label, or of a name that only one label has; else -1."""
    ids = vocabulary.ids(labels)
    missing = np.flatnonzero(ids < 0)
    if vocabulary.names is not None and len(missing):
        wanted = strings(labels).take(indices(missing))
        named = Vocabulary(vocabulary.names).ids(wanted)
        codes = numbers(pc.dictionary_encode(vocabulary.names).indices)
        alone = np.bincount(codes)[codes[named]] == 1
        ids[missing] = np.where(alone, named, -1)
    return ids
