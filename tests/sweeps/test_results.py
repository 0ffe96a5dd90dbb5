"""Statistics and choices, from stated scores."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import jaxkg
from jaxkg.reports.sweep_tables import sweep_text
from jaxkg.sweeps.folder import SweepFolder
from jaxkg.sweeps.grid import checked_grids, variants
from jaxkg.sweeps.results import SweepResults
from tests.sweeps.records import stated

DIMS = {"model.dim": [2, 4, 6]}


def bounds(estimate):
    return estimate["mean"] + np.array([-1, 1]) * estimate["interval"]


def test_intervals_and_differences_are_students(tmp_path):
    rng = np.random.default_rng(0)
    tests = rng.random(5) + 0.05 * rng.random((3, 5))  # Seeds matter most.
    results = stated(
        tmp_path, DIMS, lambda v, seed: (0.5, tests[v["model.dim"] // 2 - 1, seed]), 5
    )

    first, _, last = results["variants"]
    alone = stats.ttest_1samp(tests[2], 0).confidence_interval()
    paired = stats.ttest_rel(tests[2], tests[0]).confidence_interval()
    np.testing.assert_allclose(bounds(last["test"]["mrr"]), alone)
    np.testing.assert_allclose(bounds(last["difference"]["mrr"]), paired)
    assert last["difference"]["mrr"]["wins"] == np.sum(tests[2] > tests[0])
    assert first["difference"] == {}
    np.testing.assert_allclose(
        bounds(results.difference("model.dim=4", "model.dim=6")),
        stats.ttest_rel(tests[1], tests[2]).confidence_interval(),
    )
    with pytest.raises(jaxkg.JaxkgError, match=r"no variant 'model.dim=8'"):
        results.difference("model.dim=8", "model.dim=6")

    frame = results.to_pandas()
    assert list(frame["model.dim"]) == [2, 4, 6]
    np.testing.assert_allclose(frame["test_mrr"], tests.mean(axis=1))
    assert frame["difference_mrr_pairs"][2] == 5 and len(results.table("trials")) == 15
    assert json.loads(json.dumps(results, allow_nan=False)) == results


@pytest.mark.parametrize("fate", ["failed", "started", "not run"])
def test_the_best_is_by_validation_among_variants_with_every_seed(tmp_path, fate):
    def score(values, seed):
        if values["model.dim"] == 6:
            return fate if seed == 1 else (0.9, 0.5 + seed)
        return (0.4, 0.9 + seed) if values["model.dim"] == 2 else (0.6, 0.1)

    results = stated(tmp_path, DIMS, score)

    assert results["groups"][0]["best"] == "model.dim=4"
    lucky = results["variants"][2]
    assert (lucky["finished"], lucky["test"]["mrr"]["mean"]) == (2, 1.5)
    assert lucky["difference"]["mrr"] == pytest.approx(
        {"mean": -0.4, "interval": 0, "wins": 0, "pairs": 2}
    )


def test_splits_are_pooled_and_never_compared(tmp_path):
    scores = np.random.default_rng(0).random((2, 4, 3))  # Dim, split, seed.
    grid = {"data.seed": range(4), "model.dim": [2, 4]}

    def score(values, seed):
        return (scores[values["model.dim"] // 4, values["data.seed"], seed],) * 2

    results = stated(tmp_path, grid, score)

    first, second = results["variants"]
    assert second["settings"] == {"model.dim": 4} and second["finished"] == 12
    best = f"model.dim={2 + 2 * scores.mean(axis=(1, 2)).argmax()}"
    assert results["groups"][0]["best"] == best
    by_split = scores.mean(axis=2)
    alone = stats.ttest_1samp(by_split[0], 0).confidence_interval()
    paired = stats.ttest_rel(by_split[1], by_split[0]).confidence_interval()
    np.testing.assert_allclose(bounds(first["test"]["mrr"]), alone)
    np.testing.assert_allclose(bounds(second["difference"]["mrr"]), paired)
    assert results.difference("model.dim=4", "model.dim=2")["pairs"] == 4
    assert "pools 4 splits" in sweep_text(results)


def test_variants_with_other_tests_have_no_best(tmp_path):
    results = stated(tmp_path, {"data.holdout": [0.1, 0.2]}, lambda v, seed: (1, 1))
    assert results["groups"][0]["best"] is None
    assert "data.holdout changes the test" in sweep_text(results)


def test_a_variant_with_a_failed_seed_is_not_chosen_even_alone(tmp_path):
    results = stated(tmp_path, {}, lambda values, seed: "failed" if seed else (1, 1))
    assert results["groups"][0]["best"] is None


def test_a_table_holds_a_field_of_text_and_of_lists(tmp_path):
    grid = {"eval.relations": [["a", "b"], "auto"], "graph.gate": [True, False]}
    stated(tmp_path, grid, lambda v, seed: (1, 1) if v["graph.gate"] else "not run", 1)
    folder = SweepFolder(tmp_path)
    # A command's own plan has tuples where the stored one has lists.
    plan = replace(folder.plan(), variants=variants(checked_grids(grid)))
    for results in (SweepResults(folder), SweepResults(folder, plan)):
        cells = [row["eval.relations"] for row in results.table()]
        assert cells == ["a,b", "a,b", None, None]
