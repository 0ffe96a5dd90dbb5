"""A graph that every model can learn, and settings that train on it in a moment.

Eight groups of six entities sit on a cube's corners. Each relation is an axis, and
links every member of a group to every member of the group across from it.
"""

import itertools

import jax
import numpy as np
from flax import nnx

import jaxkg
from jaxkg.config.settings import Settings
from jaxkg.data.arrays import strings
from jaxkg.data.dataset import Dataset
from jaxkg.data.vocabulary import Vocabulary
from jaxkg.families.embeddings.family import Embeddings
from jaxkg.training.loop import fit

ENTITIES = [f"g{group}m{member}" for group in range(8) for member in range(6)]
RELATIONS = ["right", "up", "back"]

_FACTS = np.random.default_rng(0).permutation(
    [
        (6 * group + head, axis, 6 * (group + 2**axis) + tail)
        for axis, group in itertools.product(range(3), range(8))
        if not group >> axis & 1
        for head, tail in itertools.product(range(6), repeat=2)
    ]
)
VALID, TEST, TRAIN = np.split(_FACTS.astype(np.int32), [20, 40])

# Spelled out, so that no test depends on a preset or on an automatic choice.
PLAIN = {
    "model.scorer": "complex",
    "model.dim": 16,
    "train.epochs": 3,
    "train.batch_size": 32,
    "train.regime": "1vsall",
    "train.loss": "softmax",
    "train.penalty": "none",
    "train.penalty_weight": 0,
    "train.relation_prediction": 0,
    "train.popular_negatives": 0,
    "train.optimizer": "adagrad",
    "train.learning_rate": 0.1,
    "train.schedule": "constant",
    "train.precision": "float32",
    "symcl.weight": 0,
    "eval.every": 1,
}


def plain_settings(changes=()):
    return Settings().updated(PLAIN | dict(changes))


def plain_flags(changes=()):
    values = {"preset": "complex"} | PLAIN | dict(changes)
    return [f"--{name}={value}" for name, value in values.items()]


def as_dataset(train=TRAIN, valid=VALID, test=TEST, entities=ENTITIES):
    splits = (np.array(s, np.int32).reshape(-1, 3) for s in (train, valid, test))
    relations = Vocabulary(strings(RELATIONS), kind="relation")
    return Dataset(Vocabulary(strings(entities)), relations, *splits)


def as_labels(triples):
    return [(ENTITIES[h], RELATIONS[r], ENTITIES[t]) for h, r, t in triples]


def write_triples(path, triples):
    path.write_text("".join("\t".join(row) + "\n" for row in as_labels(triples)))
    return path


def write_folder(folder, train=TRAIN, valid=VALID, test=TEST):
    folder.mkdir()
    for name, triples in {"train": train, "valid": valid, "test": test}.items():
        write_triples(folder / f"{name}.tsv", triples)
    return folder


def train_run(data, out=None, changes=(), **options):
    settings = PLAIN | dict(changes)
    return jaxkg.train(data, out, preset="complex", settings=settings, **options)


def fitted(changes=(), dataset=None):
    """A model and its history, from the trainer alone."""
    family = Embeddings(plain_settings(changes), dataset or as_dataset())
    task = family.task()
    return fit(family.init(), task, family.plan(task))


def weights(model):
    """Every parameter, as one array."""
    leaves = jax.tree.leaves(nnx.state(model, nnx.Param))
    return np.concatenate([np.ravel(leaf) for leaf in leaves])


def run_vectors(run):
    return run.embed(ENTITIES)
