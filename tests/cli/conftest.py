import shutil

import pytest

from jaxkg.cli.main import run


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    """Runs a command line in an empty folder; gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        capsys.readouterr()
        return run(list(map(str, arguments))), *capsys.readouterr()

    return call


@pytest.fixture
def refusal(command):
    """Runs a command line that must be refused, and gives the message."""

    def call(*arguments):
        status, output, errors = command(*arguments)
        _, prefix, message = errors.rpartition("jaxkg: ")
        assert (status, output) == (2, "") and prefix and "Traceback" not in errors
        assert len(message) < 600
        return message

    return call


@pytest.fixture
def finished(cube_run, tmp_path):
    """A copy of a finished run."""
    return shutil.copytree(cube_run.path, tmp_path / "finished")
