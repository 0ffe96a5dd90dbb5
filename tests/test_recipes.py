"""Every recipe in configs/ is sound at its own size, and trains when shrunk."""

import functools
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxkg
from jaxkg.config.files import read_config, read_preset, read_published
from jaxkg.config.settings import Settings
from jaxkg.families.embeddings.family import Embeddings
from jaxkg.runs.train import CLASSES, LINKS
from tests import small_graph as cube
from tests.tiny_bert import write_tiny_bert

CONFIGS = Path(__file__).parent.parent / "configs"
RECIPES = [
    path
    for path in sorted(CONFIGS.glob("*/*.toml"))
    if path.parent.name not in ("shared", "sweeps")
]
CPU_RECIPES = [path for path in RECIPES if path.stem.endswith("-cpu")]
LINK_MODELS = (
    "transe hake distmult complex-dura rgcn compgcn "
    "rotate quate duale rescal complex conve sacn kbgat"
)
MODELS = {
    "wn18rr fb15k-237 nell-995": LINK_MODELS,
    "wn18rr fb15k-237": " ".join(
        ["simkgc", *(f"{m}-cpu" for m in LINK_MODELS.split())]
    ),
    "aifb mutag bgs am": "rdf2vec rgcn compgcn feat wl rrgcn",
    "cn-100k cn-82k atomic": "inductive malaviya distmult complex conve rotate",
}
# What each of these becomes where a recipe has it on. Recipes that differ only in
# them then share one training, and its compilation.
SHRUNK = {
    **{"model.dim": 8, "model.channels": 2, "model.kernel": 3, "model.margin": 6},
    **{"model.modulus_weight": 1, "model.phase_weight": 1, "model.dropout": 0.1},
    **{f"model.{part}_dropout": 0.1 for part in ("input", "feature", "hidden")},
    **{"graph.dropout": 0.1, "graph.blocks": 2, "graph.bases": 2, "graph.heads": 2},
    **{"graph.nodes": 40, "graph.densify_degree": 18, "graph.densify_every": 1},
    **{"graph.similarity_threshold": 0.9, "train.batch_size": 16},
    **{"train.negatives": 4, "train.sharpness": 1, "train.penalty_weight": 0.001},
    **{"train.learning_rate": 0.001, "train.epochs": 1, "train.patience": 1},
    **{"eval.every": 1, "eval.protocol": "standard", "text.rerank_hops": 2},
    **{"text.earlier_batches": 1, "train.popular_negatives": 0.25},
}


def name_of(path):
    return f"{path.parent.name}/{path.stem}"


def resolved(path):
    preset, given = read_config(path)
    return preset, Settings().updated(read_preset(preset) | given)


@pytest.fixture(scope="module")
def stepped(tmp_path_factory):
    """Trains shrunk settings for a step."""
    folder = tmp_path_factory.mktemp("recipes")
    bert = write_tiny_bert(tmp_path_factory.mktemp("bert"), head=True)
    labels = folder / "labels.tsv"
    labels.write_text("".join(f"{e}\tside{int(e[1]) % 2}\n" for e in cube.ENTITIES))

    @functools.cache
    def train(preset, settings):
        changes = {"data.holdout": 0, "train.max_steps": 1}
        if settings.classifier.method:
            changes |= {"data.labels": labels}
        if settings.text.model:
            changes |= {
                "text.model": bert,
                "text.tune_epochs": 0,
                "text.fasttext": None,
            }
        flat = settings.updated(changes).flat()
        return jaxkg.train(cube.as_labels(cube.TRAIN), preset=preset, settings=flat)

    return train


@functools.cache
def full_size_model(model, graph):
    settings = Settings(model=model, graph=graph)
    return Embeddings(settings, cube.as_dataset()).abstract()


def test_every_model_of_both_papers_has_a_recipe_for_each_of_its_datasets():
    wanted = {
        f"{data}/{model}"
        for datasets, models in MODELS.items()
        for data in datasets.split()
        for model in models.split()
    }
    assert wanted - set(map(name_of, RECIPES)) == set()


@pytest.mark.parametrize("path", CPU_RECIPES, ids=name_of)
def test_a_cpu_recipe_is_its_papers_model_and_has_a_loss(path):
    preset, settings = resolved(path)
    papers_path = path.with_stem(path.stem.removesuffix("-cpu"))
    papers = resolved(papers_path)[1]
    LINKS.check(settings)
    assert LINKS.unread_notes(settings, Settings().updated(read_preset(preset))) == []
    for name in ("model.scorer", "model.paths", "graph.encoder", "graph.residual"):
        assert settings.flat()[name] == papers.flat()[name]
    assert read_published(path)["mrr"] == read_published(papers_path)["mrr"]

    # Tracing at full size checks every shape, and spares a compilation.
    dataset = cube.as_dataset()
    family = Embeddings(Embeddings.choose(settings, dataset), dataset)
    task, model = family.task(), full_size_model(settings.model, settings.graph)
    batch = task.feed(model).batch(0)
    loss, _ = jax.eval_shape(task.objective, model, batch, None, task.hyperparameters)
    assert loss.shape == ()


@pytest.mark.parametrize("path", sorted({*RECIPES} - {*CPU_RECIPES}), ids=name_of)
def test_a_recipe_builds_and_takes_a_step(path, stepped):
    preset, settings = resolved(path)
    is_classifier = settings.classifier.method
    job = CLASSES if is_classifier else LINKS
    job.check(settings)
    assert job.unread_notes(settings, Settings().updated(read_preset(preset))) == []
    if path.stem not in ("quick", "best"):  # These are jaxkg's own.
        assert "source" in read_published(path) or "Published" in path.read_text()
    if not is_classifier and not settings.text.model:
        full_size_model(settings.model, settings.graph)

    flat = settings.flat()
    shrunk = {name: value for name, value in SHRUNK.items() if flat[name]}
    shrunk["graph.layers"] = min(2, settings.graph.layers)
    if settings.classifier.method in (None, "network", "rdf2vec"):
        shrunk |= {"symcl.weight": 0.01, "symcl.sampler": "exact", "symcl.pairs": 0}
    run = stepped(preset, settings.updated(shrunk))

    if run.settings.symcl.weight:
        (row,) = run.history
        assert (
            row["step"] == 1 and np.isfinite([row["loss"], row["symcl_cosine"]]).all()
        )
    else:
        chances = [row["probability"] for row in run.classify("g0m0")]
        assert sum(chances) == pytest.approx(1)


def test_a_config_goes_over_the_one_that_it_extends(tmp_path):
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared" / "a.toml").write_text(
        'preset = "hake"\nseed = 1\nmodel.dim = 2\npublished.mrr = 0.5'
    )
    (tmp_path / "shared" / "b.toml").write_text('extends = "a.toml"\nmodel.dim = 4')
    (path := tmp_path / "c.toml").write_text('extends = "shared/b.toml"\nseed = 3')

    assert read_config(path) == ("hake", {"seed": 3, "model.dim": 4})
    assert read_published(path) == {}


@pytest.mark.parametrize(
    ("parent", "message"),
    [('"a.toml"', "in a circle"), ('"b.toml"', "Cannot read .*b.toml"), (3, "quotes")],
)
def test_a_config_that_extends_nothing_usable_is_refused(tmp_path, parent, message):
    (tmp_path / "a.toml").write_text(f"extends = {parent}")
    with pytest.raises(jaxkg.JaxkgError, match=f"a.toml: .*{message}"):
        read_config(tmp_path / "a.toml")
