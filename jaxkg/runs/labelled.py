"""Between a user's labels and a run's ids."""

from typing import Any

import numpy as np
import pyarrow as pa
from jaxtyping import Int

from jaxkg.config.data import DataSettings
from jaxkg.data.dataset import Dataset
from jaxkg.data.triples import read_triples
from jaxkg.errors import JaxkgError
from jaxkg.runs.trained import Trained


def numbered(
    trained: Trained, source: Any, settings: DataSettings
) -> tuple[Trained, Int[np.ndarray, "triples 3"]]:
    """The ids of a file, table or list of triples, and a model that knows them all."""
    triples = read_triples(source, settings)
    if trained.labels_are_text:
        trained = trained.with_phrases(pa.concat_arrays([triples.heads, triples.tails]))
    dataset = trained.dataset
    columns = (triples.heads, triples.relations, triples.tails)
    vocabularies = (dataset.entities, dataset.relations, dataset.entities)
    ids = np.stack([v.ids(c) for v, c in zip(vocabularies, columns, strict=True)], 1)
    for row, column in np.argwhere(ids < 0):
        try:
            ids[row, column] = vocabularies[column].id_of(columns[column][row].as_py())
        except JaxkgError as error:
            raise JaxkgError(f"{triples.where(row)}: {error}") from None
    return trained, ids


def labelled(dataset: Dataset, triples: Int[np.ndarray, "triples 3"]) -> dict[str, Any]:
    heads, relations, tails = np.ascontiguousarray(triples.T)
    return {
        "head": dataset.entities.labels.take(heads),
        "relation": dataset.relations.labels.take(relations),
        "tail": dataset.entities.labels.take(tails),
    }
