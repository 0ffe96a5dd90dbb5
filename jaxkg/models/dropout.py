"""Dropout that draws a byte, not a word, for each element."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array


class Dropout(nnx.Dropout):
    """`nnx.Dropout` with a quarter of the random bits; the rate is rounded to n/256."""

    def __call__(self, inputs: Array) -> Array:  # type: ignore[override]
        dropped = round(self.rate * 256)
        if self.deterministic or not dropped:
            return inputs
        assert isinstance(self.rngs, nnx.RngStream)
        shape = [
            1 if axis in self.broadcast_dims else size
            for axis, size in enumerate(inputs.shape)
        ]
        words = jax.random.bits(self.rngs(), (*shape[:-1], -(-shape[-1] // 4)))
        draws = jax.lax.bitcast_convert_type(words, jnp.uint8)
        draws = draws.reshape(*shape[:-1], -1)[..., : shape[-1]]
        return jnp.where(draws >= dropped, inputs * (256 / (256 - dropped)), 0)
