"""`inspect`: whether a graph is sound, and what it is like. It needs no JAX."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxkg.classify.reading import choose_class_preset
from jaxkg.config.files import read_preset
from jaxkg.config.settings import Settings, checked
from jaxkg.data.dataset import SPLITS, Dataset
from jaxkg.data.degrees import degree_bands, degrees
from jaxkg.data.labelled_graph import LabelledGraph
from jaxkg.data.labelled_loading import labelled_files, load_labelled_graph
from jaxkg.data.loading import prepared, read_as_given
from jaxkg.data.statistics import statistics
from jaxkg.data.suitability import suited_preset
from jaxkg.errors import JaxkgError
from jaxkg.graph.structures import Structures, Walk
from jaxkg.reports.inspection_tables import Inspection
from jaxkg.store.inputs import tracks_inputs

_EXAMPLES = 3


@tracks_inputs
def inspect(data: Any, *, settings: Mapping[str, Any] | None = None) -> Inspection:
    """Counts and checks a graph, read and split as `train` would.

    Args:
        data: Anything that `train` takes.
        settings: `seed`, `eval.relations` and `data.*` settings, such as
            `{"data.columns": "2,1,3"}`.
    """
    given = checked(settings or {})
    asked = Settings().updated(given)
    graph: Dataset | LabelledGraph
    if asked.data.labels or labelled_files(data):
        name, reason = choose_class_preset({})
        chosen = Settings().updated(read_preset(name) | given)
        graph = load_labelled_graph(data, chosen.data, seed=chosen.seed)
    else:
        graph = read_as_given(data, asked.data)
        name, reason = suited_preset(graph)
        graph = _split(graph, Settings().updated(read_preset(name) | given))
    found = Inspection(describe(graph), preset={"name": name, "reason": reason})
    if isinstance(data, str | os.PathLike):
        found.name = os.fspath(data)
    return found


def describe(graph: Dataset | LabelledGraph) -> Inspection:
    dataset = graph.graph if isinstance(graph, LabelledGraph) else graph
    found = Inspection(statistics(dataset), notes=list(dataset.notes))
    found["triple_degrees"] = _triple_degrees(dataset)
    found["symmetric_structures"] = _structures(dataset)
    if isinstance(graph, LabelledGraph):
        train, test = (
            np.bincount(examples[:, 1], minlength=len(graph.classes)).tolist()
            for examples in (graph.train, graph.test)
        )
        found["classes"] = [
            {"class": name, "train": train[number], "test": test[number]}
            for number, name in enumerate(graph.classes.labels.to_pylist())
        ]
    return found


def _split(given: Dataset, settings: Settings) -> Dataset:
    """A graph that is too sparse to split is still described."""
    relations = settings.eval.relations
    for name in relations or ():
        given.relations.id_of(name)  # A mistyped one is an error, not a remark.
    try:
        return prepared(
            given, settings.data, seed=settings.seed, held_out_relations=relations
        )
    except JaxkgError as refusal:
        whole = dataclasses.replace(settings.data, holdout=0)
        dataset = prepared(given, whole, seed=settings.seed)
        notes = (*dataset.notes, f"Training would stop here: {refusal}")
        return dataclasses.replace(dataset, notes=notes)


def _triple_degrees(dataset: Dataset) -> dict[str, dict[str, int]]:
    """Each split's triples, by the mean training degree of their ends, rounded down."""
    of_entities = degrees(dataset.train, len(dataset.entities))
    return {
        split: {
            band: int(inside.sum())
            for band, inside in degree_bands(
                (of_entities[triples[:, 0]] + of_entities[triples[:, 2]]) // 2
            ).items()
        }
        for split in SPLITS
        if len(triples := getattr(dataset, split))
    }


def _structures(dataset: Dataset) -> list[dict[str, Any]]:
    """Of the training triples, which are all that SymCL sees."""
    found = Structures(dataset.graph)
    return [
        {
            "hops": hops,
            "count": round(symmetric.value),
            "walks": round(walks.value),
            "share": float(symmetric.value / walks.value) if walks.value else 0.0,
            "exact": not (symmetric.variance or walks.variance),
            "standard_error": float(np.sqrt(symmetric.variance)),
            "examples": [
                _labelled(dataset, w) for w in found.examples(hops, _EXAMPLES)
            ],
        }
        for hops, (symmetric, walks) in enumerate(found.counts(), 1)
    ]


def _labelled(dataset: Dataset, walk: Walk) -> dict[str, Any]:
    """The walk's facts by label, and a line that draws it with names."""
    count, labels = len(dataset.relations), dataset.entities.take(walk.entities)
    back = (np.flip(walk.relations) + count) % (2 * count)
    signed = np.append(walk.relations, back)
    facts = []
    for step, label in enumerate(dataset.relations.take(signed % count)):
        fact = [labels[step], label, labels[step + 1]]
        facts.append(fact if signed[step] < count else fact[::-1])
    arrows = map(dataset.arrow, signed, walk.entities[1:])
    text = " ".join([*dataset.entities.shown(walk.entities[:1]), *arrows])
    return {"text": text, "facts": facts}
