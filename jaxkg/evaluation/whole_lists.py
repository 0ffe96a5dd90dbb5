"""How well a relation's unknown pairs are ordered as one list, across its queries."""

from dataclasses import replace
from typing import Any

import numpy as np
from jaxtyping import Bool

from jaxkg.data.dataset import Dataset, Triples
from jaxkg.evaluation.calibration import Calibration
from jaxkg.graph.index import Graph
from jaxkg.ranking.platt import Values
from jaxkg.ranking.ranker import Ranker

_MOST_PAIRS = 2**19  # Past this, a sample of the heads stands for them all.
_TOPS = (10, 100)


def whole_lists(
    ranker: Ranker, calibration: Calibration, dataset: Dataset, triples: Triples
) -> dict[str, Any]:
    """For each relation of the held-out `triples`, by its label."""
    none = triples[:0]
    trained = replace(dataset, valid=none, test=none, withheld=none)
    calibration = calibration.moved_to(ranker, trained)
    clues = calibration.clues_for(ranker, trained)
    count, rng = len(dataset.entities), np.random.default_rng(0)
    held, lists = Graph(triples, count, len(dataset.relations)), {}
    for relation in np.unique(triples[:, 1]):
        pairs = _pairs(dataset, triples[triples[:, 1] == relation], rng)
        truths = held.contains(*pairs.T)
        kept = truths | ~dataset.known_graph.contains(*pairs.T)
        kept &= truths | ~clues.lacks_loops[relation] | (pairs[:, 0] != pairs[:, 2])
        # In a random order, so that ties favour no pair.
        order = rng.permutation(np.flatnonzero(kept))
        pairs, truths = pairs[order], truths[order]
        if truths.all():
            continue
        own = dataset.train[dataset.train[:, 1] == relation]
        heads, tails = (np.bincount(own[:, n], minlength=count) + 1 for n in (0, 2))
        odds = calibration.log_odds(clues, pairs)
        lists[dataset.relations.take([relation])[0]] = _measures(odds, truths) | {
            "pairs": len(pairs),
            "true": int(truths.sum()),
            "baseline": _measures(heads[pairs[:, 0]] * tails[pairs[:, 2]], truths),
        }
    return lists


def averaged(folds: list[dict[str, Any]]) -> dict[str, Any]:
    """The mean of each figure over the folds that have it."""

    def mean(values: list[Any]) -> Any:
        if isinstance(values[0], dict):
            return averaged(values)
        return (
            round(np.mean(values))
            if isinstance(values[0], int)
            else float(np.mean(values))
        )

    names = dict.fromkeys(name for fold in folds for name in fold)
    return {
        name: mean([fold[name] for fold in folds if name in fold]) for name in names
    }


def _pairs(dataset: Dataset, held: Triples, rng: np.random.Generator) -> Triples:
    """Every head of the relation with every tail of it."""
    relation, known = held[0, 1], dataset.known
    heads, _, tails = map(np.unique, known[known[:, 1] == relation].T)
    if not dataset.graph.spans(held[:, 0], held[:, 1])[1].any():
        # The held-out heads are new to the relation, which must not give them away.
        heads = np.unique(held[:, 0])
    if len(heads) * len(tails) > _MOST_PAIRS:
        sample = rng.permutation(heads)[: _MOST_PAIRS // len(tails)]
        heads = np.union1d(sample, held[:1, 0])
    grid = np.meshgrid(heads, [relation], tails, indexing="ij")
    return np.stack(grid, axis=-1, dtype=np.int32).reshape(-1, 3)


def _measures(scores: Values, truths: Bool[np.ndarray, " pairs"]) -> dict[str, Any]:
    from sklearn import metrics  # Slow to import.

    ordered = truths[np.argsort(-scores, kind="stable")]
    return {f"precision@{top}": float(ordered[:top].mean()) for top in _TOPS} | {
        "average_precision": float(metrics.average_precision_score(truths, scores)),
        "auroc": float(metrics.roc_auc_score(truths, scores)),
    }
