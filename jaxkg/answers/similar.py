"""The entities whose vectors lie nearest to one entity's, or to a phrase's."""

import numpy as np

from jaxkg.answers.answerer import Answerer
from jaxkg.answers.labels import entity_ids, labelled_column
from jaxkg.ranking.neighbours import nearest
from jaxkg.results.rows import Rows, table_of


def similar(answerer: Answerer, label: str, top: int, new_text: bool) -> Rows:
    own = len(answerer.dataset.entities)
    answerer, asked = entity_ids(answerer, [label], new_text)
    vectors = answerer.ranker.vectors[0]
    k = min(top + 1, len(vectors))
    cosines, ids = nearest(np.asarray(vectors[asked]), vectors, k)
    others = np.flatnonzero(ids[0] != asked[0])[:top]
    columns = labelled_column("entity", answerer.dataset.entities, ids[0, others])
    columns["similarity"] = cosines[0, others]
    if asked[0] >= own:
        columns["new_query"] = np.ones(len(others), bool)
    return Rows(table_of(columns))
