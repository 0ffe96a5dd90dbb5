"""SymCL as a term that any objective can add."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxkg.config.training import SymclSettings
from jaxkg.nn.losses.alignment import mean_cosine
from jaxkg.training.step import Knobs, Measurements


class Alpha(NamedTuple):
    """The `symcl` knob: α at the run's first step and at its last."""

    first: float
    last: float
    relative: bool

    @classmethod
    def of(cls, settings: SymclSettings) -> "Alpha":
        weight, schedule = float(settings.weight), settings.schedule
        first, last = (weight * (schedule != off) for off in ("rising", "falling"))
        return cls(first, last, settings.relative)


def with_alignment(
    task_loss: Array, vectors: Array, batch: Any, knobs: Knobs
) -> tuple[Array, Measurements]:
    """Adds the term on an encoder's output, if the batch has symmetric pairs."""
    measured = {"task_loss": task_loss}
    if batch.anchors is None:
        return task_loss, measured
    first, last, relative = knobs["symcl"]
    weight = first + (last - first) * knobs["progress"]
    weight *= jnp.where(relative, jax.lax.stop_gradient(task_loss), 1)
    cosine = mean_cosine(vectors, batch.anchors, batch.positives)
    return task_loss + weight * (2 - 2 * cosine), measured | {"symcl_cosine": cosine}
