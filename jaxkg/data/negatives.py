"""False statements: rows marked as false, and a folder's `*_negatives` files."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from jaxkg.data.dataset import SPLITS, Dataset, Triples
from jaxkg.data.encoding import rows_of
from jaxkg.data.files import counted
from jaxkg.data.reading import ids_of
from jaxkg.data.triples import LabelledTriples
from jaxkg.errors import JaxkgError


def false_statements(triples: LabelledTriples) -> LabelledTriples | None:
    if triples.is_false is None or not triples.is_false.any():
        return None
    return triples.keeping(triples.is_false)


def with_negatives(
    dataset: Dataset, statements: Mapping[str, list[LabelledTriples]]
) -> Dataset:
    """Keeps each split's false statements, as far as the graph has their labels.

    What a split both states and denies is no fact. But no split's denial takes a fact
    from another, or the test file would change what is trained on.
    """
    sizes = len(dataset.entities), len(dataset.relations)
    negatives: dict[str, Triples] = {}
    notes = []
    for split in (split for split in SPLITS if statements.get(split)):
        ids = np.concatenate([ids_of(dataset, part) for part in statements[split]])
        false = ids[(ids >= 0).all(axis=1)]
        skipped = {"with an unknown label": len(ids) - len(false)}
        facts = getattr(dataset, split)
        denied = rows_of(facts, false, *sizes) >= 0
        if split == "train" and denied.all():
            raise JaxkgError(f"{statements[split][0].where(0)}: every fact is denied.")
        dataset = replace(dataset, **{split: facts[~denied]})
        stated = rows_of(false, dataset.known, *sizes) >= 0
        skipped["that another split states as true"] = int(stated.sum())
        if not stated.all():
            negatives[split] = false[~stated]
        note = f"Kept {counted(int((~stated).sum()), 'false triple')}"
        note += f" of the {split} split" * (len(statements) > 1 or split != "train")
        note += "".join(f"; skipped {n:,} {why}" for why, n in skipped.items() if n)
        if denied.any():
            note += f"; left out {counted(int(denied.sum()), 'fact')} also marked false"
        notes.append(f"{note}.")
    return replace(dataset, negatives=negatives, notes=(*dataset.notes, *notes))
