"""The evidence for one triple as data, for a program that draws or checks it."""

from typing import Any

import numpy as np

from jaxkg.answers.answerer import Answerer
from jaxkg.answers.labels import entity_ids, labelled
from jaxkg.data.columns import ROLES
from jaxkg.data.dataset import Dataset
from jaxkg.graph.signed import as_facts
from jaxkg.results.rows import table_of


def grounded_reasons(
    answerer: Answerer, head: str, relation: str, tail: str
) -> list[dict[str, Any]]:
    """The model's own reasons, or if it keeps none, paths among the training facts."""
    link = answerer.dataset.relations.id_of(relation)
    answerer, (first, last) = entity_ids(answerer, [head, tail])
    dataset = answerer.dataset
    if answerer.has_reasons:
        ranker: Any = answerer.ranker
        return [
            reason._asdict() | {"facts": [_named(dataset, f) for f in reason.facts]}
            for reason in ranker.reasons(np.array([[first, link, last]], np.int32))[0]
        ]
    return [
        {"kind": "path", "text": text, "facts": _facts_along(dataset, walk)}
        for text, walk in answerer.evidence.walks(first, link, last)
    ]


def _facts_along(dataset: Dataset, walk: tuple) -> list[dict[str, str]]:
    edges = np.column_stack([walk[:-1:2], walk[1::2], walk[2::2]])
    facts = as_facts(edges, len(dataset.relations))
    return table_of(labelled(dataset, facts)).to_pylist()


def _named(dataset: Dataset, labels: tuple[str, str, str]) -> dict[str, str]:
    """Evidence can pass through a word or a range, which has a label and no name."""
    fact = dict(zip(ROLES, labels, strict=True))
    vocabularies = dataset.entities, dataset.relations, dataset.entities
    for role, vocabulary in zip(ROLES, vocabularies, strict=True):
        if vocabulary.names is not None and (ids := vocabulary.ids([fact[role]])) >= 0:
            (fact[f"{role}_name"],) = vocabulary.shown(ids)
    return fact
