"""Dropout whose mask costs a few integer operations an element."""

import math

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, UInt32


class Dropout(nnx.Dropout):
    """`nnx.Dropout` with a mask hashed from each element's position and a fresh key.

    The hash fuses with the operations around it, whereas drawing as many bits from
    JAX's generator takes most of a convolutional step on a CPU.
    """

    def __call__(self, inputs: Array) -> Array:  # type: ignore[override]
        if self.deterministic or self.rate == 0:
            return inputs
        if self.rate == 1:
            return jnp.zeros_like(inputs)
        assert isinstance(self.rngs, nnx.RngStream)
        shared = {axis % inputs.ndim for axis in self.broadcast_dims}
        shape = [1 if i in shared else size for i, size in enumerate(inputs.shape)]
        kept = _hashed_bits(self.rngs(), shape) >= jnp.uint32(self.rate * 2**32)
        return jnp.where(kept, inputs * (1 / (1 - self.rate)), 0)


def _hashed_bits(key: Array, shape: list[int]) -> UInt32[Array, "..."]:
    """MurmurHash3's finaliser over a counter, with a key word before each round."""
    first, second = jax.random.bits(key, (2,), jnp.uint32)
    bits = jax.lax.iota(jnp.uint32, math.prod(shape)).reshape(shape) + first
    bits = (bits ^ (bits >> 16)) * jnp.uint32(0x85EBCA6B) + second
    return (bits ^ (bits >> 13)) * jnp.uint32(0xC2B2AE35)
