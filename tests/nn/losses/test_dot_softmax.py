import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxkg.nn.losses.dot_softmax import dot_softmax_loss
from jaxkg.nn.losses.links import softmax_loss


def inputs(batch, candidates, dim):
    rng = np.random.default_rng([batch, candidates, dim])
    shapes = [(batch, dim), (candidates, dim), (batch,), (candidates,)]
    arrays = [rng.standard_normal(shape, np.float32) for shape in shapes]
    arrays[0] /= dim**0.5
    valid = rng.random((batch, candidates)) < 0.8
    valid[:, 0] = np.arange(batch) != 1
    return arrays, valid, rng.random(batch, np.float32)


def plain(queries, candidates, positives, offsets, valid, dtype):
    return softmax_loss(positives, queries @ candidates.T + offsets, valid)


def by_hand(arrays, valid, weights):
    """The loss and its four gradients, in float64."""
    queries, candidates, positives, offsets = (a.astype(float) for a in arrays)
    odds = valid * np.exp(queries @ candidates.T + offsets - positives[:, None])
    total = 1 + odds.sum(axis=1)
    pull = odds * (weights / total)[:, None]
    grads = pull @ candidates, pull.T @ queries, -pull.sum(axis=1), pull.sum(axis=0)
    return np.log(total), *grads


def differentiated(loss, dtype, arrays, valid, weights):
    @jax.jit
    def both(arrays, valid, weights):
        each, backward = jax.vjp(lambda *a: loss(*a, valid, dtype), *arrays)
        return each, *backward(weights)

    return both(arrays, valid, weights)


def test_float32_equals_the_plain_version_and_the_equation():
    case = inputs(7, 13, 6)
    fast = differentiated(dot_softmax_loss, "float32", *case)
    for expected in (differentiated(plain, "float32", *case), by_hand(*case)):
        for ours, theirs in zip(fast, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(
    "shape",
    [
        (1, 1, 1),
        (1, 9, 4),
        (5, 1, 4),
        (5, 9, 1),
        (2, 2, 2),
        (33, 33, 33),
        (65, 257, 18),
    ],
    ids=str,
)
def test_bfloat16_is_close(shape):
    case = inputs(*shape)
    found = differentiated(dot_softmax_loss, "bfloat16", *case)
    for ours, theirs in zip(found, by_hand(*case), strict=True):
        assert ours.dtype == jnp.float32
        np.testing.assert_allclose(ours, theirs, atol=0.03 * abs(theirs).max())


@pytest.mark.parametrize("lead", [-1e4, 1e4])
def test_extreme_logits_stay_finite_and_still_teach(lead):
    arrays, valid, weights = inputs(7, 13, 6)
    arrays[2] = np.full(7, -lead, np.float32)
    found = differentiated(dot_softmax_loss, "float32", arrays, valid, weights)
    assert all(np.isfinite(part).all() for part in found)
    np.testing.assert_allclose(found[3], -weights * (lead > 0), rtol=1e-5)
