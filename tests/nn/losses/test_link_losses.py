"""Each loss against its equation, written out query by query in float64."""

import functools

import jax
import numpy as np
import pytest
from scipy.special import expit, log_expit, logsumexp, softmax

from jaxkg.nn.losses import links

RNG = np.random.default_rng(0)
POSITIVES = RNG.normal(0, 3, 6).astype(np.float32)
NEGATIVES = RNG.normal(0, 3, (6, 20)).astype(np.float32)
VALID = RNG.random((6, 20)) < 0.8
VALID[0] = False


def cross_entropy(logits, targets):
    return -np.mean(targets * log_expit(logits) + (1 - targets) * log_expit(-logits))


def softmax_equation(positive, negatives):
    return logsumexp([positive, *negatives]) - positive


def adversarial_equation(positive, negatives):
    chances = softmax(0.7 * negatives) if len(negatives) else 0
    return -(log_expit(positive) + np.sum(chances * log_expit(-negatives))) / 2


def margin_equation(positive, negatives):
    return np.maximum(0, 1.5 - positive + negatives).mean() if len(negatives) else 0


def softplus_equation(positive, negatives):
    return np.mean(np.logaddexp(0, [-positive, *negatives]))


def smoothed_equation(positive, negatives):
    logits = np.array([positive, *negatives])
    targets = 0.9 * (np.arange(len(logits)) == 0) + min(1 / len(logits), 0.1)
    return cross_entropy(logits, targets)


CASES = {
    "softmax": (links.softmax_loss, {}, softmax_equation),
    "adversarial": (links.adversarial_loss, {"sharpness": 0.7}, adversarial_equation),
    "margin": (links.margin_loss, {"margin": 1.5}, margin_equation),
    "softplus": (links.binary_loss, {"smoothing": 0.0}, softplus_equation),
    "smoothed": (links.binary_loss, {"smoothing": 0.1}, smoothed_equation),
}


@functools.cache
def with_gradients(name):
    loss, options, _ = CASES[name]

    def total(positives, negatives):
        each = loss(positives, negatives, VALID, **options)
        return each.sum(), each

    return jax.jit(jax.grad(total, (0, 1), has_aux=True))


@pytest.mark.parametrize("scale", [1, 1000])
@pytest.mark.parametrize("name", CASES)
def test_equals_its_equation_and_ignores_invalid_negatives(name, scale):
    positives, negatives = scale * POSITIVES, scale * NEGATIVES
    grads, each = with_gradients(name)(positives, negatives)
    rows = zip(positives.astype(float), negatives.astype(float), VALID, strict=True)
    expected = [CASES[name][2](p, n[valid]) for p, n, valid in rows]
    np.testing.assert_allclose(each, expected, rtol=1e-4, atol=1e-6)
    assert all(np.isfinite(grad).all() for grad in grads)
    assert not np.asarray(grads[1])[~VALID].any()


def test_no_gradient_flows_through_the_adversarial_weights():
    (_, grads), _ = with_gradients("adversarial")(POSITIVES, NEGATIVES)
    negatives = NEGATIVES[1, VALID[1]]
    expected = softmax(0.7 * negatives) * expit(negatives) / 2
    np.testing.assert_allclose(np.asarray(grads)[1, VALID[1]], expected, rtol=1e-4)


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
def test_kvsall_equals_the_loss_on_a_dense_label_matrix(smoothing):
    labels = ~VALID
    loss = jax.jit(functools.partial(links.kvsall_binary_loss, smoothing=smoothing))
    targets = (1 - smoothing) * labels + (1 / 20 if smoothing else 0)
    expected = list(map(cross_entropy, NEGATIVES, targets))
    found = loss(NEGATIVES, np.sum(NEGATIVES * labels, axis=1))
    np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_smoothing_among_few_candidates_leaves_the_loss_bounded_below():
    # A target above one would reward an ever larger logit.
    sure, others = np.float32([1e4]), np.zeros((1, 3), np.float32)
    assert links.binary_loss(sure, others, others == 0, smoothing=0.1) >= 0
    logits = np.hstack([sure[:, None], others])
    assert links.kvsall_binary_loss(logits, sure, smoothing=0.1) >= 0
