"""How well a classifier does, beside always answering the commonest class."""

from typing import Any

import numpy as np
from jaxtyping import Float, Int

from jaxkg.data.labelled_graph import LabelledGraph


def best_classes(
    probabilities: Float[np.ndarray, "entities classes"],
) -> Int[np.ndarray, " entities"]:
    """Each entity's likeliest class, or -1 if it is unknown."""
    return np.where(np.isnan(probabilities[:, 0]), -1, probabilities.argmax(axis=1))


def class_metrics(
    data: LabelledGraph, predicted: Int[np.ndarray, " tested"]
) -> dict[str, Any]:
    """Of predictions for `data.test`. An unknown entity counts as wrong.

    `confusion` has a row for each true class; its last column is for unknown.
    """
    count, names = len(data.classes), data.classes.labels.to_pylist()

    def confusion_of(answers: Any) -> Int[np.ndarray, "classes classes+1"]:
        table = np.zeros((count, count + 1), int)
        np.add.at(table, (data.test[:, 1], answers), 1)
        return table

    confusion = confusion_of(predicted)
    commonest = np.bincount(data.with_edges(data.train)[:, 1]).argmax()
    return _scores(confusion) | {
        "unknown": int(confusion[:, -1].sum()),
        "baseline": _scores(confusion_of(commonest)) | {"class": names[commonest]},
        "classes": names,
        "confusion": confusion.tolist(),
    }


def _scores(confusion: Int[np.ndarray, "classes classes+1"]) -> dict[str, Any]:
    """Macro-F1 is over the classes that are true or predicted at least once."""
    right = confusion.diagonal()
    mentions = confusion.sum(axis=1) + confusion.sum(axis=0)[:-1]
    return {
        "accuracy": float(right.sum() / confusion.sum()),
        "macro_f1": float(np.mean(2 * right[mentions > 0] / mentions[mentions > 0])),
        "count": int(confusion.sum()),
    }
