"""Between a user's labels and a run's ids."""

from typing import Any

import numpy as np
from jaxtyping import Int

from jaxkg.config.data import DataSettings
from jaxkg.data.dataset import Dataset
from jaxkg.data.triples import read_triples
from jaxkg.errors import JaxkgError


def numbered(
    dataset: Dataset, source: Any, settings: DataSettings
) -> Int[np.ndarray, "triples 3"]:
    """The ids of a file, table or list of triples, whose labels must all be known."""
    triples = read_triples(source, DataSettings())
    columns = (triples.heads, triples.relations, triples.tails)
    vocabularies = (dataset.entities, dataset.relations, dataset.entities)
    ids = np.stack([v.ids(c) for v, c in zip(vocabularies, columns, strict=True)], 1)
    for row, column in np.argwhere(ids < 0):
        try:
            ids[row, column] = vocabularies[column].id_of(columns[column][row].as_py())
        except JaxkgError as error:
            raise JaxkgError(f"{triples.where(row)}: {error}") from None
    return ids


def labelled(dataset: Dataset, triples: Int[np.ndarray, "triples 3"]) -> dict[str, Any]:
    heads, relations, tails = np.ascontiguousarray(triples.T)
    return {
        "head": dataset.entities.labels.take(heads),
        "relation": dataset.relations.labels.take(relations),
        "tail": dataset.entities.labels.take(tails),
    }
