"""The part of a graph on which some entities' outputs depend."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, UInt64

from jaxkg.graph.messages import Edges, MessageGraph, Tiling
from jaxkg.graph.ragged import Ids, padded

Keys = UInt64[np.ndarray, " keys"]

NO_KEY = np.iinfo(np.uint64).max


class Field(NamedTuple):
    """Each layer's edges, the outermost first; a pytree.

    Rows come hop by hop from the seeds, so a layer outputs the prefix that the next
    reads. `rows` holds their entities or, once `wired`, their rows of a table.
    """

    rows: Ids
    layers: tuple[Edges, ...]


def bucket_size(count: int) -> int:
    """At most an eighth more, so that fields of like size share one compilation."""
    step = max(16, 2 ** (int(count).bit_length() - 4))
    return max(1, -(-count // step)) * step


def receptive_field(graph: MessageGraph, seeds: Ids, hops: int) -> Field:
    """Every edge within `hops` of the distinct `seeds`. Rows are padded with N."""
    incoming, entities, layers = graph.incoming, seeds.astype(np.int32), []
    row_of = np.full(graph.entity_count, -1, np.int32)
    row_of[entities] = np.arange(len(entities))
    rows = padded(entities, bucket_size(len(entities)), graph.entity_count)
    for _ in range(hops):
        outputs = rows < graph.entity_count
        receivers, picks = graph.edges_into(entities)
        senders, groups = incoming.senders[picks], incoming.groups[picks]
        new = np.flatnonzero(np.bincount(senders[row_of[senders] < 0]))
        row_of[new] = len(entities) + np.arange(len(new))
        entities = np.concatenate([entities, new], dtype=np.int32)
        rows = padded(entities, bucket_size(len(entities)), graph.entity_count)
        edges, _ = Tiling.holding(bucket_size(len(picks)), graph.type_count).pack(
            row_of[senders],
            receivers,
            incoming.types[picks],
            np.ones(len(picks), np.float32),
            1 / np.bincount(groups)[groups],
            incoming.degrees[rows],
            outputs,
        )
        layers.append(edges)
    return Field(rows, tuple(reversed(layers)))


def read_by_several(field: Field) -> Bool[np.ndarray, " rows"]:
    """Which rows lie in the fields of at least two seeds."""
    seeds = np.flatnonzero(field.layers[-1].outputs)
    # A row has two readers if its first and its last differ.
    first, last = np.full((2, len(field.rows)), [[len(seeds)], [-1]])
    first[seeds] = last[seeds] = seeds
    for edges in reversed(field.layers):
        live = edges.weights > 0
        senders, receivers = edges.senders[live], edges.receivers[live]
        np.minimum.at(first, senders, first[receivers])
        np.maximum.at(last, senders, last[receivers])
    return first < last


def input_keys(field: Field, graph: MessageGraph, *, pairs: bool) -> Keys:
    """The sorted inputs that a field reads, padded with `NO_KEY`.

    An input is an entity or, with `pairs`, an edge type and its sender: the row of
    R-GCN's first matrix that a one-hot vector would pick.
    """
    keys = np.sort(np.concatenate(_keys(field, graph, pairs)))
    keys = keys[np.append(keys[:-1] != keys[1:], True) & (keys != NO_KEY)]
    return padded(keys, bucket_size(len(keys)), NO_KEY)


def wired(
    field: Field, graph: MessageGraph, keys: Keys, *, pairs: bool
) -> tuple[Field, Bool[np.ndarray, " outputs"]]:
    """The field reading a table of `keys`, and which outputs any of them reaches.

    An input that the table lacks is zero. With `pairs`, the first layer's senders
    become rows of the table too.
    """
    own, *sent = (places_in(keys, part) for part in _keys(field, graph, pairs))
    reached, layers = own < len(keys), list(field.layers)
    for number, edges in enumerate(field.layers):
        if pairs and not number:
            live = sent[0] < len(keys)
            layers[0] = edges._replace(
                senders=np.where(live, sent[0], edges.senders % len(keys)),
                shares=edges.shares * live,
            )
        else:
            live = reached[edges.senders] & (edges.weights > 0)
        reached = reached[: len(edges.outputs)].copy()
        reached[edges.receivers[live]] = True
    return Field(own, tuple(layers)), reached


def places_in(keys: Keys, wanted: Keys) -> Ids:
    """Where each is among the sorted `keys`, or their count if it is not."""
    places = np.searchsorted(keys[:-1], wanted).astype(np.int32)
    places[(keys[places] != wanted) | (wanted == NO_KEY)] = len(keys)
    return places


def _keys(field: Field, graph: MessageGraph, pairs: bool) -> list[Keys]:
    """Each row's own key; with `pairs`, each edge's in the first layer too."""
    entities, first = field.rows.astype(np.uint64), field.layers[0]
    if not pairs:
        return [np.where(field.rows < graph.entity_count, entities, NO_KEY)]
    entities *= np.uint64(graph.type_count)
    types = np.repeat(first.types, len(first.senders) // len(first.types))
    loops = entities[: len(first.outputs)] + np.uint64(graph.type_count - 1)
    sent = entities[first.senders] + types.astype(np.uint64)
    return [
        np.where(first.outputs, loops, NO_KEY),
        np.where(first.weights > 0, sent, NO_KEY),
    ]
