"""Optimisers and learning-rate schedules."""

from dataclasses import dataclass

import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from jaxkg.config.training import TrainSettings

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

    @classmethod
    def of(cls, train: TrainSettings) -> "Optimizer":
        return cls(
            train.optimizer,
            train.schedule,
            train.warmup_steps,
            train.weight_decay,
            train.clip_norm,
        )

    def direction(self) -> optax.GradientTransformation:
        """Turns gradients into the update for a rate of -1."""
        scale = {
            # Optax's default accumulator of 0.1 would swamp small first gradients.
            "adagrad": optax.scale_by_rss(initial_accumulator_value=0, eps=1e-20),
            "adam": optax.scale_by_adam(),
            "sgd": optax.identity(),
        }[self.name]
        clip = [optax.clip_by_global_norm(self.clip_norm)] if self.clip_norm else []
        decay = [optax.add_decayed_weights(self.weight_decay)] * bool(self.weight_decay)
        return optax.chain(*clip, scale, *decay)

    def rate_share(self, step: Array, total_steps: Array) -> Float[Array, ""]:
        warmth = jnp.minimum(1.0, (step + 1) / (self.warmup_steps + 1))
        decay = _SCHEDULES.get(self.schedule)
        return warmth * decay(step / total_steps) if decay else warmth
