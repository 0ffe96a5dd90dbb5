"""Tuning a text model on the entities' texts by masked language modelling."""

from collections.abc import Sequence

import jax.numpy as jnp
import optax
from flax import nnx
from jaxtyping import Array, Float

from jaxkg.config.text import TextSettings
from jaxkg.store.checkpoints import Checkpoints
from jaxkg.store.history import History
from jaxkg.text import weights
from jaxkg.text.features import TextFeatures
from jaxkg.text.masked_lm import MaskedBatch, MaskedBatches, MaskedLM
from jaxkg.training.loop import Feed, Plan, Task, fit
from jaxkg.training.optimizers import Optimizer
from jaxkg.training.step import Hyperparameters, Measurements


def objective(
    model: MaskedLM, batch: MaskedBatch, shared: None, hyper: Hyperparameters
) -> tuple[Float[Array, ""], Measurements]:
    """The mean cross-entropy of the chosen tokens."""
    losses = optax.softmax_cross_entropy_with_integer_labels(
        model(batch), batch.targets
    )
    return jnp.sum(losses * batch.weights), {}


def tune(
    features: TextFeatures,
    texts: Sequence[str],
    settings: TextSettings,
    seed: int,
    *,
    checkpoints: Checkpoints | None = None,
) -> History:
    """Replaces the model in `features` with one tuned for `settings.tune_epochs`."""
    if not settings.tune_epochs:
        return History()
    pretrained = features.pretrained
    batches = MaskedBatches(
        features.tokens(texts), pretrained, settings.tune_batch_size, seed
    )
    steps = settings.tune_epochs * batches.steps_per_epoch
    optimizer = Optimizer("adam", "linear", warmup_steps=steps // 16, clip_norm=1.0)
    model, history = fit(
        MaskedLM(pretrained, rngs=nnx.Rngs(seed)),
        Task(objective, batches.steps_per_epoch, lambda _: Feed(batches.batch)),
        Plan(optimizer, settings.tune_learning_rate, steps),
        title="Tuning the text model",
        checkpoints=checkpoints,
    )
    pretrained.transformer = model.transformer
    pretrained.head = weights.collect(model.head, pretrained.architecture)
    return history
