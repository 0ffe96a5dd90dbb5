"""Labelled triples to integer ones, whatever the order of their rows."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Int

from jaxkg.data.arrays import TEXT, blocks, numbers, strings
from jaxkg.data.dataset import Triples
from jaxkg.data.triples import LabelledTriples
from jaxkg.data.vocabulary import Vocabulary
from jaxkg.errors import JaxkgError


def encode(
    parts: Sequence[LabelledTriples],
) -> tuple[Vocabulary, Vocabulary, list[Triples]]:
    """Entities and relations in sorted order, and each part's rows as their ids."""
    ends = [part.heads for part in parts] + [part.tails for part in parts]
    entities, entity_ids = number_labels(ends)
    relations, relation_ids = number_labels([part.relations for part in parts])
    if len(entities) ** 2 * len(relations) >= 2**63:
        raise JaxkgError(
            f"{len(entities):,} entities with {len(relations):,} relations are too "
            "many: entities × entities × relations must stay below 2^63."
        )
    heads, tails = np.split(entity_ids, 2)
    triples = np.stack([heads, relation_ids, tails], axis=1)
    return (
        Vocabulary(entities),
        Vocabulary(relations, kind="relation"),
        np.split(triples, np.cumsum([len(part) for part in parts])[:-1]),
    )


def keys(triples: Triples, entities: int, relations: int) -> np.ndarray:
    """One int64 for each triple, which sorts as (head, relation, tail) does."""
    result = np.empty(len(triples), np.int64)
    for rows in blocks(len(triples)):
        heads, labels, tails = triples[rows].T
        result[rows] = (heads * np.int64(relations) + labels) * entities + tails
    return result


def rows_of(
    wanted: Triples, triples: Triples, entities: int, relations: int
) -> Int[np.ndarray, " wanted"]:
    """The row of `triples` that equals each wanted triple, or -1."""
    if not len(triples) or not len(wanted):
        return np.full(len(wanted), -1)
    have, sought = keys(triples, entities, relations), keys(wanted, entities, relations)
    order = None if (have[1:] >= have[:-1]).all() else np.argsort(have)
    rows = np.searchsorted(have, sought, sorter=order) % len(have)
    rows = rows if order is None else order[rows]
    return np.where(have[rows] == sought, rows, -1)


def distinct(triples: Triples, entities: int, relations: int) -> Triples:
    """Each triple once, sorted."""
    ordered = keys(triples, entities, relations)
    ordered.sort()
    first = np.ones(len(ordered), bool)
    first[1:] = ordered[1:] != ordered[:-1]
    ordered = ordered[first]
    result = np.empty((len(ordered), 3), np.int32)
    for rows in blocks(len(ordered)):
        queries = ordered[rows] // entities
        heads = queries // relations
        result[rows, 0], result[rows, 1] = heads, queries - heads * relations
        result[rows, 2] = ordered[rows] - queries * entities
    return result


def number_labels(columns: list[pa.Array]) -> tuple[pa.Array, np.ndarray]:
    """The sorted distinct labels, and every cell's place among them."""
    chunks = pc.dictionary_encode(pa.chunked_array(columns, TEXT)).chunks
    if not chunks:
        return strings([]), np.zeros(0, np.int32)
    labels = chunks[0].dictionary
    order = pc.sort_indices(labels)
    places = np.empty(len(labels), np.int32)
    places[numbers(order)] = np.arange(len(labels))
    ids = np.concatenate([places[numbers(chunk.indices)] for chunk in chunks])
    return labels.take(order), ids
