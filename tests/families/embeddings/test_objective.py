"""The whole objective of a real batch, against DistMult written out in NumPy."""

import jax
import numpy as np
import pytest
from flax import nnx
from scipy.special import log_expit, logsumexp, softmax

from jaxkg.families.embeddings.batches import LinkBatches
from jaxkg.families.embeddings.model import LinkPredictor
from jaxkg.families.embeddings.objective import LinkObjective, hyperparameters_of
from jaxkg.graph import Graph
from jaxkg.nn.scorers.distmult import DistMult
from jaxkg.nn.scorers.quate import QuatE
from jaxkg.nn.tables import TableSource
from tests.small_graph import TRAIN, plain_settings

RNG = np.random.default_rng(0)
VECTORS, RELATIONS, BIAS = (RNG.normal(0, 0.7, s) for s in [(48, 4), (6, 4), 48])
FACTS = {(h, r, t) for h, r, t in TRAIN.tolist()}
FACTS |= {(t, r + 3, h) for h, r, t in FACTS}


def task_loss(train, scores, answers, negatives, offsets):
    true, false = scores[answers], scores[negatives]
    match train.loss:
        case "softmax":
            return logsumexp([*true, *(false + offsets)]) - true.mean()
        case "margin":
            return np.maximum(0, train.margin - true + false).mean()
        case "adversarial":
            chances = softmax(train.sharpness * false)
            return -(log_expit(true[0]) + chances @ log_expit(-false)) / 2
    logits, targets = np.append(true, false), np.repeat([1, 0], [len(true), len(false)])
    if train.loss == "bce":
        logits = logits - np.log(len(scores))
    if train.label_smoothing:
        targets = (1 - train.label_smoothing) * targets + 1 / len(logits)
    return -np.mean(targets * log_expit(logits) + (1 - targets) * log_expit(-logits))


def regularisers(train, head, row, tail, relations):
    h, r, t = VECTORS[head], relations[row], VECTORS[tail]
    penalty = {
        "none": 0,
        "l2": np.mean(h**2 + r**2 + t**2),
        "n3": np.sum(np.abs([h, r, t]) ** 3),
        "dura": np.sum(0.5 * (h**2 + t**2) + 1.5 * ((h * r) ** 2 + (t * r) ** 2)),
    }[train.penalty]
    logits = relations @ (h * t)
    miss = logsumexp(logits) - logits[row]
    return train.penalty_weight * penalty + train.relation_prediction * miss


def equation(settings, batch):
    train, relations = (
        settings.train,
        RELATIONS[: 6 if settings.model.reciprocal else 3],
    )
    tasks, extras = [], []
    for i, (head, signed, tail) in enumerate(zip(*batch[:3], strict=True)):
        row = signed % len(relations)
        scores = VECTORS @ (VECTORS[head] * relations[row]) + BIAS
        known = [t for t in range(48) if (head, signed, t) in FACTS]
        answers = known if train.regime == "kvsall" else [tail]
        listed, offsets = np.arange(48), np.zeros(48)
        if batch.negatives is not None:
            own = i if train.regime == "sampled" else ...
            listed, offsets = batch.negatives[own], batch.offsets[own]
        if train.self_negative:
            others = listed != head
            listed, offsets = np.r_[head, listed[others]], np.r_[0, offsets[others]]
        kept = ~np.isin(listed, known if train.filter_negatives else answers)
        tasks.append(task_loss(train, scores, answers, listed[kept], offsets[kept]))
        extras.append(regularisers(train, head, row, tail, relations))
    real = batch.weights > 0
    return batch.weights @ tasks + np.mean(extras, where=real)


@pytest.mark.parametrize(
    ("regime", "loss", "changes"),
    [
        ("1vsall", "softmax", {"penalty": "n3", "relation_prediction": 0.3}),
        ("1vsall", "softplus", {"filter_negatives": True, "penalty": "l2"}),
        ("kvsall", "softmax", {"penalty": "dura"}),
        ("kvsall", "bce", {"label_smoothing": 0.1}),
        ("shared", "softmax", {"popular_negatives": 0.5, "weighting": "frequency"}),
        ("shared", "margin", {"margin": 2.0, "relation_prediction": 0.3}),
        ("shared", "softmax", {"self_negative": True}),
        ("sampled", "softmax", {"filter_negatives": True}),
        ("sampled", "softmax", {"filter_negatives": True, "self_negative": True}),
        ("shared", "adversarial", {"self_negative": True}),
        ("sampled", "adversarial", {"sharpness": 0.5, "weighting": "subsampling"}),
    ],
)
def test_the_loss_of_an_epochs_padded_last_batch(regime, loss, changes):
    train = {"regime": regime, "loss": loss, "negatives": 20, "penalty_weight": 0.2}
    reciprocal = loss != "margin"
    settings = plain_settings(
        {"train": train | changes, "model.reciprocal": reciprocal}
    )
    batches = LinkBatches(Graph(TRAIN, 48, 3), np.arange(48, dtype=np.int32), settings)
    batch = batches.over(None)(batches.steps_per_epoch - 1)
    assert batch.entities is None and not batch.weights.all()

    @jax.jit
    def objective(vectors, relations, bias, batch):
        source, rngs = TableSource(vectors), nnx.Rngs(0)
        scorer, options = DistMult(4, rngs=rngs), {"reciprocal": reciprocal}
        model = LinkPredictor(
            source, relations, scorer, bias=bias, rngs=rngs, **options
        )
        return LinkObjective.of(settings)(
            model, batch, None, hyperparameters_of(settings)
        )[0]

    found = objective(VECTORS, RELATIONS, BIAS, batch)
    assert found == pytest.approx(equation(settings, batch), rel=1e-5)


def test_dura_without_a_form_of_its_own_is_the_norms_of_query_and_answer():
    settings = plain_settings({"train.penalty": "dura", "train.penalty_weight": 0.2})
    batches = LinkBatches(Graph(TRAIN, 48, 3), np.arange(48, dtype=np.int32), settings)
    batch = batches.over(None)(0)

    @jax.jit
    def penalty(vectors, relations, batch):
        rngs, hyper = nnx.Rngs(0), hyperparameters_of(settings)
        scorer = QuatE(4, rngs=rngs)
        model = LinkPredictor(TableSource(vectors), relations, scorer, rngs=rngs)
        loss, measured = LinkObjective.of(settings)(model, batch, None, hyper)
        return loss - measured["task_loss"]

    # QuatE's query is a rotation of the head, and so as long as it.
    squares = np.sum(VECTORS[batch.heads] ** 2 + VECTORS[batch.tails] ** 2, axis=1)
    found = penalty(VECTORS, RELATIONS, batch)
    assert found == pytest.approx(0.2 * squares.mean(), rel=1e-4)


@pytest.mark.parametrize("filtered", [False, True])
def test_an_entity_that_answers_itself_is_not_its_own_negative(filtered):
    facts = np.array([[0, 0, 0], [0, 0, 1], [1, 0, 2]], np.int32)
    train = {"regime": "shared", "negatives": 2, "batch_size": 6, "self_negative": True}
    settings = plain_settings({"train": train | {"filter_negatives": filtered}})
    batches = LinkBatches(Graph(facts, 3, 1), np.arange(3, dtype=np.int32), settings)
    batch = batches.over(None)(0)

    spared = np.stack(batch[:3], axis=1)[~batch.selves].tolist()
    assert sorted(spared) == sorted([[0, 0, 0], [0, 1, 0], *[[0, 0, 1]] * filtered])
