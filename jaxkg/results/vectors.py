"""Labelled vectors, for other tools."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Float

from jaxkg.data.arrays import numbers
from jaxkg.data.dataset import Dataset
from jaxkg.data.vocabulary import Vocabulary
from jaxkg.errors import JaxkgError
from jaxkg.results.files import write_tables
from jaxkg.results.rows import column, table_of
from jaxkg.store.outputs import delivering

Vectors = Float[np.ndarray, "labels dim"]
_NUMBERS_AT_ONCE = 2**21
_MOST_PADDED_CHARACTERS = 2**29


def export_vectors(
    path: str | os.PathLike[str],
    dataset: Dataset,
    entities: Vectors,
    relations: Vectors,
    *,
    of_relations: bool = False,
) -> None:
    """A table has a row for each entity, or each relation; an .npz holds both."""
    suffix = Path(path).suffix.lower()
    if suffix == ".npz":
        with delivering(path) as draft, draft.open("wb") as file:
            np.savez(
                file,
                entities=_padded_labels(dataset.entities),
                entity_vectors=entities,
                relations=_padded_labels(dataset.relations),
                relation_vectors=relations,
            )
    elif suffix in (".parquet", ".tsv"):
        vocabulary = dataset.relations if of_relations else dataset.entities
        vectors = relations if of_relations else entities
        write_tables(_tables(vocabulary, vectors, suffix == ".parquet"), path)
    else:
        raise JaxkgError(f"Cannot export to {path}: end it in .parquet, .tsv or .npz.")


def _tables(
    vocabulary: Vocabulary, vectors: Vectors, nested: bool
) -> Iterator[pa.Table]:
    dim = vectors.shape[1]
    size = -(-_NUMBERS_AT_ONCE // dim)
    for start in range(0, len(vectors), size):
        part = vectors[start : start + size]
        if nested:
            flat = column(part.ravel())
            values = {"vector": pa.FixedSizeListArray.from_arrays(flat, dim)}
        else:
            values = {f"v{place}": part[:, place] for place in range(dim)}
        labels = vocabulary.labels[start : start + size]
        yield table_of({vocabulary.kind: labels, **values})


def _padded_labels(vocabulary: Vocabulary) -> np.ndarray:
    """Without pickle, NumPy stores every label at the length of the longest."""
    longest = int(numbers(pc.utf8_length(vocabulary.labels)).max())
    if longest * len(vocabulary) > _MOST_PADDED_CHARACTERS:
        raise JaxkgError(
            f"An .npz would pad {len(vocabulary):,} labels to {longest:,} characters "
            "each. Export to .parquet."
        )
    return np.array(vocabulary.labels.to_pylist())
