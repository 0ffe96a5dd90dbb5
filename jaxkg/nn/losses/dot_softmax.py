"""Cross-entropy over dot products: the fast path of the commonest training step."""

import functools

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float

from jaxkg.nn.products import product

# Shifting by the answer's logit, not the row's largest, saves a pass over the logits.
# A negative that leads by more than this counts as leading by this much.
_LARGEST_LEAD = 60.0


@functools.partial(jax.custom_vjp, nondiff_argnums=(5,))
def dot_softmax_loss(
    queries: Float[Array, "batch dim"],
    candidates: Float[Array, "candidates dim"],
    positives: Float[Array, " batch"],
    offsets: Float[Array, " candidates"],
    valid: Bool[Array, "batch candidates"],
    dtype: DTypeLike,
) -> Float[Array, " batch"]:
    """`softmax_loss` with the negatives `queries @ candidates.T + offsets`.

    The three large products take `dtype` operands, and the only batch × candidates
    array that the gradient needs is stored once, in `dtype`.
    """
    return _forward(queries, candidates, positives, offsets, valid, dtype)[0]


def _forward(
    queries: Array,
    candidates: Array,
    positives: Array,
    offsets: Array,
    valid: Array,
    dtype: DTypeLike,
) -> tuple[Array, tuple[Array, ...]]:
    narrow = candidates.astype(dtype)
    # Masking first keeps XLA from fusing the rest into the product, and slowing it.
    logits = jnp.where(valid, product(queries.astype(dtype), narrow.T), -jnp.inf)
    leads = logits + offsets - positives[:, None]
    odds = jnp.exp(jnp.minimum(leads, _LARGEST_LEAD)).astype(dtype)
    total = jnp.sum(odds, axis=1, dtype=jnp.float32)
    return jnp.log1p(total), (queries, narrow, odds, total)


def _backward(
    dtype: DTypeLike, saved: tuple[Array, ...], cotangent: Array
) -> tuple[Array | None, ...]:
    queries, candidates, odds, total = saved
    scale = cotangent / (1 + total)
    scaled_queries = (queries * scale[:, None]).astype(dtype)
    return (
        product(odds, candidates) * scale[:, None],
        product(scaled_queries.T, odds).T,
        -scale * total,
        jnp.sum(odds * scale[:, None], axis=0),
        None,
    )


dot_softmax_loss.defvjp(_forward, _backward)
