"""What a graph's triples and labels say about it, as plain values."""

from typing import Any

import numpy as np
import pyarrow.compute as pc

from jaxkg.data import doubts
from jaxkg.data.arrays import numbers, strings
from jaxkg.data.dataset import SPLITS, Dataset, Triples
from jaxkg.data.degrees import degree_bands, degrees
from jaxkg.data.encoding import distinct
from jaxkg.data.leaks import Reversals, reversed_by
from jaxkg.data.vocabulary import Vocabulary

_MANY = 1.5  # Answers to a query, on average, from which a side counts as N.
_HUBS, _LOOKALIKES = 5, 100


def statistics(dataset: Dataset) -> dict[str, Any]:
    """Over the distinct triples of all splits, but for what is under `splits`."""
    entities, relations = len(dataset.entities), len(dataset.relations)
    facts = distinct(dataset.known, entities, relations)
    rows = dataset.duplicates + sum(len(getattr(dataset, split)) for split in SPLITS)
    is_loop = facts[:, 0] == facts[:, 2]
    mirrors = Reversals(facts, entities, relations)
    return {
        "entities": entities,
        "relations": relations,
        "triples": len(facts),
        "duplicates": rows - len(facts),
        "self_loops": int(is_loop.sum()),
        "splits": _splits(dataset, mirrors),
        "degrees": _degrees(facts, dataset.entities),
        "lookalikes": {
            "entities": _lookalikes(dataset.entities),
            "relations": _lookalikes(dataset.relations),
        },
        "by_relation": _by_relation(facts, dataset, mirrors),
    }


def _splits(dataset: Dataset, mirrors: Reversals) -> dict[str, dict[str, int]]:
    faults = doubts.held_out_faults(dataset)
    in_training = faults["in_training"].has_it
    seen = degrees(dataset.train, len(dataset.entities)) > 0
    result = {"train": {"triples": len(dataset.train), "entities": int(seen.sum())}}
    for split in ("valid", "test"):
        if not len(triples := getattr(dataset, split)):
            continue
        rows, backwards = reversed_by(triples, mirrors.implied_by())
        found, is_same = in_training(backwards), backwards[:, 1] == triples[rows, 1]
        by_symmetry, by_inverse = (
            np.isin(np.arange(len(triples)), rows[found & kind])
            for kind in (is_same, ~is_same)
        )
        mentioned = np.unique(triples[:, ::2])
        result[split] = {
            "triples": len(triples),
            "entities": len(mentioned),
            "unseen_entities": int(np.sum(~seen[mentioned])),
            **{name: int(f.has_it(triples).sum()) for name, f in faults.items()},
            "by_symmetry": int(by_symmetry.sum()),
            "by_inverse": int(by_inverse.sum()),
            "given_away": int(np.sum(in_training(triples) | by_symmetry | by_inverse)),
        }
    return result


def _degrees(facts: Triples, entities: Vocabulary) -> dict[str, Any]:
    values = degrees(facts, len(entities))
    hubs = np.argsort(-values, kind="stable")[:_HUBS]
    named = zip(hubs, entities.take(hubs), entities.shown(hubs), strict=True)
    return {
        "min": int(values.min()),
        "median": float(np.median(values)),
        "mean": float(values.mean()),
        "max": int(values.max()),
        "bands": {band: int(mask.sum()) for band, mask in degree_bands(values).items()},
        "hubs": [
            {"entity": label, "name": name, "degree": int(values[hub])}
            for hub, label, name in named
        ],
    }


def _lookalikes(vocabulary: Vocabulary) -> dict[str, Any]:
    """How many groups of labels differ only in case or spacing, and the first ones."""
    folded = pc.utf8_lower(doubts.as_printed(vocabulary.labels))
    folded = strings(pc.replace_substring_regex(folded, r"\s", ""))
    codes = numbers(pc.dictionary_encode(folded).indices)
    shared = np.flatnonzero(np.bincount(codes) > 1)
    ids = np.flatnonzero(np.isin(codes, shared[:_LOOKALIKES]))
    groups: dict[int, list[str]] = {}
    for code, label in zip(codes[ids].tolist(), vocabulary.take(ids), strict=True):
        groups.setdefault(code, []).append(label)
    return {"count": len(shared), "groups": list(groups.values())}


def _by_relation(
    facts: Triples, dataset: Dataset, mirrors: Reversals
) -> list[dict[str, Any]]:
    """The commonest first."""
    count = len(dataset.relations)

    def different(column: int) -> np.ndarray:
        keys = np.sort(facts[:, column] * np.int64(count) + facts[:, 1])
        return np.bincount(keys[np.diff(keys, prepend=-1) > 0] % count, minlength=count)

    sizes = np.bincount(facts[:, 1], minlength=count)
    heads, tails = different(0), different(2)
    labels = dataset.relations.labels.to_pylist()
    names = dataset.relations.shown(np.arange(count))
    symmetry, others = mirrors.shares.diagonal(), mirrors.shares.tocoo()
    order = np.argsort(others.data, kind="stable")
    inverses = {  # The largest share comes last, and stays.
        int(r): (labels[s], float(share))
        for r, s, share in zip(
            others.row[order], others.col[order], others.data[order], strict=True
        )
        if r != s and share >= 0.5
    }
    rows = []
    for r in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)].tolist():
        per_tail, per_head = float(sizes[r] / tails[r]), float(sizes[r] / heads[r])
        inverse, share = inverses.get(r, (None, None))
        sides = ("N" if mean >= _MANY else "1" for mean in (per_tail, per_head))
        rows.append(
            {
                "relation": labels[r],
                "name": names[r],
                "triples": int(sizes[r]),
                "cardinality": "-".join(sides),
                "heads_per_tail": per_tail,
                "tails_per_head": per_head,
                "symmetry": float(symmetry[r]),
                "inverse": inverse,
                "inverse_share": share,
            }
        )
    return rows
