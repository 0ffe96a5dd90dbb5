import jax
import numpy as np
import pytest
from flax import nnx

from jaxkg.nn.products import Linear


@pytest.mark.parametrize("widths", [(64, 80), (80, 64)])
def test_bfloat16_rounds_a_layer_and_its_gradients_only_when_asked(widths):
    rng = np.random.default_rng(0)
    layer = Linear(*widths, rngs=nnx.Rngs(0))
    inputs, weights = (rng.standard_normal((256, n), np.float32) for n in widths)
    kernel = np.asarray(layer.kernel[...])
    expected = inputs @ kernel, inputs.T @ weights, weights @ kernel.T

    def error(precision):
        with jax.default_matmul_precision(precision):
            outputs, backward = jax.vjp(lambda layer, x: layer(x), layer, inputs)
            of_layer, of_inputs = backward(weights)
        found = outputs, of_layer.kernel[...], of_inputs
        return [np.abs(a - b).max() for a, b in zip(found, expected, strict=True)]

    assert max(error("float32")) < 1e-4
    assert all(1e-3 < e < 0.5 for e in error("bfloat16"))
