"""Losses of a true answer against negatives.

`valid` marks the negatives that count. Each loss gives one value a query.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

Positives = Float[Array, " batch"]
Negatives = Float[Array, "batch negatives"]
Valid = Bool[Array, "batch negatives"]

# Stands for minus infinity, but keeps a row with no valid negative finite.
ABSENT = -1e30


def softmax_loss(positives: Positives, negatives: Negatives, valid: Valid) -> Positives:
    """Cross-entropy of the answer among itself and the negatives."""
    rivals = jax.nn.logsumexp(jnp.where(valid, negatives, ABSENT), axis=-1)
    return jax.nn.softplus(rivals - positives)


def adversarial_loss(
    positives: Positives, negatives: Negatives, valid: Valid, *, sharpness: float
) -> Positives:
    """Logistic loss that favours hard negatives (Sun et al., 2019)."""
    # The weights stand in for a sampler, so no gradient flows through them.
    hardness = jnp.where(valid, sharpness * jax.lax.stop_gradient(negatives), ABSENT)
    push = jnp.sum(jax.nn.softmax(hardness) * valid * jax.nn.softplus(negatives), -1)
    return (jax.nn.softplus(-positives) + push) / 2


def margin_loss(
    positives: Positives, negatives: Negatives, valid: Valid, *, margin: float
) -> Positives:
    """The mean shortfall of the gap between the answer and a negative."""
    shortfalls = jax.nn.relu(margin - positives[:, None] + negatives)
    return jnp.sum(shortfalls * valid, -1) / jnp.maximum(jnp.sum(valid, -1), 1)


def binary_loss(
    positives: Positives, negatives: Negatives, valid: Valid, *, smoothing: float
) -> Positives:
    """Mean binary cross-entropy; without smoothing, the mean of softplus(−y·s)."""
    count = 1 + jnp.sum(valid, -1)
    floor = jnp.minimum(1 / count, smoothing)
    terms = jax.nn.softplus(negatives) - floor[:, None] * negatives
    own = jax.nn.softplus(positives) - (1 - smoothing + floor) * positives
    return (own + jnp.sum(terms * valid, -1)) / count


def kvsall_binary_loss(
    logits: Negatives, answer_sums: Positives, *, smoothing: float
) -> Positives:
    """Mean binary cross-entropy, with targets `(1 − smoothing)·y + 1/N` if smoothed.

    Among few candidates `smoothing` replaces 1/N, so that no target exceeds one. The
    loss is linear in the targets, so the sum of each query's true logits stands in
    for a dense label matrix.
    """
    count = logits.shape[-1]
    floor = min(1 / count, smoothing)
    everything = jnp.sum(jax.nn.softplus(logits) - floor * logits, axis=-1)
    return (everything - (1 - smoothing) * answer_sums) / count
