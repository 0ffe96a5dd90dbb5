import jax
import numpy as np
import pytest

from jaxkg.config.files import preset_names, read_preset
from jaxkg.config.settings import Settings
from jaxkg.data.suitability import suited_preset
from jaxkg.families.embeddings import trials
from jaxkg.families.embeddings.family import Embeddings
from jaxkg.runs.link_data import read_link_data
from jaxkg.runs.train import CLASSES, LINKS
from jaxkg.store.folder import RunFolder
from jaxkg.store.history import History
from tests import small_graph


def chain(count, label):
    return [(label.format(n), "r", label.format(n + 1)) for n in range(count)]


def test_a_sparse_graph_of_phrases_gets_text_and_a_split_with_unseen_entities():
    facts = [(f"buy some item{n}", "r", f"go to shop{n}") for n in range(1000)]

    preset, settings, dataset = read_link_data(facts, None, {})

    assert (preset, settings.data.split) == ("text", "uniform")
    assert not np.isin(dataset.test[:, 0], dataset.train[:, 0]).any()


@pytest.mark.parametrize(("count", "label"), [(2000, "Q{}"), (50, "the red fish {}")])
def test_ids_and_small_graphs_get_hybrid(count, label):
    dataset = read_link_data(chain(count, label), "complex", {"data.holdout": 0})[2]

    assert suited_preset(dataset)[0] == "hybrid"


def test_a_given_scorer_brings_its_own_preset(cube_folder):
    assert read_link_data(cube_folder, None, {"model.scorer": "rotate"})[0] == "rotate"


def test_given_settings_are_never_overridden():
    given = {"model.dim": 6, "train.regime": "shared", "train.negatives": 3}
    given |= {"train.epochs": 99, "train.batch_size": 5, "train.precision": "float32"}

    chosen = LINKS.choose(Settings().updated(given), small_graph.as_dataset())

    assert {name: chosen.flat()[name] for name in given} == given


def test_a_setting_that_nothing_reads_is_named():
    base = Settings().updated(read_preset("complex"))

    notes = LINKS.unread_notes(base.updated({"model.margin": 3, "model.dim": 8}), base)

    assert notes == ["model.margin has no effect with the complex scorer."]


@pytest.mark.parametrize(
    ("preset", "name", "value", "cause"),
    [
        ("complex", "data.drop_relations", "up", "link prediction"),
        ("complex", "text.pooling", "cls", "no text.model"),
        ("transe", "train.margin", 2, "train.loss=adversarial"),
        ("rgcn-classifier", "eval.relations", "up", "a classifier"),
    ],
)
def test_a_setting_of_another_kind_of_run_is_named(preset, name, value, cause):
    base = Settings().updated(read_preset(preset))

    job = CLASSES if base.classifier.method else LINKS
    notes = job.unread_notes(base.updated({name: value, "model.dim": 8}), base)

    assert notes == [f"{name} has no effect with {cause}."]


@pytest.mark.parametrize(
    "name",
    [
        name
        for name in preset_names()
        if read_preset(name).get("model.scorer", "none") != "none"
    ],
)
def test_a_link_preset_builds_and_sets_nothing_idle(name):
    values = read_preset(name)
    dataset = small_graph.as_dataset()
    settings = LINKS.choose(Settings().updated(values), dataset)
    features = np.zeros((48, 4), np.float32) if settings.text.model else None

    LINKS.check(settings)

    assert jax.tree.leaves(Embeddings(settings, dataset, features).abstract())
    # A preset that leaves the regime open may give the negatives for a large graph.
    negatives = None if "train.regime" in values else values.get("train.negatives")
    assert not LINKS.unread_notes(
        settings, Settings().updated({"train.negatives": negatives})
    )


def chosen_weight(dataset, settings, path):
    family, folder = Embeddings(settings, dataset), RunFolder(path)
    if not folder.manifest():
        folder.begin("links", "complex", "data", {}, overwrite=False)
    task = family.task()
    return trials.choose_penalty_weight(
        family.init, task, family.plan(task), dataset, folder
    )


@pytest.mark.parametrize("peak", [0.001, 0.005, 0.02, 0.1, 0.2])
def test_trials_climb_to_the_best_weight_and_are_never_repeated(
    peak, monkeypatch, tmp_path
):
    tried = []

    def fit(model, task, plan, **options):
        tried.append(task.hyperparameters["penalty"])
        assert plan.total_steps == 2 * task.steps_per_epoch
        return model, History(best_score=0.9 - abs(np.log(tried[-1] / peak)) / 10)

    monkeypatch.setattr(trials, "fit", fit)
    settings = small_graph.plain_settings({"train.epochs": 14, "train.penalty": "n3"})

    for _ in ("started", "resumed"):
        assert chosen_weight(small_graph.as_dataset(), settings, tmp_path) == peak
    assert len(set(tried)) == len(tried)


def test_without_validation_a_sparser_graph_gets_a_stronger_penalty(tmp_path):
    def weight(train):
        dataset = small_graph.as_dataset(train, valid=[])
        settings = small_graph.plain_settings({"train.epochs": 14})
        return chosen_weight(dataset, settings, tmp_path)

    assert weight(small_graph.TRAIN[:5]) > weight(small_graph.TRAIN)
