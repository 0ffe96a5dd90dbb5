"""The objectives of entity classification: cross-entropy and skip-gram, with SymCL."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from jaxkg.classify.models import GraphClassifier, SkipGram
from jaxkg.classify.receptive import Field
from jaxkg.classify.walks import WalkBatch
from jaxkg.training.step import Hyperparameters, Measurements
from jaxkg.training.symcl import with_alignment

WINDOW = 5  # Tokens on either side that are a token's context.
NEGATIVES_A_PAIR = 5


class Pairs(NamedTuple):
    """All that changes between full-batch steps: SymCL's pairs, as output rows."""

    anchors: Int[np.ndarray, " anchors"] | None = None
    positives: Int[np.ndarray, "anchors count"] | None = None


def class_objective(
    model: GraphClassifier,
    pairs: Pairs,
    shared: tuple[Field, Int[Array, " labelled"]],
    hyper: Hyperparameters,
) -> tuple[Float[Array, ""], Measurements]:
    """Cross-entropy on the field's first outputs, and an L2 penalty on the table.

    A class of -1 is held out.
    """
    field, classes = shared
    vectors = model(field)
    logits = model.head(vectors[: len(classes)])
    task_loss = jnp.mean(
        optax.softmax_cross_entropy_with_integer_labels(logits, classes),
        where=classes >= 0,
    )
    penalty = hyper["penalty"] * jnp.sum(model.table[...] ** 2)
    loss, measured = with_alignment(task_loss, vectors, pairs, hyper)
    return loss + penalty, measured


def skip_gram_objective(
    model: SkipGram, batch: WalkBatch, shared: None, hyper: Hyperparameters
) -> tuple[Float[Array, ""], Measurements]:
    """word2vec's negative sampling, with negatives that the batch shares."""
    vectors, contexts = model.centres(), model.contexts()
    centres, present = vectors[batch.walks], batch.walks >= 0
    positions = np.arange(batch.walks.shape[1])
    gaps = abs(positions[:, None] - positions)
    near = (gaps > 0) & (gaps <= WINDOW) & present[:, :, None] & present[:, None]
    true = jnp.einsum("wid,wjd->wij", centres, contexts[batch.walks])
    false = jax.nn.softplus(centres @ contexts[batch.negatives].T).mean(axis=-1)
    each = jax.nn.softplus(-true) + NEGATIVES_A_PAIR * false[..., None]
    return with_alignment(jnp.mean(each, where=near), vectors, batch, hyper)
