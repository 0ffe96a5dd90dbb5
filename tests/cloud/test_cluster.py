"""Joining a job. JAX's own call is a mock, so nothing is detected or contacted."""

import tomllib
from unittest import mock

import jax
import pytest

import jaxkg
from jaxkg import cluster
from tests.cloud.conftest import ROOT


@pytest.fixture(autouse=True)
def initialize(monkeypatch):
    monkeypatch.setattr(jax.distributed, "initialize", call := mock.Mock())
    monkeypatch.setattr(jax.config, "update", mock.Mock())
    return call


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ({"processes": 2}, "Give all of --coordinator"),
        ({"coordinator": "127.0.0.1", "processes": 2, "process_id": 0}, "HOST:PORT"),
    ],
)
def test_incomplete_flags_are_refused_before_any_connection(initialize, flags, named):
    with pytest.raises(jaxkg.JaxkgError, match=named):
        cluster.join(**flags)
    assert not initialize.called


# JAX reads [] as every device, and None as the one of the task's number on its host.
@pytest.mark.parametrize(
    ("variables", "devices"),
    [
        ("SLURM_NTASKS=2 SLURM_STEP_NUM_NODES=2", []),
        ("SLURM_NTASKS=16 SLURM_STEP_NUM_NODES=2", None),
        ("SLURM_NTASKS=2 SLURM_STEP_NUM_NODES=2 JAX_LOCAL_DEVICE_IDS=3", None),
        ("OMPI_COMM_WORLD_LOCAL_SIZE=1", []),
        ("OMPI_COMM_WORLD_LOCAL_SIZE=8", None),
        ("", None),
    ],
)
def test_a_task_alone_on_its_host_gets_every_gpu(
    initialize, monkeypatch, variables, devices
):
    for variable in variables.split():
        monkeypatch.setenv(*variable.split("="))
    cluster.join(cluster=True)
    assert initialize.call_args.kwargs["local_device_ids"] == devices
    assert cluster.processes_on_host == 1


def test_kubernetes_without_its_package_names_the_extra(initialize, monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "unused")
    initialize.side_effect = ValueError("coordinator_address should be defined.")
    with pytest.raises(jaxkg.JaxkgError, match="`k8s` extra"):
        cluster.join(cluster=True)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert project["optional-dependencies"]["k8s"] == ["jax[k8s]"]
