"""Turns a ConceptNet release (CN-100K, CN-82K) into a dataset folder.

    python data_prep/conceptnet.py --source=dataset_only/CN-82K --out=data/cn-82k

Rows are relation, head, tail. The source holds InductivE's train.txt, valid.txt and
test.txt, or Li et al.'s train100k.txt, dev1.txt, dev2.txt and test.txt. Theirs have a
fourth column, a score, which is 0 for a false triple; those are dropped and counted.
"""

from pathlib import Path

import numpy as np
from absl import flags

from jaxkg.data.dataset import Dataset
from jaxkg.data.preparing import join_tables, read_release, run_script
from jaxkg.data.tables import TextTable
from jaxkg.errors import JaxkgError

SOURCE = flags.DEFINE_string("source", None, "The release's folder.", required=True)

STEMS = {
    "train": ("train", "train100k"),
    "valid": ("valid", "dev1", "dev2"),
    "test": ("test",),
}


def true_rows(table: TextTable) -> TextTable:
    if len(table.columns) == 3:
        return table
    is_true = np.ones(len(table), bool)
    for row, score in enumerate(table.labels(3, "score").to_pylist()):
        try:
            is_true[row] = float(score) != 0
        except ValueError:
            raise JaxkgError(f"{table.where(row)}: {score!r} is no score.") from None
    return table.keeping(is_true).noting(f"false triples dropped: {sum(~is_true):,}.")


def convert() -> Dataset:
    tables = read_release(Path(SOURCE.value), STEMS)
    cleaned = [(split, true_rows(table).trimmed(range(3))) for split, table in tables]
    return join_tables(cleaned, columns=(1, 0, 2))


if __name__ == "__main__":
    run_script(convert)
