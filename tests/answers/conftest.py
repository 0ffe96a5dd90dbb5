"""A few tiny runs, trained once and shared."""

import json

import pytest

import jaxkg
from jaxkg.cli import main
from tests.answers.world import DETAILS, FACTS, QUICK, write
from tests.tiny_bert import write_tiny_bert


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """ComplEx with types and names, measured on splits that it never trains on."""
    folder = tmp_path_factory.mktemp("clinic")
    details = write(folder / "entities.tsv", [("id", "name", "type"), *DETAILS])
    settings = QUICK | {"data.entities": details, "train.refit": False}
    return jaxkg.train(FACTS, folder / "run", preset="complex", settings=settings)


@pytest.fixture(scope="session")
def refitted(tmp_path_factory):
    """TransE with bare labels, from a file in an unusual layout."""
    folder = tmp_path_factory.mktemp("refitted")
    data = write(folder / "facts.txt", [(t, h, r) for h, r, t in FACTS], "~")
    settings = QUICK | {"data.columns": "2,3,1", "data.delimiter": "~"}
    settings |= {"model.scorer": "transe", "model.margin": 4, "train.penalty": "none"}
    settings |= {"train.relation_prediction": 0}
    return jaxkg.train(data, folder / "run", preset="complex", settings=settings)


@pytest.fixture(scope="session")
def text_run(tmp_path_factory):
    """A graph encoder over a tiny text model, where the labels are the text."""
    folder = tmp_path_factory.mktemp("text")
    settings = {
        "text.model": str(write_tiny_bert(folder / "bert")),
        "model.scorer": "distmult",
        "model.dim": 8,
        "model.paths": False,
        "graph.layers": 1,
        "graph.densify_degree": 4,
        "graph.sampling": "whole",
        "symcl.weight": 0,
        "train.epochs": 1,
        "train.regime": "1vsall",
        "data.holdout": 0,
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAXKG_CACHE", str(folder / "cache"))
        return jaxkg.train(FACTS, folder / "run", preset="inductive", settings=settings)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXKG_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def command(capsys):
    """Runs a command line; gives its status, its output (parsed if JSON), its notes."""

    def run_command(*arguments):
        capsys.readouterr()
        status = main.run([str(argument) for argument in arguments])
        out, notes = capsys.readouterr()
        parsed = "--json" in arguments and not status
        return status, json.loads(out) if parsed else out, notes

    return run_command
