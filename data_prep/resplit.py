"""Pools a dataset's splits and cuts them again at random, as CN-82K is from CN-100K.

    python data_prep/resplit.py --source=cn-100k --out=data/cn-uniform

Repeated triples are merged first, and a triple stays with its mirror and inverses.
"""

from dataclasses import replace

from absl import flags

from jaxkg.config.data import DataSettings
from jaxkg.data.dataset import Dataset
from jaxkg.data.doubts import unseen_and_leaked
from jaxkg.data.loading import load_dataset
from jaxkg.data.preparing import run_script
from jaxkg.data.splits import split

SOURCE = flags.DEFINE_string("source", None, "A file, folder or name.", required=True)
HOLDOUT = flags.DEFINE_float(
    "holdout",
    0.2,
    "Share held out, half to validate and half to test.",
    lower_bound=0,
    upper_bound=1,
)
SEED = flags.DEFINE_integer("seed", 0, "Chooses the split.", lower_bound=0)


def convert() -> Dataset:
    pooled = load_dataset(SOURCE.value, DataSettings(holdout=0), seed=0)
    settings = DataSettings(holdout=HOLDOUT.value, split="uniform")
    train, valid, test, how = split(
        pooled.train, settings, seed=SEED.value, capped=False
    )
    dataset = replace(pooled, train=train, valid=valid, test=test)
    return replace(dataset, notes=(*pooled.notes, how, *unseen_and_leaked(dataset)))


if __name__ == "__main__":
    run_script(convert)
