"""Four devices, and two processes, give what one device gives."""

import json
import shutil

import numpy as np
import pytest

import jaxkg
from tests.cloud import cases
from tests.cloud.conftest import free_address

TOPOLOGIES = {"1x4": 13, "2x1": 25}  # Processes × devices, and each one's share of 49.


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = cases.write_inputs(tmp_path_factory.mktemp("devices"))
    cases.interrupted(folder, "table", "begun")
    return folder


@pytest.fixture(scope="module")
def alone(folder):
    return {case: cases.train(folder, case, case) for case in cases.CASES}


@pytest.fixture(scope="module")
def expected(alone):
    return {case: cases.outcome(run) for case, run in alone.items()}


def results_on(name, folder, start):
    shutil.copytree(folder / "begun", folder / name / "begun-elsewhere")
    count, devices = map(int, name.split("x"))
    joining = [(free, count, i) for free in [free_address()] for i in range(count)]
    jobs = [
        start("-m", "tests.cloud.cases", folder, devices, *numbers * (count > 1))
        for numbers in joining
    ]
    logs = [job.communicate(timeout=900)[1] for job in jobs]
    assert not any(job.returncode for job in jobs), "\n".join(logs)
    assert "Resuming from step" in logs[0] and "Epoch" not in "".join(logs[1:])
    # The next topology resumes what this one stopped.
    shutil.rmtree(folder / "begun")
    shutil.copytree(folder / name / "stopped", folder / "begun")
    return json.loads((folder / name / "results.json").read_text())


def assert_alike(found, wanted):
    assert found["answers"] == wanted["answers"]
    assert found["ranks"] == wanted["ranks"]
    for name in ("losses", "scores", "vectors"):
        np.testing.assert_allclose(found[name], wanted[name], rtol=1e-4, atol=1e-5)


# One test, since each of pytest's workers would start a fixture's jobs anew.
def test_many_devices_and_processes_give_one_devices_results(
    folder, alone, expected, start, subtests, capsys
):
    for name, rows in TOPOLOGIES.items():
        results = results_on(name, folder, start)
        for case in cases.CASES:
            with subtests.test(f"{case} on {name}"):
                assert results[case]["rows_a_device"] == rows
                assert_alike(results[case], expected[case])
        for program, sizes in results.get("compiled", {}).items():
            with subtests.test(f"{program} holds and gathers no whole table"):
                quarters = 2 if program == "step" else 1  # With Adagrad's state.
                share = sizes["held"] / (4 * 128 * cases.MANY)
                assert share == pytest.approx(quarters / 4, rel=0.01)
                assert sizes["temporary"] < 2**26 and sizes["sent"] < 2**20
        with subtests.test(f"a batch's padding reads zeros on {name}"):
            assert results["around_the_end"] == [48, 0]
        table = alone["table"]
        with subtests.test(f"similar entities and exported vectors on {name}"):
            assert results["similar"] == [row["entity"] for row in table.similar("odd")]
            vectors = table.answerer.ranker.vectors[0]
            np.testing.assert_allclose(results["exported"], vectors, atol=1e-4)
        with subtests.test(f"runs move to and from {name}"):
            assert_alike(results["resumed"], expected["table"])
            loaded = jaxkg.load(folder / name / "table")
            assert_alike(cases.outcome(loaded), expected["table"])
            capsys.readouterr()
            resumed = cases.train(folder, "table", f"{name}/stopped")
            assert "Resuming from step" in capsys.readouterr().err
            assert_alike(cases.outcome(resumed), expected["table"])
