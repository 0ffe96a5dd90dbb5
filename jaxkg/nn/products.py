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

    Accelerators heed it by themselves; XLA's CPU backend ignores it.
    """
    asked = jax.config.jax_default_matmul_precision == "bfloat16"  # type: ignore[attr-defined]
    # With fewer rows, rounding and transposing the kernel costs more than it saves.
    pays = inputs.ndim == 2 and len(inputs) >= 256 and min(kernel.shape) >= 64
    if asked and pays and jax.default_backend() == "cpu":
        return _narrowed(inputs, kernel)
    return jax.lax.dot_general(inputs, kernel, axes, **options)


Linear = functools.partial(nnx.Linear, dot_general=_layer_product)


@jax.custom_vjp
def _narrowed(inputs: Array, kernel: Array) -> Array:
    return _forward(inputs, kernel)[0]


def _forward(inputs: Array, kernel: Array) -> tuple[Array, tuple[Array, Array]]:
    narrow = inputs.astype(jnp.bfloat16), kernel.astype(jnp.bfloat16)
    return product(*narrow), narrow


def _backward(narrow: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    (inputs, kernel), cotangent = narrow, cotangent.astype(jnp.bfloat16)
    if inputs.shape[1] <= cotangent.shape[1]:  # Transposes the smaller of the two.
        return product(cotangent, kernel.T), product(inputs.T, cotangent)
    return product(cotangent, kernel.T), product(cotangent.T, inputs).T


_narrowed.defvjp(_forward, _backward)
