"""The public pieces, as someone with a training loop or a package of their own."""

import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

import jaxkg
from jaxkg.cli.main import run as command
from jaxkg.config.plugins import load_plugins
from jaxkg.nn import EntityTable
from jaxkg.training import sparse_update
from tests import small_graph as cube

PLUGIN = """
import jaxkg
from jaxkg.nn import softmax_loss

def scaled(positives, negatives, valid, *, factor=1.0):
    return factor * softmax_loss(positives, negatives, valid)

jaxkg.register_loss("scaled", scaled)
"""


def test_the_tutorial_ranks_umls_in_forty_lines(benchmark_data):
    page = Path(__file__).parents[1].joinpath("docs/library.md").read_text("utf-8")
    code, names = re.search(r"```python\n(.*?)```", page, re.S)[1], {}

    exec(code, names)

    assert len(code.splitlines()) <= 40
    assert names["metrics"]["count"] == 2 * 661
    assert names["metrics"]["mrr"] > 0.7


def test_complex_keeps_its_accuracy_on_umls(benchmark_data):
    settings = {"model.dim": 128, "train.epochs": 20, "train.penalty_weight": 0.002}
    run = jaxkg.train("umls", preset="complex", settings=settings | {"eval.every": 20})

    assert run.metrics["test"]["mrr"] > 0.92


def test_a_sparse_update_is_the_dense_one_on_its_rows_and_leaves_the_others():
    table = np.random.default_rng(0).normal(size=(6, 3)).astype(np.float32)
    params = nnx.State({"table": EntityTable(jnp.asarray(table)), "w": nnx.Param(2.0)})
    optimizer = optax.adamw(0.1, weight_decay=0.5)

    def loss(params, rows):
        return jnp.sum((params["w"][...] * params["table"][rows]) ** 2)

    new, _, value = sparse_update(
        lambda params: loss(params, np.array([0, 1])),
        optimizer,
        params,
        optimizer.init(params),
        jnp.array([4, 1, 6]),
    )

    expected, grads = jax.value_and_grad(loss)(params, np.array([4, 1]))
    updates, _ = optimizer.update(grads, optimizer.init(params), params)
    dense = optax.apply_updates(params, updates)
    table[[4, 1]] = dense["table"][np.array([4, 1])]
    np.testing.assert_allclose(new["table"][...], table, rtol=1e-6)
    assert value == pytest.approx(expected)
    assert new["w"][...] == pytest.approx(dense["w"][...])


def test_an_installed_package_adds_a_loss_and_its_flag(
    cube_folder, tmp_path, monkeypatch
):
    (tmp_path / "my_losses.py").write_text(PLUGIN)
    (info := tmp_path / "my_losses-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: my-losses\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[jaxkg.plugins]\nmine = my_losses\n")
    monkeypatch.syspath_prepend(tmp_path)
    load_plugins.cache_clear()

    def first_loss(name, changes):
        flags = cube.plain_flags({"train.max_steps": 1, **changes})
        assert not command(["train", str(cube_folder), f"--out={name}", *flags])
        return jaxkg.load(name).history[0]["loss"]

    scaled = first_loss(tmp_path / "a", {"train.loss": "scaled", "scaled.factor": 3})

    assert scaled == pytest.approx(3 * np.log(48), rel=1e-3)
    assert jaxkg.load(tmp_path / "a").settings.options_of("scaled") == {"factor": 3}
