"""One suite for every scorer and encoder, with SymCL on and off.

Each training compiles for seconds, so a run covers a scorer, a regime, an encoder and a
sampling kind at once. The pairs that no run covers are traced, gradient included.
"""

import itertools

import jax
import numpy as np
import pytest

import jaxkg
from jaxkg.config.plugins import REGISTERED
from jaxkg.config.settings import declarations
from jaxkg.families.embeddings.family import Embeddings
from jaxkg.nn.scorers import SCORERS
from jaxkg.training.step import Stepper
from tests import small_graph as cube

REGIMES = declarations()["train.regime"].choices
SAMPLINGS = declarations()["graph.sampling"].choices
ENCODERS = [name for name in declarations()["graph.encoder"].choices if name != "none"]

BCE = {"train.loss": "bce", "train.label_smoothing": 0.1}
ONE_WAY = {"model.reciprocal": False}
ADVERSARIAL = {"train.loss": "adversarial", "train.learning_rate": 0.05, **ONE_WAY}
SOFTPLUS = {"train.loss": "softplus", "train.learning_rate": 0.05}
FILTERED = {"train.filter_negatives": True}
N3 = {"train.penalty": "n3", "train.penalty_weight": 0.001}
# Scorer, regime, encoder, sampling, further settings.
WITH_SYMCL = [
    ("complex", "shared", "rgcn", "neighbours", {"graph.layers": 2, "graph.bases": 2}),
    ("conve", "kvsall", "compgcn", "whole", BCE),
    ("convtranse", "1vsall", "gated", "nodes", {"model.entity_bias": True}),
    ("distmult", "sampled", "kbgat", "neighbours", SOFTPLUS),
    ("duale", "kvsall", "wgcn", "nodes", {}),
    ("hake", "sampled", "none", None, ADVERSARIAL),
    ("mlp", "shared", "none", None, {}),
    ("quate", "1vsall", "malaviya", "whole", N3),
    ("rescal", "shared", "mlp", "neighbours", {"train.relation_prediction": 0.1}),
    ("rotate", "shared", "none", None, {"symcl.sampler": "exact", "symcl.hops": 2}),
    ("transe", "kvsall", "none", None, {}),
]
WITHOUT_SYMCL = [
    ("complex", "kvsall", "gated", "neighbours", {}),
    ("conve", "sampled", "none", None, {"model.entity_bias": True}),
    ("convtranse", "shared", "wgcn", "whole", {"train.loss": "bce", **FILTERED}),
    ("distmult", "1vsall", "rgcn", "whole", {"graph.blocks": 4, **ONE_WAY}),
    ("duale", "shared", "malaviya", "neighbours", FILTERED),
    ("hake", "1vsall", "none", None, {"train.weighting": "subsampling"}),
    ("mlp", "1vsall", "none", None, {}),
    ("quate", "sampled", "mlp", "nodes", {"train.corruption": "bernoulli"}),
    ("rescal", "1vsall", "kbgat", "whole", {}),
    ("rotate", "sampled", "none", None, ADVERSARIAL),
    ("transe", "shared", "compgcn", "nodes", {"train.loss": "margin"}),
]
RUNS = [(0.05, *run) for run in WITH_SYMCL] + [(0, *run) for run in WITHOUT_SYMCL]


def settings_for(symcl, scorer, regime, encoder, sampling, further=()):
    sampled = {"train.negatives": 12} if regime in ("shared", "sampled") else {}
    nodes = {"graph.nodes": 40} if sampling == "nodes" else {}
    graph = {"graph.encoder": encoder, "graph.sampling": sampling, **nodes}
    return {
        "model.scorer": scorer,
        "train.regime": regime,
        "train.optimizer": "adam",
        "train.learning_rate": 0.01,
        "train.epochs": 30,
        "train.batch_size": 16 if regime == "kvsall" else 64,
        "eval.every": 30,
        "symcl.weight": symcl,
        "symcl.positives": 3,
        **sampled,
        **({} if encoder == "none" else graph | {"graph.residual": True}),
        **dict(further),
    }


@pytest.mark.parametrize("runs", [WITH_SYMCL, WITHOUT_SYMCL], ids=["on", "off"])
def test_the_runs_cover_every_scorer_and_encoder(runs):
    assert {run[0] for run in runs} == set(SCORERS)
    assert {run[2] for run in runs} == {"none", *ENCODERS}


@pytest.mark.parametrize("case", RUNS, ids=lambda case: "-".join(map(str, case[:5])))
def test_learns_saves_loads_and_predicts(case, cube_folder, tmp_path):
    trained = cube.train_run(cube_folder, tmp_path / "run", settings_for(*case))
    measured = trained.metrics["test"]
    assert measured["mrr"] > 0.7 > 2 * measured["baseline"]["mrr"]
    assert ("symcl_cosine" in trained.history[0]) == bool(case[0])

    # The metrics were measured on the model in memory; this one is read from disk.
    loaded = jaxkg.load(tmp_path / "run")
    assert loaded.evaluate()["test"]["mrr"] == measured["mrr"]
    tails = loaded.predict(head="g0m0", relation="up", top=6, include_known=True)
    assert sum(row["tail"].startswith("g2") for row in tails) >= 5


def uncovered_pairs():
    scorers = itertools.product(SCORERS, REGIMES)
    encoders = itertools.product(ENCODERS, SAMPLINGS)
    scorers = [pair for pair in scorers if pair not in {run[1:3] for run in RUNS}]
    encoders = [pair for pair in encoders if pair not in {run[3:5] for run in RUNS}]
    both = itertools.zip_longest(scorers, encoders, fillvalue=("none", None))
    return [(*scorer, *encoder) for scorer, encoder in both]


@pytest.mark.parametrize("case", uncovered_pairs(), ids=lambda c: "-".join(map(str, c)))
def test_every_other_pair_has_a_step(case):
    settings = cube.plain_settings(settings_for(0.05, *case))
    family = Embeddings(settings, cube.as_dataset())
    task, model = family.task(), family.abstract()
    feed, optimizer = task.feed(model), family.plan(task).optimizer
    block = jax.tree.map(lambda leaf: leaf[None], feed.batch(0))
    hyper = task.hyperparameters | {"learning_rate": 0.1, "total_steps": 1}

    def step(model):
        stepper, *arrays = Stepper.split(model, task.objective, optimizer, "float32")
        return stepper.run(*arrays, feed.shared, hyper, block, 0, 1)[1]

    assert jax.eval_shape(step, model).keys() == {"loss", "task_loss", "symcl_cosine"}


class Shifted(jaxkg.Scorer):
    """A user's scorer, with a setting and nothing but a query."""

    def __init__(self, dim, *, margin=1.0, rngs):
        super().__init__(dim, rngs=rngs)
        self.margin = margin

    def query(self, heads, relations):
        return heads * relations + self.margin * relations


def test_a_users_own_scorer(cube_folder, tmp_path):
    changes = {"model.scorer": "shifted", "model.margin": 0.5, "symcl.weight": 0.05}
    jaxkg.register_scorer("shifted", Shifted)
    run = cube.train_run(cube_folder, tmp_path / "run", changes)
    assert run.metrics["test"]["mrr"] > 0.8

    run.export(tmp_path / "vectors.npz")
    saved = np.load(tmp_path / "vectors.npz")
    up = saved["relation_vectors"][list(saved["relations"]).index("up")]
    head, tail = run.embed(["g0m0", "g2m1"])
    score = run.score([("g0m0", "up", "g2m1")])[0]["score"]
    assert score == pytest.approx((head * up + 0.5 * up) @ tail, rel=1e-4)

    for components in REGISTERED.values():
        components.clear()
    with pytest.raises(jaxkg.JaxkgError, match=r"'shifted'.*register_scorer"):
        jaxkg.load(tmp_path / "run")
