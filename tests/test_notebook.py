"""Runs the Colab notebook's cells in IPython, with a stand-in for pip."""

import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import jaxkg
from tests.small_graph import PLAIN, TEST, TRAIN, VALID, as_labels

ROOT = Path(__file__).resolve().parents[1]
CELLS = {
    cell["id"]: "".join(cell["source"])
    for cell in json.loads((ROOT / "launch/colab.ipynb").read_text())["cells"]
    if cell["cell_type"] == "code"
}


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    yield InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    InteractiveShell.clear_instance()


@pytest.fixture
def pip(monkeypatch):
    """What pip was asked to do, on a machine without a GPU."""
    calls, run = [], subprocess.run

    def pretend(command, **options):
        if "pip" not in command:
            return run(command, **options)
        calls.append([word for word in command[3:] if word[0] != "-"])
        return subprocess.CompletedProcess(command, 0, "", "")

    monkeypatch.setattr(subprocess, "run", pretend)
    monkeypatch.setattr(shutil, "which", lambda name: None)
    return calls


def test_it_goes_from_install_to_predictions_on_a_users_file(shell, pip):
    facts = as_labels([*TRAIN, *VALID, *TEST])
    with Path("my facts.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("Head", "Relation", "Tail"), *facts[3:]])
    edits = {"source": {"SOURCE": str(ROOT)}}
    edits["data"] = {"DATA": "my facts.csv", "SETTINGS": PLAIN | {"train.epochs": 8}}

    shown = {}
    for name, code in CELLS.items():
        outcome = shell.run_cell(code)
        outcome.raise_error()
        shown[name] = shell.display_formatter.format(outcome.result)[0]
        shell.push(edits.get(name, {}))

    assert pip == [["install", str(ROOT)]]
    for name in ("inspect", "train", "predict", "missing"):
        assert "<table" in shown[name]["text/html"]
    assert "<iframe" in shown["report"]["text/html"] and Path("report.html").exists()
    with Path("missing-facts.csv").open(encoding="utf-8-sig") as file:
        rows = [(r["head"], r["relation"], r["tail"]) for r in csv.DictReader(file)]
    assert len(rows) == 100 and not set(rows) & set(facts[3:])
    assert rows[0] in facts[:3]
    shutil.unpack_archive("run.zip", "elsewhere")
    assert jaxkg.load("elsewhere").metrics == shell.user_ns["run"].metrics


def test_an_address_is_cloned_and_no_source_installs_nothing(shell, pip, tmp_path):
    shell.run_cell(CELLS["source"])
    with pytest.raises(ValueError, match="Set SOURCE"):
        shell.run_cell(CELLS["install"]).raise_error()
    assert not pip

    subprocess.check_call(["git", "init", "--quiet", "origin"])
    shell.push({"SOURCE": (tmp_path / "origin").as_uri()})
    shell.run_cell(CELLS["install"]).raise_error()

    (clone,) = (Path(target) for _, target in pip)
    assert clone.name == "jaxkg-source" and (clone / ".git").is_dir()


CUDA12 = ["jax-cuda12-pjrt", "jax-cuda12-plugin"]


@pytest.mark.parametrize(
    ("gpu", "present", "removed", "extra"),
    [
        ("580.82.07, 7.5", CUDA12, CUDA12, "cuda"),
        ("550.54.15, 8.0", CUDA12, [], "cuda12"),
        ("580.82.07, 7.0", ["jax-cuda13-plugin"], ["jax-cuda13-plugin"], "cuda12"),
        (None, ["libtpu"], [], "tpu"),
    ],
)
def test_the_install_leaves_one_plugin_that_suits_the_device(
    pip, tmp_path, monkeypatch, gpu, present, removed, extra
):
    (program := tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho {gpu}\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(shutil, "which", lambda name: gpu and program)
    packages = [SimpleNamespace(name=name.replace("-", "_")) for name in present]
    monkeypatch.setattr("importlib.metadata.distributions", lambda: packages)

    exec(CELLS["install"], {"SOURCE": str(ROOT)})

    assert pip[:-1] == [["uninstall", *removed]] * bool(removed)
    assert pip[-1] == ["install", f"{ROOT}[{extra}]"]
    assert f"\n{extra} = " in (ROOT / "pyproject.toml").read_text()
