"""SymCL as a term that any objective can add: a step's pairs, and their loss."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from jaxkg.config.training import SymclSettings
from jaxkg.graph import ExactSampler, Graph, WalkSampler
from jaxkg.nn.losses.symcl import symcl_loss
from jaxkg.training.step import Hyperparameters, Measurements


class SymmetricPairs:
    def __init__(self, graph: Graph, settings: SymclSettings) -> None:
        sampler = ExactSampler if settings.sampler == "exact" else WalkSampler
        self._sampler = sampler(graph, hops=settings.hops, hub=settings.hub)
        self._settings = settings

    def draw(
        self, entities: Int[np.ndarray, " entities"], rng: np.random.Generator
    ) -> tuple[Int[np.ndarray, " anchors"], Int[np.ndarray, "anchors positives"]]:
        """Anchors among `entities` and their positives, -1 where there is none.

        A uniform subset of the anchors leaves the mean loss unbiased.
        """
        pairs, positives = self._settings.pairs, self._settings.positives
        anchors = rng.permutation(entities)[: -(-pairs // positives) or None]
        return anchors, self._sampler.sample(anchors, positives, rng)


class Alpha(NamedTuple):
    """The `symcl` hyperparameter: α at the run's first step and at its last."""

    first: float
    last: float
    relative: bool

    @classmethod
    def of(cls, settings: SymclSettings) -> "Alpha":
        weight, schedule = float(settings.weight), settings.schedule
        first, last = (weight * (schedule != off) for off in ("rising", "falling"))
        return cls(first, last, settings.relative)


def with_alignment(
    task_loss: Array, vectors: Array, batch: Any, hyper: Hyperparameters
) -> tuple[Array, Measurements]:
    """Adds the term on an encoder's output, if the batch has symmetric pairs."""
    measured = {"task_loss": task_loss}
    if batch.anchors is None:
        return task_loss, measured
    first, last, relative = hyper["symcl"]
    weight = first + (last - first) * hyper["progress"]
    weight *= jnp.where(relative, jax.lax.stop_gradient(task_loss), 1)
    loss = symcl_loss(vectors, batch.anchors, batch.positives)
    return task_loss + weight * loss, measured | {"symcl_cosine": 1 - loss / 2}
