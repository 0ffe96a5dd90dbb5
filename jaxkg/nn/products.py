"""Unit vectors, and matrix products that take bfloat16 operands on a CPU too."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float


def unit(vectors: Float[Array, "*batch dim"]) -> Float[Array, "*batch dim"]:
    return vectors * jax.lax.rsqrt(jnp.sum(vectors**2, -1, keepdims=True) + 1e-12)


def product(left: Array, right: Array) -> Array:
    """`left @ right` with float32 sums, in the operands' own precision."""
    precision = None if left.dtype == jnp.float32 else "default"
    multiply = functools.partial(
        jnp.matmul, precision=precision, preferred_element_type=jnp.float32
    )
    if jax.default_backend() != "cpu":
        return multiply(left, right)
    # XLA's fast CPU kernels take row-major operands only. Left alone, XLA folds
    # transposes into the product, which then runs on a slower kernel or not at all.
    return _row_major(multiply(_row_major(left), _row_major(right)))


def _row_major(matrix: Array) -> Array:
    return jax.lax.optimization_barrier(matrix.ravel()).reshape(matrix.shape)


def _layer_product(inputs: Array, kernel: Array, axes: Any, **options: Any) -> Array:
    """A `dot_general` for `nnx.Linear` that heeds JAX's default matmul precision.

    Accelerators heed it by themselves; XLA's CPU backend ignores it. On a CPU,
    float32 gains too, as the backward products stay on the row-major kernels.
    """
    asked = jax.config.jax_default_matmul_precision == "bfloat16"  # type: ignore[attr-defined]
    # With fewer rows, rounding and transposing the kernel costs more than it saves.
    pays = inputs.ndim == 2 and len(inputs) >= 256 and min(kernel.shape) >= 64
    if pays and jax.default_backend() == "cpu":
        return _layer(inputs, kernel, jnp.bfloat16 if asked else jnp.float32)
    return jax.lax.dot_general(inputs, kernel, axes, **options)


Linear = functools.partial(nnx.Linear, dot_general=_layer_product)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _layer(inputs: Array, kernel: Array, dtype: Any) -> Array:
    return _forward(inputs, kernel, dtype)[0]


def _forward(inputs: Array, kernel: Array, dtype: Any) -> tuple[Array, tuple]:
    operands = inputs.astype(dtype), kernel.astype(dtype)
    return product(*operands), operands


def _backward(dtype: Any, operands: tuple, cotangent: Array) -> tuple[Array, Array]:
    (inputs, kernel), cotangent = operands, cotangent.astype(dtype)
    if inputs.shape[1] <= cotangent.shape[1]:  # Transposes the smaller of the two.
        return product(cotangent, kernel.T), product(inputs.T, cotangent)
    return product(cotangent, kernel.T), product(cotangent.T, inputs).T


_layer.defvjp(_forward, _backward)
