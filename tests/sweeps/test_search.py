import numpy as np
import pytest

import jaxkg
from jaxkg.sweeps import search
from jaxkg.sweeps.grid import checked_grids
from tests.reports.test_page import Parsed

pytest.importorskip("optuna")

RATE = "train.learning_rate"


def drawn(grid, score, count, **options):
    (space,), records = checked_grids(grid), []
    for number in range(count):
        values = search.draw(space, records, "mrr", (0, number), **options)
        mrr = score(values)
        outcome = {"status": "finished", "valid": {"mrr": mrr}}
        records.append({"values": values} | (outcome if mrr else {"status": "failed"}))
    return [record["values"] for record in records]


def test_draws_close_in_on_the_best_and_away_from_failures():
    def score(values):
        return None if values[RATE] > 1 else 10 - abs(np.log10(values[RATE]) + 2)

    rates = [values[RATE] for values in drawn({RATE: "1e-6..1e6"}, score, 30)]

    misses = np.abs(np.log10(rates[15:]) + 2)
    assert np.median(misses) < 1.5  # Uniform draws would miss by about 3.
    assert np.mean(np.greater(rates[15:], 1)) < 0.25


def test_no_values_are_drawn_twice():
    grid = {"model.dim": [2, "auto"], "graph.gate": [True, False], "symcl.hops": "1..2"}
    values = drawn(grid, lambda values: values["symcl.hops"], 8)
    assert len({tuple(own.values()) for own in values}) == 8


def test_values_that_cannot_train_are_drawn_again():
    def check(values):
        if values["model.dim"] % 4:
            raise jaxkg.JaxkgError

    values = drawn({"model.dim": "8..512"}, lambda values: 1, 8, check=check)
    assert [own["model.dim"] % 4 for own in values] == [0] * 8


def test_pruning_is_below_the_median_after_a_warm_up():
    (space,) = checked_grids({RATE: "0.1..1"})
    earlier = [
        {"values": {RATE: 0.5}, "status": "finished", "valid": {"mrr": m}}
        | {"curve": [m] * 6}
        for m in (0.1, 0.5, 0.6)
    ]

    def verdicts(mrr, earlier):
        prune = search.pruner(space, earlier, "mrr")
        return [prune([mrr] * length) for length in range(1, 5)]

    assert verdicts(0.45, earlier) == [False, False, False, True]
    assert not any(verdicts(0.55, earlier) + verdicts(0.0, earlier[:2]))


def test_a_search_in_two_tasks_prunes_and_gives_its_best_every_seed(swept, capsys):
    def run(**options):
        changes = {"train.epochs": 5}
        return swept({RATE: "1e-5..0.3"}, changes, search=7, **options)

    halfway = run(task=0, tasks=2)
    assert max(variant["finished"] for variant in halfway["variants"]) == 1
    results = run(task=1, tasks=2)

    _, *searched = results["variants"]
    firsts = [t for t in results["trials"] if t["seed"] == 0 and t["valid"]][1:]
    winner = max(firsts, key=lambda trial: trial["valid"]["mrr"])["variant"]
    assert [v["variant"] for v in searched if v["finished"] == 2] == [winner]
    assert results["groups"][0]["rival"] == winner
    pruned = [variant for variant in searched if variant["pruned"]]
    assert pruned and not any(variant["test"] for variant in pruned)
    second = jaxkg.load(results.path / winner / "seed-1").settings.flat()
    assert {RATE: second[RATE]} in [
        v["settings"] for v in searched if v["finished"] == 2
    ]

    capsys.readouterr()
    assert run() == results and "Training" not in capsys.readouterr().err
    assert f"Validation MRR by {RATE}" in Parsed(jaxkg.report(results).html).charts
    with pytest.raises(jaxkg.JaxkgError, match="the search was"):
        swept({RATE: "0.01..0.3"}, {"train.epochs": 5}, search=7)
