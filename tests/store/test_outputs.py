"""No result is written over an input, over a run's source data, or into a run."""

import os
import shutil
from pathlib import Path

import pytest

import jaxkg
from tests import small_graph as cube
from tests.store.files import FORMAT_1, contents

ONE_EPOCH = {"train.epochs": 1}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A folder with `data`, `run` trained on that, and files to ask with."""
    folder = tmp_path_factory.mktemp("project")
    cube.train_run(cube.write_folder(folder / "data"), folder / "run", ONE_EPOCH)
    cube.write_triples(folder / "s.tsv", cube.TEST)
    (folder / "q.tsv").write_text("g0m0\tup\t?\n")
    (folder / "c.tsv").write_text("g2m0\ng2m1\n")
    (folder / "new.tsv").write_text("g0m0\tup\tnewcomer\n")
    shutil.copy(folder / "s.tsv", folder / "s.html")
    return folder


@pytest.fixture
def project(original, tmp_path, monkeypatch):
    """A copy of it, as after moving a project, and the working directory."""
    shutil.copytree(original, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    "line",
    [
        "score run s.tsv --out=s.tsv",
        "score run s.tsv --out=data/../s.tsv --json",
        "score run link.tsv --out=s.tsv",
        "score run s.tsv --out=link.tsv",
        "score run s.tsv --out=here/s.tsv",
        "score run s.tsv --out=hard.tsv",
        "score run s.tsv --out=~/s.tsv",
        "predict run --queries=q.tsv --out=q.tsv",
        "predict run --head=g0m0 --relation=up --candidates=c.tsv --out=c.tsv",
        "predict run --out=data/valid.tsv",
        "similar run --entity=g0m0 --out=data/test.tsv",
        "export run --out=data/train.tsv",
        "export run --out={original}/data/train.tsv",
        "inspect s.html --out=s.html",
    ],
)
def test_a_command_never_replaces_an_input(
    refusal, project, original, monkeypatch, line
):
    if "~" in line:
        monkeypatch.setenv("HOME", str(project))
    Path("link.tsv").symlink_to("s.tsv")
    Path("here").symlink_to(".")
    os.link("s.tsv", "hard.tsv")
    before = contents(project), contents(original)
    assert "is an input" in refusal(*line.format(original=original).split())
    assert (contents(project), contents(original)) == before


@pytest.mark.parametrize(
    "line",
    [
        "export run --out=run/data/entities.parquet",
        "export run --out=other/data/triples.npz",
        "export run --out=inside/entities.parquet",
        "export run --out=link.parquet",
        "predict run --out=run/history.jsonl",
        "classify other --out=other/history.jsonl",
        "report run --out=other/page.html",
        "train data --out=run/data/more",
        "train data --out=new --profile=run",
        "update run new.tsv --out=other/weights/new",
        "sweep data --out=run/sweep",
    ],
)
def test_a_command_never_writes_into_a_run(refusal, project, line):
    shutil.copytree(FORMAT_1 / "wl", "other")
    Path("inside").symlink_to("run/data")
    Path("link.parquet").symlink_to("run/data/entities.parquet")
    before = contents(project)
    assert "is inside the run" in refusal(*line.split())
    assert contents(project) == before


@pytest.mark.parametrize(
    "call",
    [
        lambda run: run.score("s.tsv").save("s.tsv"),
        lambda run: run.score("s.tsv")[:3].save("s.tsv"),
        lambda run: run.predict(queries="q.tsv").save("q.tsv"),
        lambda run: run.ranks(triples="s.tsv").save("s.tsv"),
        lambda run: run.evaluate(triples="s.tsv").table().save("s.tsv"),
        lambda run: run.metrics.table().save("data/test.tsv"),
        lambda run: run.history.save("data/test.tsv"),
        lambda run: run.export("data/train.tsv"),
        lambda run: run.save("run/copy"),
        lambda run: jaxkg.inspect("s.tsv").table().save("s.tsv"),
        lambda run: jaxkg.report([jaxkg.inspect("s.html")], out="s.html"),
    ],
)
def test_python_calls_refuse_the_same(project, call):
    before = contents(project)
    with pytest.raises(jaxkg.JaxkgError, match=r"is an input|is inside the run"):
        call(jaxkg.load("run"))
    assert contents(project) == before


def test_an_updated_run_keeps_both_its_sources(project):
    jaxkg.update("run", "new.tsv", "updated", settings=ONE_EPOCH)
    for source in ("new.tsv", "data/train.tsv"):
        with pytest.raises(jaxkg.JaxkgError, match="was trained on"):
            jaxkg.load("updated").export(source)


def test_an_earlier_result_is_written_over(command, project):
    Path("run.json").write_text('{"made by": "another tool"}')
    for _ in range(2):
        assert command("export", "run", "--out=data/vectors.tsv")[0] == 0
    run = jaxkg.load("run")
    run.score("s.tsv").save("scores.tsv")
    run.score("q.tsv", keep_unknown=True).save("s.tsv")  # Read by another call only.
    assert len(Path("s.tsv").read_text().splitlines()) == 2


def test_labels_cannot_steer_the_terminal(command, tmp_path):
    label = "\x1b]0;title\x07\x9b2J"
    rows = [
        [label if x == "g0m0" else x for x in row] for row in cube.as_labels(cube.TRAIN)
    ]
    cube.train_run(rows, tmp_path / "run", ONE_EPOCH | {"train.refit": False})
    Path("many.tsv").write_text(f"{label}\tup\tg2m0\n" * 2001, "utf-8")

    status, output, _ = command("score", "run", "many.tsv")
    _, _, mistake = command("score", "run", f"{label}.tsv")

    assert status == 0 and output.count(r"\x1b]0;title\x07\x9b2J") == 2001
    assert not {"\x1b", "\x07", "\x9b"} & {*output, *mistake}
    assert command("score", "run", "many.tsv", "--out=exact.tsv")[0] == 0
    assert Path("exact.tsv").read_text("utf-8").count(label) == 2001
