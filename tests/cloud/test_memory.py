"""A job says what it will need, and refuses what a container's limit rules out."""

import re

import numpy as np
import pytest

from jaxkg.errors import JaxkgError
from jaxkg.training.memory import announce_memory
from tests import small_graph as cube

SHARED = {"model.dim": 128, "train.regime": "shared", "train.negatives": 1024}


@pytest.fixture
def announce(tmp_path, monkeypatch, capsys):
    """The GiB stated for 2**22 entities, whose table is 2 GiB, under a limit in GiB."""
    monkeypatch.setattr("jaxkg.training.room._LIMITS", [tmp_path / "memory.max"])
    monkeypatch.setattr("os.sysconf", lambda name: 2**20)  # A machine of 1 TiB.

    def announce(limit, changes, triples=10):
        (tmp_path / "memory.max").write_text(f"{int(limit * 2**30)}\n")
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
