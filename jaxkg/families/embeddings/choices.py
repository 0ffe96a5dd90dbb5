"""The settings that a preset leaves open, chosen from the graph and the device."""

import math

import jax
import numpy as np

from jaxkg.config.settings import Settings
from jaxkg.data.dataset import Dataset
from jaxkg.families.embeddings.build import scorer_class
from jaxkg.training.hardware import fastest_precision


def choose_link_settings(settings: Settings, dataset: Dataset) -> Settings:
    """Fills every open setting but the penalty's weight, which trials decide."""
    facts, entities = len(dataset.train), len(dataset.entities)
    on_cpu = jax.default_backend() == "cpu"
    step = scorer_class(settings.model.scorer).dim_multiple
    few = entities <= (settings.train.negatives or (1024 if on_cpu else 20_000))
    # Encoding many negatives from text is worth sharing among more queries.
    frozen_text = settings.text.model and settings.model.text != "towers"
    largest_batch = 2048 if frozen_text else 1024
    settings = settings.defaulted(
        {
            "model.dim": _dim(entities, on_cpu) // step * step,
            "train.batch_size": _power_of_two(np.clip(facts / 16, 32, largest_batch)),
            "train.regime": "1vsall" if few else "shared",
            "train.precision": fastest_precision(),
        }
    )
    train = settings.train
    assert train.batch_size
    steps_per_epoch = 2 * facts / train.batch_size
    steps = 7_500 if on_cpu else 10_000
    epochs = train.epochs or int(np.clip(steps / steps_per_epoch, 7, 50))
    chosen: dict = {"train.epochs": epochs, "eval.every": max(1, epochs // 10)}
    if train.regime in ("shared", "sampled"):
        shared = 1024 if on_cpu else 8192
        chosen["train.negatives"] = shared if train.regime == "shared" else 64
    if settings.graph.encoder != "none":
        sampled = train.regime in ("shared", "sampled") and facts > 20_000
        chosen["graph.sampling"] = "neighbours" if sampled else "whole"
    if train.penalty == "none":
        chosen["train.penalty_weight"] = 0
    return settings.defaulted(chosen)


def _dim(entities: int, on_cpu: bool) -> int:
    widest = 512 if on_cpu else 2048
    # A table of at most 1 GiB leaves room for its optimiser state and a best copy.
    return _power_of_two(np.clip(2**28 / entities, 64, widest))


def _power_of_two(value: float) -> int:
    return 2 ** int(math.log2(value))
