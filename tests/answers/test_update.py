import jax
import numpy as np
import pytest
from flax import nnx

import jaxkg
from jaxkg import JaxkgError
from jaxkg.families.embeddings import growing as start
from jaxkg.families.embeddings import updating as lesson
from jaxkg.families.embeddings.family import Embeddings
from jaxkg.store.checkpoints import Checkpoints
from tests.answers.world import FACTS, triples, write

# "!first" sorts before every old label, and "causes" among the old relations.
NEW = [
    ("!first", "treats", "disease20"),
    ("!first", "treats", "disease21"),
    ("!first", "binds", "gene22"),
    ("drug21", "resembles", "!first"),
    ("gene22", "causes", "disease20"),
]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def updated(run, tmp_path_factory):
    return run.update(NEW, tmp_path_factory.mktemp("updated") / "run")


def test_old_labels_keep_their_ids_and_the_new_entity_joins_its_family(run, updated):
    for name, added in (("entities", "!first"), ("relations", "causes")):
        old, new = (getattr(r.dataset, name).labels.to_pylist() for r in (run, updated))
        assert new == [*old, added]
    assert updated.similar("!first")[0]["entity"].startswith("drug2")
    best = updated.predict("!first", "treats")[:2]
    assert {row["tail"] for row in best} == {"disease22", "disease23"}
    assert "!first" in [
        r["head"] for r in updated.predict(None, "treats", "disease22")[:3]
    ]

    labels = run.dataset.entities.labels.to_pylist()
    moves = np.abs(updated.embed(labels) - run.embed(labels)).max(axis=1)
    moved = {label for label, move in zip(labels, moves, strict=True) if move}
    assert moved == {"disease20", "disease21", "gene22", "drug21"}
    assert moves.max() < 0.2


def test_an_update_measures_both_held_out_splits(run, updated):
    assert list(updated.metrics) == list(run.metrics) == ["test", "valid"]


def test_a_frozen_update_changes_no_old_score_nor_the_old_run(run, tmp_path, command):
    before = contents(run.path)
    held_out = triples(run.ranks())[0]
    file = write(
        tmp_path / "new.csv", [("head", "relation", "tail"), *NEW, held_out], ","
    )
    out = tmp_path / "run"
    _, result, notes = command(
        "update", run.path, file, f"--out={out}", "--freeze", "--json"
    )

    assert contents(run.path) == before
    assert "Skipped 1 row" in notes
    summary, mrr = result["update"], run.metrics["test"]["mrr"]
    assert [summary[f"new_{n}"] for n in ("facts", "entities", "relations")] == [
        5,
        1,
        1,
    ]
    assert summary["old_test"]["mrr_before"] == mrr
    assert summary["old_test"]["mrr_after"] == pytest.approx(mrr)
    frozen = jaxkg.load(out)
    assert [r["score"] for r in frozen.score(FACTS)] == [
        r["score"] for r in run.score(FACTS)
    ]
    np.testing.assert_array_equal(frozen.dataset.test, run.dataset.test)


def test_an_interrupted_update_resumes_to_the_same_weights(
    run, updated, tmp_path, monkeypatch, capsys
):
    save = Checkpoints.save

    def save_and_stop(self, *arguments):
        save(self, *arguments)
        monkeypatch.setattr(Checkpoints, "save", lambda *arguments: None)
        raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoints, "save", save_and_stop)
    often = {"train.checkpoint_seconds": 0}
    with pytest.raises(KeyboardInterrupt):
        run.update(NEW, tmp_path / "run", settings=often)
    with pytest.raises(JaxkgError, match="--freeze was False and is now True"):
        run.update(NEW, tmp_path / "run", settings=often, freeze=True)
    resumed = run.update(NEW, tmp_path / "run", settings=often)

    assert "Resuming from step" in capsys.readouterr().err
    labels = updated.dataset.entities.labels.to_pylist()
    np.testing.assert_array_equal(resumed.embed(labels), updated.embed(labels))


def test_a_refitted_run_says_that_its_old_test_shows_only_memory(
    refitted, tmp_path, command
):
    file = write(tmp_path / "new.txt", [(t, h, r) for h, r, t in NEW], "~")
    _, out, _ = command("update", refitted.path, file, f"--out={tmp_path / 'run'}")
    assert "before" in out and "what it still remembers" in out
    assert "They are the earlier run's" in out
    rows = jaxkg.load(tmp_path / "run").score(NEW, base_rate=0.5)
    assert all(row["known"] for row in rows)
    assert min(row["probability"] for row in rows[:4]) > 0.5


def test_a_text_model_with_a_graph_encoder_takes_a_folder_with_held_out_facts(
    text_run, tmp_path
):
    write(tmp_path / "train.tsv", NEW)
    write(tmp_path / "test.tsv", [("a cat", "treats", "disease22")])
    new = jaxkg.update(text_run.path, tmp_path, tmp_path / "run")

    assert new.metrics["test"]["unseen"]["count"] == 2
    assert len(new.dataset.train) == len(FACTS) + len(NEW)
    expected = text_run.answerer.family.text.encode(["drug00", "!first", "a cat"])
    ids = new.dataset.entities.ids(["drug00", "!first", "a cat"])
    np.testing.assert_allclose(new.answerer.model.source()[ids], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("encoder", "path", "old_rows"),
    [
        ("gated", "strengths", [0, 1, 2, 3, 5, 6, 7, 8, 10]),
        ("wgcn", "strengths", [0, 1, 2, 3, 5]),
        ("rgcn", "matrices", [0, 1, 2, 3, 5, 6, 7, 8, 10]),
    ],
)
def test_a_new_relation_leaves_each_edge_type_its_weights(
    run, updated, encoder, path, old_rows
):
    settings = run.settings.updated({"graph.encoder": encoder})

    def random_model(dataset):
        rng = np.random.default_rng(len(dataset.relations))
        model = Embeddings(settings, dataset).abstract()
        shapes = nnx.state(model, nnx.Not(nnx.RngState))
        values = jax.tree.map(lambda x: rng.random(x.shape, np.float32), shapes)
        nnx.update(model, values)
        return model

    old, new = random_model(run.dataset), random_model(updated.dataset)
    new = start.grown_model(new, old, run.dataset, updated.dataset)

    before, after = (getattr(m.encoder.layers[0], path)[...] for m in (old, new))
    np.testing.assert_array_equal(np.asarray(after)[old_rows], before)
    signed = np.asarray(new.relations[...])[[0, 1, 2, 3, 5, 6, 7, 8]]
    np.testing.assert_array_equal(signed, old.relations[...])
    np.testing.assert_array_equal(new.source()[:-1], old.source())


def test_a_mistaken_update_is_refused_before_anything_is_written(run, tmp_path):
    out = tmp_path / "run"
    mistakes = [
        ((FACTS[:3], out), {}, "nothing to add"),
        ((None, out), {}, "Give the facts to add, or"),
        ((None, out), {"remove": NEW}, "row 1: Unknown entity '!first'"),
        ((NEW, out), {"remove": NEW[1:]}, "both added and removed"),
        ((NEW, run.path), {"overwrite": True}, "Choose another --out"),
        ((NEW, out), {"settings": {"model.dim": 8}}, "cannot change model.dim"),
        ((tmp_path / "none.tsv", out), {}, "does not exist"),
    ]
    for arguments, options, message in mistakes:
        with pytest.raises(JaxkgError, match=message):
            run.update(*arguments, **options)
    assert not out.exists()


def test_the_replayed_facts_weigh_as_much_as_all_the_old_ones(
    run, tmp_path, monkeypatch
):
    def weigh(model, task, plan, **options):
        feed = task.feed(model)
        (batch,) = map(feed.batch, range(task.steps_per_epoch))
        ends = np.stack([batch.heads, batch.tails])
        is_new = (ends == len(run.dataset.entities)).any(axis=0)
        ratio = batch.weights[~is_new].sum() / batch.weights[is_new].sum()
        assert ratio == pytest.approx(len(run.dataset.train) / 4)
        raise KeyboardInterrupt

    monkeypatch.setattr(lesson, "LEAST_REPLAYED", 20)
    monkeypatch.setattr(lesson, "fit", weigh)
    with pytest.raises(KeyboardInterrupt):
        run.update(NEW[:4], tmp_path / "run")


@pytest.mark.parametrize("name", ["run", "refitted"])
def test_a_removed_fact_or_a_rejected_suggestion_is_never_suggested_again(
    name, request, tmp_path, command
):
    old = request.getfixturevalue(name)
    false = [FACTS[0], *triples(old.predict(top=1))]
    file, out = write(tmp_path / "false.tsv", false), tmp_path / "removed"
    _, result, _ = command(
        "update", old.path, f"--remove={file}", f"--out={out}", "--json"
    )
    assert result["update"]["removed_facts"] == 1
    later = jaxkg.update(out, NEW, tmp_path / "later")

    marks = [(row["known"], row["known_false"]) for row in later.score(false)]
    assert marks == [(False, True)] * 2
    assert not set(false) & set(triples(later.predict(top=500)))
    for h, r, t in false:
        for query in ((h, r, None), (None, r, t), (h, None, t)):
            rows = later.predict(*query, top=99, include_known=True)
            assert (h, r, t) not in triples(rows)
