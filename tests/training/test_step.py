"""Real steps of real models."""

import dataclasses

import jax
import numpy as np
import optax
import pytest

from jaxkg.families.embeddings.family import Embeddings
from jaxkg.training.loop import Feed, fit
from jaxkg.training.sparse_rows import scale_by_row_adam
from tests import small_graph as cube


def test_row_sparse_updates_equal_dense_ones_under_adagrad():
    settings = cube.plain_settings(
        {
            "model.entity_bias": True,
            "train": {"regime": "shared", "negatives": 6, "batch_size": 8},
            "train.penalty": "n3",
            "train.penalty_weight": 0.01,
            "train.max_steps": 40,
            "symcl": {"weight": 0.1, "positives": 2, "pairs": 6},
        }
    )
    family = Embeddings(settings, cube.as_dataset(valid=[]))
    task, first = family.task(), family.init()
    sparse = task.feed(first).batch

    def dense(step):
        batch = sparse(step)
        fields = ("heads", "tails", "negatives", "anchors", "positives")
        ids = np.append(batch.entities, -1).astype(np.int32)
        plain = {name: ids[getattr(batch, name)] for name in fields}
        return batch._replace(entities=None, **plain)

    assert any(0 in sparse(step).entities for step in range(40))
    assert any(48 in sparse(step).entities for step in range(40))
    by_rows, _ = fit(family.init(), task, family.plan(task))
    task = dataclasses.replace(task, feed=lambda model: Feed(dense))
    whole, _ = fit(family.init(), task, family.plan(task))
    np.testing.assert_allclose(cube.weights(by_rows), cube.weights(whole), atol=1e-3)
    assert abs(by_rows.source.vectors[0] - first.source.vectors[0]).max() > 0.05


def test_adam_on_rows_moves_a_rare_row_as_far_as_adam_on_the_table():
    grads = np.zeros((400, 1, 2), np.float32)
    grads[[50, 170, 200, 330]] = np.random.default_rng(0).uniform(1, 2, (4, 1, 2))

    @jax.jit
    def dense(grads):
        adam = optax.scale_by_adam()
        step = lambda state, grad: adam.update(grad, state)[::-1]  # noqa: E731
        return jax.lax.scan(step, adam.init(grads[0]), grads)[1].sum(axis=0)

    by_rows, moved = scale_by_row_adam(), 0
    state = by_rows.init(grads[0])
    for step in np.flatnonzero(grads[:, 0, 0]):
        update, state = by_rows.update(grads[step], state._replace(step=np.int32(step)))
        moved += update

    np.testing.assert_allclose(moved, dense(grads), rtol=0.06)


@pytest.mark.parametrize(
    ("symcl", "weights"),
    [
        ({}, [1, 1, 1, 1]),
        ({"schedule": "rising"}, [0, 0.25, 0.5, 0.75]),
        ({"schedule": "falling", "relative": True}, [1, 0.75, 0.5, 0.25]),
    ],
)
def test_alpha_follows_its_schedule_and_the_task_loss(symcl, weights):
    changes = {"symcl": {"weight": 3, **symcl}, "train.max_steps": 4}
    family = Embeddings(cube.plain_settings(changes), cube.as_dataset(valid=[]))
    task = dataclasses.replace(family.task(), steps_per_epoch=1)

    _, history = fit(family.init(), task, family.plan(family.task()))

    for row, weight in zip(history.epochs, weights, strict=True):
        alpha = 3 * weight * (row["task_loss"] if "relative" in symcl else 1)
        term = alpha * (2 - 2 * row["symcl_cosine"])
        assert row["loss"] == pytest.approx(row["task_loss"] + term, rel=1e-5)


def test_a_step_hides_its_facts_as_if_the_graph_lacked_them():
    graph = {"encoder": "rgcn", "sampling": "whole", "dropout": 0}
    settings = cube.plain_settings({"graph": graph, "model.scorer": "rescal"})
    family = Embeddings(settings, cube.as_dataset())
    task, model = family.task(), family.init()
    feed = task.feed(model)
    batch = feed.batch(0)
    asked = {*zip(batch.heads, batch.relations, batch.tails, strict=True)}
    rest = [fact for fact in cube.TRAIN if tuple(fact) not in asked]
    lacking = Embeddings(settings, cube.as_dataset(train=rest)).graph(model).whole()
    unmasked = batch._replace(hidden=np.full_like(batch.hidden, -1))

    def loss(batch, edges):
        return float(
            jax.jit(task.objective)(model, batch, edges, task.hyperparameters)[0]
        )

    hidden = loss(batch, feed.shared)
    assert hidden == pytest.approx(loss(unmasked, lacking), rel=1e-6)
    assert hidden != pytest.approx(loss(unmasked, feed.shared), rel=1e-4)


@pytest.mark.parametrize(
    ("scorer", "dim", "batch_size", "negatives"),
    [
        ("distmult", 1, 2, 1),
        ("distmult", 7, 6, 7),
        ("complex", 2, 1, None),
        ("complex", 48, 48, None),
        ("rescal", 5, 34, 33),
    ],
)
def test_bfloat16_steps_run_on_odd_and_tiny_shapes(scorer, dim, batch_size, negatives):
    """XLA's CPU kernel has failed at run time, on layouts that only a step gives it."""
    regime = "shared" if negatives else "1vsall"
    train = {"regime": regime, "negatives": negatives, "batch_size": batch_size}
    changes = {"model": {"scorer": scorer, "dim": dim}, "train": train}
    changes |= {"train.precision": "bfloat16", "train.epochs": 6}
    changes |= {"train.relation_prediction": 0.25}
    model, history = cube.fitted(changes, cube.as_dataset(valid=[]))
    assert np.isfinite(cube.weights(model)).all()
    assert history.epochs[-1]["loss"] < history.epochs[0]["loss"]
