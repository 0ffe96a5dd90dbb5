"""Sweeps that train."""

import json
import logging
import signal

import jax
import pytest

import jaxkg
from jaxkg.classify.counts import SubtreeCounts
from jaxkg.data import loading
from jaxkg.store.history import History
from jaxkg.store.locks import locked
from jaxkg.sweeps import runner
from tests import small_graph as cube
from tests.store.bucket import bucket  # noqa: F401

RATES = {"train.learning_rate": [1e-6, 0.1]}


def as_config(changes):
    settings = cube.PLAIN | {"train.epochs": 1} | changes
    return "".join(f"{name} = {json.dumps(v)}\n" for name, v in settings.items())


def statuses(results):
    return [trial["status"] for trial in results["trials"]]


def started(capsys):
    return capsys.readouterr().err.count("\nTrial ")


def test_ten_seeds_read_once_compile_once_and_share_a_split(
    tmp_path, monkeypatch, caplog
):
    data = cube.write_triples(tmp_path / "facts.tsv", cube.TRAIN)
    read, run_trial = loading.read_triples, runner.run_trial
    readings, compiled = [], []

    def counting(*arguments):
        record = run_trial(*arguments)
        compiled.append(caplog.text.count("Compiling "))
        return record

    monkeypatch.setattr(runner, "run_trial", counting)
    monkeypatch.setattr(
        loading, "read_triples", lambda *a, **k: readings.append(a) or read(*a, **k)
    )
    # No other test has this dim, so the first trial must compile.
    changes = {"model.dim": 22, "train.penalty": "n3", "symcl.weight": 0.01}
    others = {"train.learning_rate": 0.2, "train.penalty_weight": 0.01}
    grid = [{}, others | {"symcl.weight": 0.1}]
    (config := tmp_path / "c.toml").write_text(as_config(changes))
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        results = jaxkg.sweep(data, tmp_path / "s", grid=grid, seeds=10, config=config)

    assert len(readings) == 1 and caplog.text.count("Compiling jit(run)") == 1
    assert compiled == compiled[:1] * 20
    trials = results["trials"]
    assert len({trial["data"] for trial in trials}) == 1
    assert len({trial["test"]["mrr"] for trial in trials}) > 10

    # A trial is an ordinary run, and its own settings repeat it, split included.
    last = jaxkg.load(results.path / trials[-1]["run"])
    again = jaxkg.train(data, config=last.path / "settings.toml")
    assert again.metrics["test"]["mrr"] == trials[-1]["test"]["mrr"]
    assert (last.settings.seed, last.refitted) == (9, False)


def test_a_diverged_trial_is_recorded_and_the_others_go_on(swept, capsys):
    grid = {"train.learning_rate": [1e-6, 1e30, 0.1]}
    results = swept(grid)

    assert statuses(results) == ["finished", "failed", "finished"] * 2
    assert "diverged" in results["trials"][1]["error"]
    assert results["variants"][1]["test"] == {}
    assert results["groups"][0]["best"] == "train.learning_rate=0.1"
    assert results["variants"][2]["difference"]["mrr"]["wins"] == 2
    assert started(capsys) == 6
    assert swept(grid) == results and started(capsys) == 0
    assert swept(grid, retry=True) == results and started(capsys) == 2
    with pytest.raises(jaxkg.JaxkgError, match=r"Every trial failed.*diverged"):
        swept({"train.learning_rate": [1e30]})


def test_a_bug_in_one_trial_fails_only_that_trial(swept, monkeypatch):
    end_epoch = History.end_epoch
    monkeypatch.setattr(
        History,
        "end_epoch",
        lambda h, rate: end_epoch(h, rate) if rate < 0.1 else 1 / 0,
    )
    results = swept(RATES, seeds=1)
    assert statuses(results) == ["finished", "failed"]
    assert results["trials"][1]["error"].startswith("ZeroDivisionError")


def test_an_interrupted_split_or_extended_sweep_equals_an_unbroken_one(swept, capsys):
    unbroken = swept(RATES, out="unbroken")

    add, blocks = History.add, []

    def interrupting(history, *measured):
        add(history, *measured)
        blocks.append(history.step)
        if len(blocks) == 3:  # Within the second trial.
            signal.raise_signal(signal.SIGINT)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(History, "add", interrupting)
        swept(RATES, seeds=1)
    capsys.readouterr()
    assert swept(RATES) == unbroken
    said = capsys.readouterr().err
    assert said.count("\nTrial ") == 3 and f"Resuming from step {blocks[-1]}." in said

    shares = [swept(RATES, out="array", task=task, tasks=3) for task in (2, 0, 1)]
    assert [statuses(share).count("finished") for share in shares] == [1, 3, 4]
    assert shares[-1] == unbroken


def test_a_graph_of_many_relations_is_swept_with_the_reasoner(tmp_path, capsys):
    facts = [(f"a thing {n}", f"link {n}", f"an idea {n}") for n in range(8300)]
    # The trial stops at the missing model, after its settings are chosen.
    settings = {"data.columns": "1,2,3", "text.model": tmp_path / "missing"}
    with pytest.raises(jaxkg.JaxkgError, match="neither a folder"):
        jaxkg.sweep(facts, tmp_path, preset="text", seeds=1, settings=settings)

    assert "Training without" not in capsys.readouterr().err
    assert "paths = true" in (tmp_path / "base/seed-0/settings.toml").read_text()


def test_a_trial_that_another_job_holds_is_left_to_it(swept, tmp_path):
    with locked(tmp_path / "sweep" / ".claims" / "train.learning_rate=0.1" / "seed-0"):
        assert statuses(swept(RATES, seeds=1)) == ["finished", "not run"]


def test_trials_of_other_settings_or_data_are_never_mixed_in(swept, tmp_path, capsys):
    first = swept({}, seeds=1)
    other = cube.write_folder(tmp_path / "other", train=cube.TRAIN[1:])
    with pytest.raises(jaxkg.JaxkgError, match=r"train.epochs was 1 and is now 2"):
        swept({}, {"train.epochs": 2})
    with pytest.raises(jaxkg.JaxkgError, match="the data has changed"):
        swept({}, data=other)
    with pytest.raises(jaxkg.JaxkgError, match="does not exist"):
        swept({}, {"train.epochs": 2}, data=tmp_path / "gone.tsv", overwrite=True)
    assert swept({}, seeds=1) == first and started(capsys) == 1

    longer = swept({}, {"train.epochs": 2}, seeds=1, overwrite=True)
    assert len(jaxkg.load(longer.path / "base" / "seed-0").history) == 2


def test_a_classifier_is_chosen_without_its_test_labels(tmp_path, monkeypatch):
    def write(name, entities, shift=0):
        rows = (
            f"{entity}\tside{(int(entity[1]) + shift) % 2}\n" for entity in entities
        )
        (tmp_path / name).write_text("".join(rows))
        return tmp_path / name

    tested = cube.ENTITIES[3::4]
    train = write("labels.tsv", [e for e in cube.ENTITIES if e not in tested])
    test, wrong = write("test.tsv", tested), write("wrong.tsv", tested, 1)
    fit, sizes = SubtreeCounts.train, []
    monkeypatch.setattr(
        SubtreeCounts, "train", lambda m, e, **o: sizes.append(len(e)) or fit(m, e, **o)
    )

    right, flipped = (
        jaxkg.sweep(
            cube.as_labels(cube.TRAIN),
            tmp_path / labels.stem,
            grid={"classifier.depth": [1, 2]},
            seeds=1,
            settings={"data.labels": train, "data.test_labels": labels},
        )
        for labels in (test, wrong)
    )

    assert sizes == [36, 29] * 4  # All of the labels to test; four fifths to validate.
    assert right["metric"] == "accuracy" and right["groups"] == flipped["groups"]
    for one, other in zip(right["trials"], flipped["trials"], strict=True):
        assert one["valid"] == other["valid"] != {}
        assert one["test"]["accuracy"] == 1 - other["test"]["accuracy"] == 1


def test_a_sweep_file_makes_a_table_of_datasets_and_recipes(
    command, cube_folder, tmp_path
):
    for data in ("cube", "gone"):
        folder = tmp_path / "recipes" / data
        folder.mkdir(parents=True)
        (folder / "a.toml").write_text(
            as_config({"preset": "complex", "published.mrr": 0.5})
        )
        (folder / "b.toml").write_text("extends = 'a.toml'\ntrain.epochs = 2")
    (tmp_path / "recipes" / "table.toml").write_text(
        f"datasets = ['data/gone', '{cube_folder}']\n"
        "configs = ['{data}/a.toml', '{data}/b.toml']\n"
        "seeds = 1\ngrid.train.learning_rate = [1e-6, 0.1]"
    )
    sweep = "sweep", "recipes/table.toml", "--out=table"

    status, output, errors = command(*sweep, "--only=b", "--json")
    finished = [t["group"] for t in json.loads(output)["trials"] if t["test"]]
    assert (status, finished) == (0, ["cube/b"] * 2) and "Skipped gone: " in errors

    status, output, errors = command(*sweep)
    rows = {line.split()[0]: line.split()[1:] for line in output.splitlines() if line}
    run = jaxkg.load(tmp_path / "table/cube/a/train.learning_rate=1e-06/seed-0")
    assert rows["cube/a"][:4] == [
        *("1", f"{run.metrics['test']['mrr']:.4f}", "0.5000", "train.learning_rate=0.1")
    ]
    assert rows["gone/a"] == ["not", "run", "0.5000"] and "4 of 8 trials" in output
    assert errors.count("\nTrial ") == 2 and errors.count("48 entities") == 1
    assert command(*sweep, "--only=gone")[0] == 2
    diverging = "--only=cube/a", "--grid=train.learning_rate=1e30"
    status, _, errors = command(*sweep, *diverging)
    assert status == 2 and "Every trial failed" in errors


def test_a_sweep_lives_in_a_bucket(bucket, swept):  # noqa: F811
    out, plain = "gs://bucket/sweep", cube.PLAIN | {"train.epochs": 1}

    results = jaxkg.sweep("gs://bucket/facts", out, seeds=1, settings=plain)
    jaxkg.report(out, f"{out}/base/seed-0", out="gs://bucket/page.html")

    assert results == swept({}, seeds=1)
    assert f"Best run: {out}/base/seed-0" in (bucket / "page.html").read_text("utf-8")
