"""Keeps the validation and test triples that have an entity absent from training.

    python data_prep/inductive_subset.py --source=cn-82k --out=data/cn-82k-ind

This is InductivE's definition of CN-82K-Ind and ATOMIC-Ind.
"""

from dataclasses import replace

import numpy as np
from absl import flags

from jaxkg.config.data import DataSettings
from jaxkg.data.dataset import Dataset
from jaxkg.data.loading import load_dataset
from jaxkg.data.preparing import run_script
from jaxkg.errors import JaxkgError

SOURCE = flags.DEFINE_string("source", None, "A dataset folder or name.", required=True)


def convert() -> Dataset:
    dataset = load_dataset(SOURCE.value, DataSettings(), seed=0)
    seen = np.zeros(len(dataset.entities), bool)
    seen[dataset.train[:, ::2]] = True
    valid, test = (
        rows[~seen[rows[:, ::2]].all(axis=1)] for rows in (dataset.valid, dataset.test)
    )
    if not len(test):
        raise JaxkgError(
            f"Every test entity of {SOURCE.value} occurs in training. "
            "Cut a uniform split with resplit.py first."
        )
    return replace(dataset, valid=valid, test=test)


if __name__ == "__main__":
    run_script(convert)
