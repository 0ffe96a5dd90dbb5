"""The edges that are counted over: facts, a table's evidence, and similar texts."""

from typing import Any

import numpy as np
from jaxtyping import Float, Int

from jaxkg.data.arrays import strings
from jaxkg.data.dataset import Dataset
from jaxkg.families.reasoner.columns import Columns
from jaxkg.families.reasoner.evidence import Evidence
from jaxkg.families.reasoner.reasons import Wording
from jaxkg.graph.index import Graph
from jaxkg.ranking.neighbours import nearest

ALIKE = 12  # Similar texts that each entity is linked to.
# A link's relation tells how near the two are, so that rules can weigh that.
_GRADES = {"reads a little like": -1, "reads like": 0.65, "reads much like": 0.8}
# For each entity: its nearest texts' entities, or -1, and then their grades.
Alike = Int[np.ndarray, "entities 2 alike"]


def alike_texts(vectors: Float[Any, "entities width"], first: int = 0) -> Alike:
    """Of the entities from `first` on, among those before it, or else among all."""
    vectors = np.asarray(vectors)
    cosines, ids = nearest(vectors[first:], vectors[: first or None], ALIKE + 1)
    ids[ids == np.arange(first, len(vectors))[:, None]] = -1
    order = np.argsort(ids < 0, axis=1, kind="stable")[:, :ALIKE]
    grades = np.searchsorted(list(_GRADES.values())[1:], cosines)
    both = [np.take_along_axis(x, order, axis=1) for x in (ids, grades)]
    return np.stack(both, axis=1, dtype=np.int32)


def evidence_of(dataset: Dataset, alike: Alike | None) -> tuple[Evidence, Wording]:
    """From the training triples alone."""
    edges, entities, relations = dataset.train[:0], dataset.entities, dataset.relations
    restates = np.full(len(relations), -1)
    if dataset.schema.tables or dataset.schema.reads_literals:
        edges, entities, relations, restates = dataset.evidence
    if alike is not None:
        sources, columns = np.nonzero(alike[:, 0] >= 0)
        targets, grades = alike[sources, :, columns].T
        links = np.stack([sources, len(relations) + grades, targets], 1, dtype=np.int32)
        edges, relations = (
            np.vstack([edges, links]),
            relations.appended(strings(_GRADES)),
        )
        restates = np.append(restates, [-1] * len(_GRADES))
    graph = dataset.graph
    if len(relations) > graph.relation_count:
        graph = Graph(np.vstack([dataset.train, edges]), len(entities), len(relations))
    signed = np.append(restates, np.full(len(restates), -1))
    cells = Columns(dataset) if dataset.schema.tables else None
    return Evidence(dataset.graph, graph, signed, cells), Wording(entities, relations)
