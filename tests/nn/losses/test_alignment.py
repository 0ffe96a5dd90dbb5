import jax
import numpy as np
import pytest

from jaxkg.nn.losses import symcl

RNG = np.random.default_rng(0)
VECTORS = RNG.standard_normal((12, 5), np.float32)
ANCHORS = np.array([0, 3, 3, 7, 9, 10, 4])
POSITIVES = RNG.integers(0, 11, (7, 4))  # Row 11 is in no pair, but is where -1 points.
POSITIVES[1, 2:] = POSITIVES[4] = -1


def loss(vectors, positives):
    return symcl.symcl_loss(vectors, ANCHORS, positives)


def equation(vectors):
    """The paper's loss: the mean squared distance between unit vectors."""
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.mean(
        [
            np.mean([np.sum((units[anchor] - units[p]) ** 2) for p in own if p >= 0])
            for anchor, own in zip(ANCHORS, POSITIVES, strict=True)
            if own.max() >= 0
        ]
    )


@pytest.mark.parametrize("most_gathered", [2**23, 60], ids=["at once", "in chunks"])
def test_value_and_gradient_equal_the_equation(most_gathered, monkeypatch):
    monkeypatch.setattr(symcl, "MOST_GATHERED", most_gathered)
    value, grad = jax.jit(jax.value_and_grad(loss))(VECTORS, POSITIVES)
    assert value == pytest.approx(equation(VECTORS), rel=1e-5)
    nudges = 1e-6 * np.eye(VECTORS.size).reshape(-1, *VECTORS.shape)
    slopes = [(equation(VECTORS + n) - equation(VECTORS - n)) / 2e-6 for n in nudges]
    np.testing.assert_allclose(np.ravel(grad), slopes, atol=1e-5)


def test_no_pairs_and_zero_vectors_are_harmless():
    differentiated = jax.jit(jax.value_and_grad(loss))
    value, grad = differentiated(VECTORS, np.full_like(POSITIVES, -1))
    assert value == 0 and not np.any(grad)
    value, grad = differentiated(0 * VECTORS, POSITIVES)
    assert value == 2 and np.isfinite(grad).all()
