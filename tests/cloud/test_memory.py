"""A job says what it will need, and refuses what a container's limit rules out."""

import re

import numpy as np
import pytest

from jaxkg import cluster
from jaxkg.errors import JaxkgError
from jaxkg.training import room
from jaxkg.training.memory import announce_memory
from tests import small_graph as cube

SHARED = {"model.dim": 128, "train.regime": "shared", "train.negatives": 1024}


@pytest.fixture
def system(tmp_path, monkeypatch):
    """Writes the system's files, on a machine of 1 TiB."""
    monkeypatch.setattr(room, "SYSTEM_ROOT", tmp_path)
    monkeypatch.setattr("os.sysconf", lambda name: 2**20)

    def write(name, content):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")

    return write


@pytest.fixture
def announce(system, capsys):
    """The GiB stated for 2**22 entities, whose table is 2 GiB, under a limit in GiB."""
    system("proc/self/cgroup", "0::/")

    def announce(limit, changes, triples=10):
        system("sys/fs/cgroup/memory.max", int(limit * 2**30))
        train = np.broadcast_to(np.int32(0), (triples, 3))
        dataset = type(cube.as_dataset())(range(2**22), [0], train, [], [])
        announce_memory(cube.plain_settings(SHARED | changes), dataset)
        return float(re.search(r"about (\S+) of", capsys.readouterr().err)[1])

    return announce


def test_the_estimate_counts_the_optimiser_and_spare_copies_that_fit(announce):
    tight = announce(10, {})
    assert announce(10, {"train.optimizer": "adam"}) == pytest.approx(tight + 2)
    assert announce(100, {}) == pytest.approx(tight + 4)


@pytest.mark.parametrize(
    ("changes", "triples", "named"),
    [
        ({"train.optimizer": "adam"}, 10, "model.dim=128 needs at least 6.0 GiB"),
        ({"train.regime": "1vsall", "train.batch_size": 1024}, 10, "Use shared"),
        ({"symcl.weight": 0.1}, 10**8, "or set symcl.weight=0"),
    ],
)
def test_what_cannot_fit_names_its_setting(announce, changes, triples, named):
    assert announce(5.5, {})
    with pytest.raises(JaxkgError, match=named):
        announce(5.5, changes, triples)


@pytest.mark.parametrize(
    ("groups", "limit"),
    [
        ("0::/slurm/job_7/task_0", "{}/memory.max"),
        ("5:cpu:/\n4:memory:/slurm/job_7/task_0", "memory/{}/memory.limit_in_bytes"),
    ],
)
def test_a_slurm_jobs_limit_is_shared_by_its_tasks(system, monkeypatch, groups, limit):
    system("proc/self/cgroup", groups)
    assert room.host_bytes() == 2**40
    system(f"sys/fs/cgroup/{limit.format('slurm/job_7/task_0')}", "max")
    system(f"sys/fs/cgroup/{limit.format('slurm/job_7')}", 64 * 2**30)
    system(f"sys/fs/cgroup/{limit.format('slurm/job_8')}", 2**30)
    assert room.host_bytes() == 64 * 2**30
    monkeypatch.setattr(cluster, "processes_on_host", 8)
    assert room.host_bytes() == 8 * 2**30
