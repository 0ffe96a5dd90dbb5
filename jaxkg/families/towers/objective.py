"""SimKGC's objective: InfoNCE both ways, with SymCL on the entity tower."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxkg.families.towers.model import Towers, read
from jaxkg.nn.losses.links import softmax_loss
from jaxkg.training.step import Hyperparameters, Measurements
from jaxkg.training.symcl import with_alignment

EARLIER_WEIGHT = 0.5  # Of a cosine with a vector from an earlier batch, which is stale.


@dataclass(frozen=True)
class TowerObjective:
    pooling: str
    margin: float
    chunks: int

    def __call__(
        self, model: Towers, batch: Any, shared: None, hyper: Hyperparameters
    ) -> tuple[Float[Array, ""], Measurements]:
        size = len(batch.tails)
        named = size + (0 if batch.positives is None else batch.positives.size)
        queries = read(
            model.query_tower, batch.queries, size, self.pooling, self.chunks
        )
        vectors = read(
            model.entity_tower, batch.candidates, named, self.pooling, self.chunks
        )
        tails = columns = vectors[batch.tails]
        if model.earlier is not None:
            earlier = model.earlier[...]
            columns = jnp.vstack([tails, EARLIER_WEIGHT * earlier])
            latest = jnp.vstack([jax.lax.stop_gradient(tails), earlier])
            model.earlier[...] = latest[: len(earlier)]

        scale = jnp.exp(model.log_scale[...])
        logits = scale * (queries @ columns.T)
        positives = jnp.diagonal(logits) - scale * self.margin
        # Each query against the other tails, then each tail against the other queries.
        each = softmax_loss(positives, logits, batch.wrong)
        each += softmax_loss(positives, logits[:, :size].T, batch.wrong[:, :size].T)
        return with_alignment(jnp.sum(each * batch.weights), vectors, batch, hyper)
