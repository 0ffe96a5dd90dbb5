"""The known facts that are likeliest to be wrong."""

import numpy as np
import pyarrow as pa

from jaxkg.answers.answerer import Answerer
from jaxkg.answers.labels import labelled
from jaxkg.answers.search import Search
from jaxkg.ranking.platt import sigmoid
from jaxkg.results.rows import Rows, table_of


def audit(answerer: Answerer, relation: str | None, top: int) -> Rows:
    dataset, search = answerer.dataset, Search(answerer)
    facts = dataset.known
    if relation is not None:
        facts = facts[facts[:, 1] == dataset.relations.id_of(relation)]
    found = search.scored(facts)
    found = found.take(np.argsort(found.odds, kind="stable")[:top])
    suggestions: list[str | None] = [None] * len(found.odds)
    for best in search.entities(found.triples[:, 0], found.triples[:, 1], 1):
        for row, tail in zip(best.queries, best.triples[:, 2], strict=True):
            (suggestions[row],) = dataset.entities.take([tail])
    columns = labelled(dataset, found.triples) | {"probability": sigmoid(found.odds)}
    return Rows(table_of(columns | {"suggestion": pa.array(suggestions, pa.string())}))
