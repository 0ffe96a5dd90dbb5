"""A run's entities as points in a plane, near those with similar vectors."""

import collections
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from jaxkg.data.dataset import Dataset
from jaxkg.data.degrees import degrees
from jaxkg.data.vocabulary import Vocabulary
from jaxkg.errors import JaxkgError
from jaxkg.reports.plots import COLOURS
from jaxkg.reports.tables import printable
from jaxkg.runs.class_run import ClassRun

MOST_POINTS, _LEAST_POINTS, _MOST_LABELS = 800, 4, 40
_SIZE, _MARGIN = np.array([960, 560]), np.array([20, 20])
_GREY = "#b8b8b8"


class Point(NamedTuple):
    x: float
    y: float
    colour: str
    name: str
    group: str
    label: str  # Written beside it, where there is room.


class EmbeddingMap(NamedTuple):
    points: list[Point]
    legend: list[tuple[str, str]]  # Each group, and its colour.
    note: str


def embedding_map(run: Any) -> EmbeddingMap | None:
    """None if the model has no vectors, or there are too few entities to place."""
    from sklearn.manifold import TSNE
    from sklearn.metrics.pairwise import cosine_distances
    from threadpoolctl import threadpool_limits

    choose = _labelled if isinstance(run, ClassRun) else _best_connected
    try:
        ids, vectors, groups, note = choose(run)
    except JaxkgError:
        return None
    if len(ids) < _LEAST_POINTS:
        return None
    perplexity = min(30, (len(ids) - 1) / 3)
    tsne = TSNE(
        perplexity=perplexity,
        metric="precomputed",
        init="random",
        max_iter=500,
        random_state=0,
    )
    # On so few points, threads spend longer waiting for each other than working.
    with threadpool_limits(1):
        places = tsne.fit_transform(cosine_distances(vectors))
    places = (places - places.min(axis=0)) / np.maximum(np.ptp(places, axis=0), 1e-9)
    places = (_MARGIN + places * (_SIZE - 2 * _MARGIN)).round(1)

    commonest = (group for group, _ in collections.Counter(groups).most_common())
    legend = dict(zip(commonest, COLOURS, strict=False))
    names = run.dataset.entities.shown(ids)
    points = [
        Point(x, y, legend.get(group, _GREY), printable(name), printable(group), label)
        for (x, y), name, group, label in zip(
            places.tolist(), names, groups, _labels(places, names), strict=True
        )
    ]
    key = [(printable(group, 60), colour) for group, colour in legend.items()]
    key += [("all others", _GREY)] * (len(legend) < len(set(groups)))
    return EmbeddingMap(points, key, f"t-SNE of {len(ids):,} {note}.")


def _best_connected(run: Any) -> tuple[np.ndarray, Any, list[str], str]:
    dataset = run.dataset
    entities = dataset.entities
    ids = np.argsort(-degrees(dataset.train, len(entities)), kind="stable")
    ids = ids[:MOST_POINTS]
    if entities.types is not None:
        by = "type"
        groups = [kind or "no type" for kind in Vocabulary(entities.types).take(ids)]
    else:
        by, groups = "the role that each has most often", _roles(dataset, ids)
    which = "entities" if len(ids) == len(entities) else "best-connected entities"
    return ids, run.embed(entities.take(ids)), groups, f"{which}, coloured by {by}"


def _roles(dataset: Dataset, ids: Int[np.ndarray, " points"]) -> list[str]:
    count = len(dataset.relations)
    places = np.full(len(dataset.entities), -1)
    places[ids] = np.arange(len(ids))
    uses = np.zeros((len(ids) + 1, 2, count), np.int32)  # The last row takes the rest.
    for side, ends in enumerate(dataset.train.T[::2]):
        np.add.at(uses[:, side], (places[ends], dataset.train[:, 1]), 1)
    sides, relations = np.divmod(uses[:-1].reshape(len(ids), -1).argmax(axis=1), count)
    names = dataset.relations.shown(relations)
    return [f"{('head', 'tail')[s]} of {n}" for s, n in zip(sides, names, strict=True)]


def _labelled(run: ClassRun) -> tuple[np.ndarray, Any, list[str], str]:
    examples = run.data.with_edges(np.concatenate([run.data.train, run.data.test]))
    examples = np.random.default_rng(0).permutation(examples)[:MOST_POINTS]
    ids, classes = examples[np.argsort(examples[:, 0])].T
    vectors, known = run.method.features(run.model, ids)
    groups = run.data.classes.take(classes[known])
    note = "labelled entities as the classifier sees them, coloured by their true class"
    return ids[known], vectors[np.flatnonzero(known)], groups, note


def _labels(places: np.ndarray, names: list[str]) -> list[str]:
    """Short names for the earliest points whose text would cover no other text."""
    labels, boxes = [""] * len(names), np.zeros((0, 3))
    for point, (x, y) in enumerate(places):
        text = printable(names[point], 24)
        end = x + 12 + 7 * sum(1 + (ord(c) > 0x2E80) for c in text)  # CJK is wide.
        starts, ends, heights = boxes.T
        covers = (x < ends) & (starts < end) & (np.abs(heights - y) < 22)
        if end < _SIZE[0] and not covers.any() and len(boxes) < _MOST_LABELS:
            labels[point], boxes = text, np.vstack([boxes, [x, end, y]])
    return labels
