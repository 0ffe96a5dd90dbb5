"""Runs that earlier versions saved must keep opening, and give the same answers."""

import json
from pathlib import Path

import pytest

import jaxkg

ANSWERS = sorted(Path(__file__).parents[1].glob("stored_runs/*/*.json"))


@pytest.mark.parametrize("path", ANSWERS, ids=lambda p: f"{p.parent.name}-{p.stem}")
def test_a_stored_run_gives_the_answers_that_it_gave_when_saved(path):
    run, expected = jaxkg.load(path.with_suffix("")), json.loads(path.read_text())

    if run.settings.classifier.method:
        rows = run.classify("p70")
    else:
        # What `probability` meant then is what a base rate of a half gives.
        query = {"head": "g0m0", "relation": "up", "top": 3, "include_known": True}
        rows, today = run.predict(**query, base_rate=0.5), run.predict(**query)
        assert ("probability" not in today[0]) == run.refitted
        assert ("Train it again" in today.note) == run.refitted

    measured = run.evaluate()["test"]
    if run.settings.model.paths:  # The reasoner is fitted in place of its second stage.
        assert measured["mrr"] >= run.metrics["test"]["mrr"]
    else:
        for row, then in zip(rows, expected, strict=True):
            assert {name: row[name] for name in then} == pytest.approx(then, abs=1e-4)
    assert measured["count"] > 0
    assert len(run.history) == (0 if run.preset == "wl" else 10)
