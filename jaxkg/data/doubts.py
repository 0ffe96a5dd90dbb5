"""Checks for swapped columns, lookalike labels and misleading held-out triples."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxkg.data.arrays import blocks, indices, numbers, strings
from jaxkg.data.dataset import Dataset, Triples
from jaxkg.data.encoding import rows_of
from jaxkg.data.files import counted
from jaxkg.data.headers import is_number
from jaxkg.data.layouts import TRIPLES, plain
from jaxkg.data.triples import LabelledTriples
from jaxkg.data.vocabulary import Vocabulary
from jaxkg.errors import JaxkgError


def check_relation_column(triples: LabelledTriples) -> None:
    """Refuses a relation column that looks like entities."""
    if triples.layout is None or len(triples.layout.columns) < 3:
        return
    rows = indices(np.arange(0, len(triples), len(triples) // 50_000 + 1))
    heads, relations, tails = (
        cells.take(rows) for cells in (triples.heads, triples.relations, triples.tails)
    )
    h, r, t = (place + 1 for place in triples.layout.columns)

    def overlap(column: pa.Array, entities: pa.Array) -> float:
        return pc.is_in(entities, column).true_count / len(entities)

    def refusal(mend: str) -> JaxkgError:
        return JaxkgError(
            f"{triples.where(0)}: column {r}, with labels such as "
            f"{relations[0].as_py()[:60]!r}, looks like entities and not relations. "
            f"{mend}; if it is right, pass --data.columns={h},{r},{t}."
        )

    is_named = plain("".join(triples.layout.names[1:2])) in TRIPLES["relation"]
    count = 0 if is_named else len(pc.unique(relations))
    swaps = ((tails, heads, f"{h},{t},{r}"), (heads, tails, f"{r},{h},{t}"))
    # Entities and relations that are numbered apart share numbers by chance.
    is_numbered = all(
        pc.ascii_is_decimal(cells).false_count == 0
        for cells in (heads, relations, tails)
    )
    is_few = 2 * count <= min(len(pc.unique(heads)), len(pc.unique(tails)))
    for suspect, entities, order in () if is_numbered and is_few else swaps:
        ours, theirs = overlap(relations, entities), overlap(suspect, entities)
        shares_labels = len(rows) >= 5 and ours > max(0.2, 4 * theirs)
        is_more_varied = count >= max(10, 2 * len(pc.unique(suspect)))
        if shares_labels or (is_more_varied and (is_numbered or ours >= theirs)):
            example = suspect[0].as_py()[:60]
            weights = f"; if those are weights, pass --data.columns={h},{r}"
            raise refusal(
                f"If the relations are those like {example!r}, pass --data.columns="
                + order
                + weights * (suspect is tails and is_number(example))
            )
    if count > max(200, len(rows) / 2):
        raise refusal(f"If it holds the tails, pass --data.columns={h},{r}")


def as_printed(labels: pa.Array) -> pa.Array:
    """One spelling for all the labels that print alike."""
    seen = pc.replace_substring_regex(labels, r"\p{Zs}", " ")
    seen = pc.replace_substring_regex(seen, r"[\x{ad}\x{200b}\x{feff}]", "")
    return strings(pc.utf8_normalize(seen, "NFD"))


def lookalikes(vocabulary: Vocabulary) -> list[str]:
    """Labels that print alike: a no-break space, or an accent in two code points."""
    labels = vocabulary.labels
    unusual = labels.filter(pc.invert(pc.string_is_ascii(labels)))
    seen = as_printed(unusual)
    codes = numbers(pc.dictionary_encode(seen).indices)
    twins = np.bincount(codes)[codes] > 1
    twins |= numbers(pc.string_is_ascii(seen)).astype(bool) & (
        vocabulary.ids(seen) >= 0
    )
    if not twins.any():
        return []
    return [
        f"Kept {counted(int(twins.sum()), vocabulary.kind + ' label')} apart from "
        f"others that print alike, such as {unusual[twins.argmax()].as_py()[:60]!a}."
    ]


class Fault(NamedTuple):
    words: str
    has_it: Callable[[Triples], np.ndarray]


def held_out_faults(dataset: Dataset) -> dict[str, Fault]:
    """What makes a held-out triple mislead the evaluation."""
    sizes = len(dataset.entities), len(dataset.relations)
    entity_seen, relation_seen = (np.zeros(size, bool) for size in sizes)
    for rows in blocks(len(dataset.train)):
        heads, labels, tails = dataset.train[rows].T.astype(np.intp)
        entity_seen[heads] = entity_seen[tails] = relation_seen[labels] = True

    def in_training(triples: Triples) -> np.ndarray:
        return rows_of(triples, dataset.train, *sizes) >= 0

    return {
        "with_unseen_entity": Fault(
            "an entity absent from training",
            lambda rows: ~entity_seen[rows[:, ::2]].all(1),
        ),
        "with_unseen_relation": Fault(
            "a relation absent from training", lambda rows: ~relation_seen[rows[:, 1]]
        ),
        "in_training": Fault("a copy in training", in_training),
    }


def unseen_and_leaked(dataset: Dataset) -> list[str]:
    """Counts the held-out triples that would make the evaluation mislead."""
    remarks, held_out = [], np.concatenate([dataset.valid, dataset.test])
    for fault, has_it in held_out_faults(dataset).values():
        parts = np.split(has_it(held_out), [len(dataset.valid)])
        counts = [
            f"{faulty.sum():,} of {len(faulty):,} {name}"
            for name, faulty in zip(("validation", "test"), parts, strict=True)
            if faulty.any()
        ]
        if counts:
            remarks.append(f"{' and '.join(counts)} triples have {fault}.")
    return remarks
