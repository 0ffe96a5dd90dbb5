"""What only a fresh process can show: imports, global state, signals."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

import jaxkg
from tests import small_graph as cube

HOST_SIDE = """
import importlib, os, pkgutil, sys
import jaxkg

before = dict(os.environ)
for layer in ("config", "data", "graph"):
    package = importlib.import_module(f"jaxkg.{layer}")
    for module in pkgutil.walk_packages(package.__path__, f"jaxkg.{layer}."):
        importlib.import_module(module.name)
assert os.environ == before

from jaxkg.cli.main import run
assert run(["--help"]) == run(["train", "--help"]) == run(["--version"]) == 0
assert not {"jax", "flax", "transformers", "sklearn", "matplotlib"} & {*sys.modules}
"""

FROM_PYTHON = """
import json, logging, signal, sys
import jax, numpy as np

def global_state():
    handlers = [signal.getsignal(s) for s in (signal.SIGINT, signal.SIGTERM)]
    random = np.random.get_state()[1].tolist()
    return dict(jax.config.values), handlers, random, np.geterr(), logging.root.level

before = global_state()
import jaxkg
jaxkg.train
rows = list(jaxkg.load("moved").predict(head="g0m0", relation="up"))
assert global_state() == before
assert "torch" not in sys.modules
print(json.dumps(rows))
"""


def python(script, folder):
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_host_side_and_help_load_no_jax(tmp_path):
    assert "Usage: jaxkg" in python(HOST_SIDE, tmp_path)


def test_a_moved_run_answers_in_a_new_process_that_stays_as_it_was(tmp_path):
    data = cube.write_folder(tmp_path / "data")
    run = cube.train_run(data, tmp_path / "run")
    expected = list(run.predict(head="g0m0", relation="up"))
    shutil.rmtree(data)
    run.path.rename(tmp_path / "moved")
    (tmp_path / "torch.py").touch()  # So that even a guarded import would be seen.
    assert json.loads(python(FROM_PYTHON, tmp_path)) == expected


def test_sigterm_saves_a_checkpoint_that_the_next_run_resumes(
    cube_folder, tmp_path, capsys, monkeypatch
):
    endless = {"train.epochs": 10**6, "train.patience": 10**6}
    command = [sys.executable, "-m", "jaxkg", "train", cube_folder, "--out=run"]
    environment = os.environ | {"JAXKG_CACHE": str(tmp_path / "cache")}
    del environment["JAX_COMPILATION_CACHE_DIR"]
    with subprocess.Popen(
        [*command, *cube.plain_flags(endless)],
        cwd=tmp_path,
        env=environment,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            assert any(line.startswith("Epoch 2") for line in process.stderr)
            with pytest.raises(jaxkg.JaxkgError, match="Another job"):
                cube.train_run(cube_folder, tmp_path / "run", endless)
        finally:
            process.terminate()
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 128 + signal.SIGTERM
    assert any((tmp_path / "cache" / "compiled").iterdir())

    def stop(*arguments):
        raise InterruptedError

    monkeypatch.setattr("jaxkg.training.step.Stepper.run", stop)
    with pytest.raises(InterruptedError):
        cube.train_run(cube_folder, tmp_path / "run", endless)
    assert "Resuming from step" in capsys.readouterr().err
