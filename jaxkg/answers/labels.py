"""Between a user's labels and a run's ids."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Int

from jaxkg.answers.answerer import Answerer
from jaxkg.data.arrays import flags, indices, strings
from jaxkg.data.columns import ROLES
from jaxkg.data.dataset import Dataset, Triples
from jaxkg.data.reading import Purpose, looked_up, read_like_training
from jaxkg.data.triples import LabelledTriples
from jaxkg.data.vocabulary import Vocabulary
from jaxkg.errors import JaxkgError

BLANK = -1  # The place that a query asks about.


class Numbered(NamedTuple):
    answerer: Answerer  # With an entity for each new phrase.
    ids: Triples
    shown: Dataset  # Its labels go on past the model's, to those that are unknown.


def read_for(
    answerer: Answerer,
    source: Any,
    given: Mapping[str, Any] | None,
    purpose: Purpose = "query",
) -> LabelledTriples:
    trained_with = answerer.family.settings.data
    return read_like_training(
        source, answerer.dataset, trained_with, given or {}, purpose
    )


def numbered(
    answerer: Answerer,
    triples: LabelledTriples,
    *,
    queries: bool = False,
    new_text: bool = False,
    keep_unknown: bool = False,
) -> Numbered:
    """The ids of labels or names. In `queries`, a "?" becomes `BLANK`."""
    count = len(triples)
    ends = pa.concat_arrays([triples.heads, triples.tails])
    given = [
        np.flatnonzero(~(flags(pc.is_in(labels, strings(["?"]))) & queries))
        for labels in (ends, triples.relations)
    ]
    ends, links = (
        labels.take(indices(places))
        for labels, places in zip((ends, triples.relations), given, strict=True)
    )
    answerer = with_new_phrases(answerer, ends, new_text)
    ids, shown = np.full((3, count), BLANK, np.int32), {}
    parts = (("entities", ends, ids[:2].ravel()), ("relations", links, ids[2]))
    for (name, labels, column), places in zip(parts, given, strict=True):
        vocabulary = getattr(answerer.dataset, name)
        found = looked_up(vocabulary, labels)
        unknown = np.flatnonzero(found < 0)
        if len(unknown) and not keep_unknown:
            first = unknown[np.argmin(places[unknown] % count)]
            _refuse(
                vocabulary, labels[first].as_py(), triples.where, places[first] % count
            )
        unknown_labels = labels.take(indices(unknown))
        shown[name] = (
            vocabulary.extended(unknown_labels) if len(unknown) else vocabulary
        )
        found[unknown] = shown[name].ids(unknown_labels)
        column[places] = found
    dataset = dataclasses.replace(answerer.dataset, **shown)
    return Numbered(answerer, np.ascontiguousarray(ids[[0, 2, 1]].T), dataset)


def _refuse(
    vocabulary: Vocabulary, label: str, where: Callable[[int], str], row: int
) -> None:
    try:
        vocabulary.id_of(label)
    except JaxkgError as error:
        raise JaxkgError(f"{where(row)}: {error}") from None


def entity_ids(
    answerer: Answerer, labels: Sequence[str], new_text: bool = False
) -> tuple[Answerer, Int[np.ndarray, " labels"]]:
    """The ids of labels, names or new phrases, and a model that knows them all."""
    wanted = strings(labels)
    answerer = with_new_phrases(answerer, wanted, new_text)
    ids = looked_up(answerer.dataset.entities, wanted)
    for place in np.flatnonzero(ids < 0):
        try:
            ids[place] = answerer.dataset.entities.id_of(wanted[place].as_py())
        except JaxkgError as error:
            if not answerer.family.reads_text:
                raise
            raise JaxkgError(
                f"{error} To read it as a new phrase, pass --new_text."
            ) from None
    return answerer, ids


def with_new_phrases(answerer: Answerer, labels: pa.Array, new_text: bool) -> Answerer:
    """Embeds the unknown labels, if they are text and not mistaken ids."""
    if not (new_text or answerer.labels_are_text):
        return answerer
    unknown = np.flatnonzero(looked_up(answerer.dataset.entities, labels) < 0)
    phrases = pc.unique(labels.take(indices(unknown))).to_pylist()
    if not all(phrase.strip() for phrase in phrases):
        raise JaxkgError("A phrase is empty, so there is nothing to embed.")
    return answerer.with_phrases(phrases)


def labelled(dataset: Dataset, triples: Triples) -> dict[str, Any]:
    """The columns head, relation and tail, each followed by its names if it has any."""
    vocabularies = (dataset.entities, dataset.relations, dataset.entities)
    columns: dict[str, Any] = {}
    for role, vocabulary, ids in zip(ROLES, vocabularies, triples.T, strict=True):
        columns |= labelled_column(role, vocabulary, ids)
    return columns


def labelled_column(
    role: str, vocabulary: Vocabulary, ids: np.ndarray
) -> dict[str, Any]:
    places = indices(ids)
    columns = {role: vocabulary.labels.take(places)}
    if vocabulary.names is not None:
        columns[f"{role}_name"] = vocabulary.names.take(places)
    return columns
