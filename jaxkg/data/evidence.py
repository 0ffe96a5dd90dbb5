"""Edges that are evidence and never facts: the words of names, and coarser ranges.

They lead to nodes of their own, numbered after the dataset's entities, by relations
numbered after its relations. So nothing can hold one out, rank it or suggest it.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Int, Int32

from jaxkg.data.arrays import blocks, indices, numbers, strings
from jaxkg.data.ranges import Scale
from jaxkg.data.vocabulary import Vocabulary

# A coarser range joins this many. Each width is laid twice, shifted by half, so that
# two neighbouring ranges always share one.
_WIDTHS = (2, 4)
_PLENTY = 2000  # Ranges with this many facts each need no help from their neighbours.


class Evidence(NamedTuple):
    triples: Int32[np.ndarray, "edges 3"]
    entities: Vocabulary  # The dataset's, and then the words and coarser ranges.
    relations: Vocabulary  # The dataset's, and then those of the evidence.
    # For each relation, the one whose facts it restates, or -1. An edge (h, s, x) is no
    # evidence for a fact (h, restates[s], t): it was made from that fact.
    restates: Int[np.ndarray, " relations"]


def evidence_for(
    facts: Int32[np.ndarray, "facts 3"],
    entities: Vocabulary,
    relations: Vocabulary,
    scales: Mapping[str, Scale],
) -> Evidence:
    nodes, links = [entities.labels], [relations.labels]
    restates, edges = [-1] * len(relations), [facts[:0]]

    def add(heads: np.ndarray, tails: np.ndarray, labels: pa.Array, name: str) -> None:
        columns = (
            heads,
            np.full(len(heads), len(restates)),
            tails + sum(map(len, nodes)),
        )
        edges.append(np.stack(columns, axis=1, dtype=np.int32))
        nodes.append(labels)
        links.append(strings([name]))

    owners, codes, words = _words(entities, [scale.name for scale in scales.values()])
    if len(words):
        add(owners, codes, words, "has word")
        restates.append(-1)
    for label, scale in scales.items():
        relation = int(relations.ids([label])[0])
        ranges = entities.ids(scale.labels())
        places = np.full(len(entities), -1, np.int32)
        places[ranges[ranges >= 0]] = np.flatnonzero(ranges >= 0)
        heads, _, tails = facts[facts[:, 1] == relation].T
        heads, places = heads[places[tails] >= 0], places[tails][places[tails] >= 0]
        if 0 < len(heads) < _PLENTY * scale.size and (windows := _windows(scale)):
            texts = [f"{scale.name}:{scale.text(*w)}" for w in windows]
            members = [
                np.flatnonzero((a <= places) & (places <= b)) for a, b in windows
            ]
            coarse = np.repeat(np.arange(len(windows)), list(map(len, members)))
            name = f"{relations.shown([relation])[0]} is about"
            add(heads[np.concatenate(members)], coarse, strings(texts), name)
            restates.append(relation)
    return Evidence(
        np.concatenate(edges),
        entities.appended(pa.concat_arrays([strings([]), *nodes[1:]])),
        relations.appended(pa.concat_arrays([strings([]), *links[1:]])),
        np.array(restates),
    )


def _windows(scale: Scale) -> list[tuple[int, int]]:
    """The first and last range of each coarser one."""
    return [
        (start, start + width - 1)
        for width in _WIDTHS
        if width < scale.size
        for start in range(0, scale.size - width // 2, width // 2)
    ]


def _words(
    entities: Vocabulary, ranged_types: list[str]
) -> tuple[np.ndarray, np.ndarray, pa.Array]:
    """Each entity and word once, for words that some entities share and some lack."""
    texts = [c for c in (entities.names, entities.descriptions) if c is not None]
    pieces, rows = [strings([])], [np.zeros(0, np.int32)]
    for column in texts:
        for block in blocks(len(column)):
            lists = pc.split_pattern_regex(
                pc.utf8_lower(column[block]), r"[^\pL\pN\pM]+"
            )
            pieces.append(strings(lists.flatten()))
            rows.append(numbers(pc.list_parent_indices(lists)) + block.start)
    coded = pc.dictionary_encode(pa.concat_arrays(pieces))
    # "kettles" is "kettle", but "glass" stays.
    stems = pc.dictionary_encode(
        pc.replace_substring_regex(coded.dictionary, r"^(\pL{2,}[^\PLs])s$", r"\1")
    )
    words, owners = stems.dictionary, np.concatenate(rows)
    codes = numbers(stems.indices)[numbers(coded.indices)]
    usable = numbers(pc.binary_length(words))[codes] > 1
    if entities.types is not None:
        usable &= numbers(pc.is_in(entities.types, strings(ranged_types)))[owners] == 0
    pairs = np.sort((owners * np.int64(len(words)) + codes)[usable])
    owners, codes = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], max(len(words), 1))
    counts = np.bincount(codes, minlength=len(words))
    described = np.count_nonzero(np.diff(owners, prepend=-1))
    kept = (counts > 1) & (counts <= max(2, 0.9 * described))
    chosen = kept[codes]
    labels = strings(words.take(indices(np.flatnonzero(kept))))
    return owners[chosen], (np.cumsum(kept) - 1)[codes[chosen]], labels
