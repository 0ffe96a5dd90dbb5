"""Labelled vectors, for other tools."""

import os
from pathlib import Path

import numpy as np
import pyarrow as pa
from jaxtyping import Float

from jaxkg.data.dataset import Dataset
from jaxkg.errors import JaxkgError
from jaxkg.runs.rows import write_tables
from jaxkg.runs.writing import replacing


def export_vectors(
    path: str | os.PathLike[str],
    dataset: Dataset,
    entities: Float[np.ndarray, "entities dim"],
    relations: Float[np.ndarray, "relations relation_dim"],
) -> None:
    """A table has a row for each entity; an .npz holds the relations too."""
    labels, suffix = dataset.entities.labels, Path(path).suffix.lower()
    if suffix == ".npz":
        with replacing(path) as draft, draft.open("wb") as file:
            np.savez(
                file,
                entities=np.array(labels.to_pylist()),
                entity_vectors=entities,
                relations=np.array(dataset.relations.labels.to_pylist()),
                relation_vectors=relations,
            )
    elif suffix == ".parquet":
        vectors = pa.FixedSizeListArray.from_arrays(entities.ravel(), entities.shape[1])
        write_tables([pa.table({"entity": labels, "vector": vectors})], path)
    elif suffix == ".tsv":
        columns = {f"v{i}": column for i, column in enumerate(entities.T)}
        write_tables([pa.table({"entity": labels, **columns})], path)
    else:
        raise JaxkgError(f"Cannot export to {path}: end it in .parquet, .tsv or .npz.")
