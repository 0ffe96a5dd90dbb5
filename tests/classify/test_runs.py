import json
import shutil
import signal
from functools import partial

import numpy as np
import pyarrow.parquet as pq
import pytest

import jaxkg
from jaxkg.cli.main import run as command
from jaxkg.store.history import History


@pytest.fixture
def train(school, write):
    def train(preset, test=school.test, out=None, **settings):
        files = {"data.labels": write("labels.tsv", school.train)}
        if test:
            files["data.test_labels"] = write("test.tsv", test)
        settings = {k.replace("__", "."): value for k, value in settings.items()}
        return jaxkg.train(school.facts, out, preset=preset, settings=files | settings)

    return train


@pytest.mark.parametrize(
    ("preset", "settings"),
    [
        ("rgcn-classifier", {"symcl__weight": 0.01}),
        ("compgcn-classifier", {"symcl__weight": 0.01}),
        ("rdf2vec", {"symcl__weight": 0.01}),
        ("rrgcn", {"model__dim": 64, "graph__layers": 2}),
    ],
)
def test_models_with_vectors_learn_and_answer(
    train, school, tmp_path, preset, settings
):
    run = train(preset, **settings)
    assert run.metrics["test"]["accuracy"] >= 0.8
    assert run.evaluate() == run.metrics
    if "symcl__weight" in settings:
        assert -1 < run.history[-1]["symcl_cosine"] < 1
        assert run.classify("hermit")[0]["status"] == "unknown"
        with pytest.raises(jaxkg.JaxkgError, match="No trained input reaches 'hermit'"):
            run.embed("hermit")
    run.export(tmp_path / "vectors.parquet")
    exported = dict(
        zip(
            *pq.read_table(tmp_path / "vectors.parquet").to_pydict().values(),
            strict=True,
        )
    )
    people = ["p71", "p02", "p71"]
    np.testing.assert_allclose(
        run.embed(people), [exported[p] for p in people], atol=1e-4
    )


def test_symcl_aligns_and_a_resumed_run_is_the_same(train, tmp_path, monkeypatch):
    train = partial(train, train__penalty_weight=1e-4)  # No trials.
    weak = train("rgcn-classifier", symcl__weight=0.01)
    strong = train("rgcn-classifier", symcl__weight=5.0)
    assert strong.history[-1]["symcl_cosine"] > weak.history[-1]["symcl_cosine"] + 0.1

    settings = {"symcl__weight": 5.0, "out": tmp_path / "run"}
    add = History.add

    def interrupt(history, *measured):
        add(history, *measured)
        if history.step == 20:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(History, "add", interrupt)
    with pytest.raises(KeyboardInterrupt):
        train("rgcn-classifier", **settings)
    # Starting afresh would be interrupted again.
    resumed = train("rgcn-classifier", **settings)
    np.testing.assert_array_equal(resumed.model.table[...], strong.model.table[...])


def test_test_labels_do_not_reach_the_model(train, school):
    wrong = [(entity, "art") for entity, _ in school.test]
    first, second = train("wl"), train("wl", wrong)
    assert first.metrics["test"]["accuracy"] == 1
    assert second.metrics["test"]["accuracy"] == pytest.approx(1 / 3)
    assert first.classify() == second.classify()


def test_degrees_alone_cannot_tell_these_classes_apart(train, school):
    measured = train("feat", [*school.test, ("nobody", "art")]).metrics["test"]
    assert (measured["accuracy"], measured["unknown"]) == (5 / 16, 1)


def test_one_label_file_is_split_and_then_refitted(train):
    run = train(None, None)
    assert run.preset == "wl"
    assert run.evaluate()["test"]["count"] == 9 and run.metrics["test"]["before_refit"]
    held_out = run.dataset.entities.take(run.data.test[:, 0])
    assert {row["status"] for row in run.classify(held_out)} == {"trained on"}
    with pytest.raises(jaxkg.JaxkgError, match="no test labels"):
        train("feat", data__holdout=0).evaluate()


def test_the_command_line_from_files_to_class_names(school, write, tmp_path, capsys):
    def output(*argv, status=0):
        assert command(list(argv)) == status
        printed = capsys.readouterr()
        return json.loads(printed.out) if "--json" in argv else "".join(printed)

    facts, labels = write("facts.tsv", school.facts), write("l.tsv", school.train)
    text = output("train", facts, f"--data.labels={labels}", f"--out={tmp_path}/a")
    assert "Preset wl: " in text and "majority baseline" in text and "(3) math" in text
    run = str(shutil.move(tmp_path / "a", tmp_path / "b"))
    assert output("evaluate", run, "--json")["test"]["macro_f1"] == 1

    rows = output("classify", run, "--json", f"--out={tmp_path}/classes.tsv")
    assert [(r["entity"], r["class"]) for r in rows] == list(school.truth.items())[45:]
    assert len((tmp_path / "classes.tsv").read_text().splitlines()) == len(rows) + 1
    one = output("classify", run, "--entity=p70", "--json")
    chances = [row["probability"] for row in one]
    assert one[0] == rows[-2] and chances == sorted(chances, reverse=True)
    assert len(one) == 3 and sum(chances) == pytest.approx(1)
    unknown = {"entity": "ghost", "class": None, "probability": None}
    assert output("classify", run, "--entity=ghost", "--json") == [
        unknown | {"status": "unknown"}
    ]

    assert "Did you mean" in output("classify", run, "--entity=p700", status=2)
    assert "is a classifier" in output("predict", run, "--head=p01", status=2)
    assert "is a classifier" in output("evaluate", run, f"--triples={facts}", status=2)
    assert "no vectors" in output("export", run, f"--out={tmp_path}/v.npz", status=2)


def test_a_link_run_refuses_to_classify(school):
    tiny = {"model.dim": 4, "train.max_steps": 1, "data.holdout": 0, "symcl.weight": 0}
    run = jaxkg.train(
        school.facts, preset="complex", settings=tiny | {"train.penalty_weight": 0}
    )
    with pytest.raises(jaxkg.JaxkgError, match="predicts links"):
        run.classify()


@pytest.mark.parametrize(
    ("preset", "settings", "message"),
    [
        ("complex", {}, "predicts links, and has no use for data.labels"),
        ("wl", {"symcl__weight": 0.1}, "no vectors for SymCL"),
        ("rgcn-classifier", {"graph__encoder": "mlp"}, "no edge is read"),
        ("wl", {"data__drop_relations": "raeds"}, "Did you mean 'reads'"),
        ("wl", {"data__labels": None}, "needs labels"),
    ],
)
def test_settings_that_cannot_work_are_refused(train, preset, settings, message):
    with pytest.raises(jaxkg.JaxkgError, match=message):
        train(preset, **settings)


@pytest.mark.parametrize("question", ["similar", "update"])
def test_a_classifier_refuses_the_questions_of_links(train, school, tmp_path, question):
    run = train("feat")
    with pytest.raises(jaxkg.JaxkgError, match=f"classifier, and {question} is for"):
        getattr(run, question)(school.facts, tmp_path / "new")
    with pytest.raises(jaxkg.JaxkgError, match="classifier, and update is for"):
        jaxkg.update(run.path, school.facts, tmp_path / "new")


def test_a_number_stands_for_its_label(write):
    facts = [(n, "r", f"x{n % 2}") for n in range(8)]
    labels = write("l.tsv", [(str(n), "ab"[n % 2]) for n in range(6)])
    settings = {"data.labels": labels, "data.keep_relations": "r", "data.holdout": 0}
    run = jaxkg.train(facts, preset="wl", settings=settings)
    assert run.classify(7) == run.classify("7") and run.classify(7)[0]["class"] == "b"
