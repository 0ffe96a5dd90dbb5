"""Optimisers and learning-rate schedules."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PyTree

from jaxkg.config.training import TrainSettings
from jaxkg.nn.tables import has_entity_rows
from jaxkg.training.sparse_rows import scale_by_row_adam

# Each maps the share of the run that is done to a share of the peak rate.
_SCHEDULES = {
    "linear": optax.linear_schedule(1.0, 0.0, transition_steps=1),
    "cosine": optax.cosine_decay_schedule(1.0, decay_steps=1),
    "step": lambda done: jnp.where(done < 0.5, 1.0, 0.1),
}


@dataclass(frozen=True)
class Optimizer:
    """What is compiled into the step. The peak rate is not: it arrives as a value."""

    name: str = "adam"
    schedule: str = "constant"
    warmup_steps: int = 0
    weight_decay: float = 0.0
    clip_norm: float | None = None
    network_rate: float = 1.0
    row_sparse: bool = False  # Whether a step sees only some rows of the tables.

    @classmethod
    def of(cls, train: TrainSettings) -> "Optimizer":
        return cls(
            train.optimizer,
            train.schedule,
            train.warmup_steps,
            train.weight_decay,
            train.clip_norm,
            train.network_rate,
        )

    def direction(self) -> optax.GradientTransformation:
        """Turns gradients into the update for a rate of -1."""
        scale = {
            # Optax's default accumulator of 0.1 would swamp small first gradients.
            "adagrad": optax.scale_by_rss(initial_accumulator_value=0, eps=1e-20),
            "adam": optax.scale_by_adam(),
            "sgd": optax.identity(),
        }[self.name]
        if self.name == "adam" and self.row_sparse:
            scale = optax.partition(
                {True: scale_by_row_adam(), False: scale}, _is_table
            )
        clip = [optax.clip_by_global_norm(self.clip_norm)] if self.clip_norm else []
        decay = [optax.add_decayed_weights(self.weight_decay)] * bool(self.weight_decay)
        slower = [optax.masked(optax.scale(self.network_rate), _is_network)]
        return optax.chain(*clip, scale, *decay, *slower * (self.network_rate != 1))

    def rate_share(self, step: Array, total_steps: Array) -> Float[Array, ""]:
        warmth = jnp.minimum(1.0, (step + 1) / (self.warmup_steps + 1))
        decay = _SCHEDULES.get(self.schedule)
        return warmth * decay(step / total_steps) if decay else warmth


def _is_table(params: PyTree) -> PyTree:
    """The parameters, with a flag in place of each array."""

    def flags(node: Any) -> Any:
        return jax.tree.map(lambda _: has_entity_rows(node), node)

    return jax.tree.map(flags, params, is_leaf=has_entity_rows)


def _is_network(params: PyTree) -> PyTree:
    return jax.tree.map_with_path(
        lambda path, is_table: not is_table and path[0].key != "relations",
        _is_table(params),
    )
