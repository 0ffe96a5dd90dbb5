"""KGE-SymCL's alignment loss (Liang et al., https://arxiv.org/abs/2211.10738)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxkg.nn.products import unit

MOST_GATHERED = 2**23  # Numbers held at once, however many pairs there are.


def symcl_loss(
    vectors: Float[Array, "rows dim"],
    anchors: Int[Array, " anchors"],
    positives: Int[Array, "anchors count"],
) -> Float[Array, ""]:
    """SymCL's alignment: 2 − 2 × the mean cosine of anchors to their positives.

    `anchors` and `positives` are rows of `vectors`. A positive of -1 is absent, and an
    anchor without any is left out. With no pair at all the loss is 0.
    """

    def cosine(pair: tuple[Array, Array]) -> Array:
        anchor, own = pair
        units = unit(vectors[jnp.append(own, anchor)])
        present = own >= 0
        total = jnp.sum(units[:-1] * units[-1], axis=-1) * present
        return jnp.sum(total) / jnp.maximum(jnp.sum(present), 1)

    chunk = max(1, MOST_GATHERED // (positives.shape[1] * vectors.shape[1]))
    if chunk >= len(anchors):
        cosines = jax.vmap(cosine)((anchors, positives))
    else:
        cosines = jax.lax.map(
            jax.checkpoint(cosine), (anchors, positives), batch_size=chunk
        )
    counted = jnp.sum(jnp.any(positives >= 0, axis=1))
    return 2 * (counted - jnp.sum(cosines)) / jnp.maximum(counted, 1)
