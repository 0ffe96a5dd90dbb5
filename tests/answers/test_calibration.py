import dataclasses

import numpy as np
import pytest
from scipy.special import expit

from jaxkg.config.data import DataSettings
from jaxkg.data.dataset import Dataset
from jaxkg.data.loading import load_dataset
from jaxkg.evaluation.calibrating import Calibrator
from jaxkg.graph.corruptions import corruptions
from jaxkg.ranking.platt import Examples, fit_lines, judged
from tests.answers.world import FACTS, MISSING, triples, write


def calibrate(run, dataset):
    return Calibrator(run.answerer.ranker, dataset, run.settings).calibration()


def test_the_fit_recovers_the_true_log_odds_of_two_gaussians():
    # Between N(m + d, 1) and N(m - d, 1), they are 2 d (x - m).
    rng = np.random.default_rng(0)
    groups, truths = rng.integers(2, size=40_000), rng.random(40_000) < 0.3
    middles, gaps = np.array([3.0, -1.0]), np.array([1.0, 0.5])
    margins = rng.normal(middles[groups] + gaps[groups] * (2 * truths - 1))
    examples = Examples(margins, groups, truths)

    lines = fit_lines(examples, 3, by_group=True)
    np.testing.assert_allclose(lines[:2], [[2, -6], [1, 1]], rtol=0.05)
    first = Examples(*(column[groups == 0] for column in examples))
    np.testing.assert_allclose(
        fit_lines(first, 2, by_group=False), [[2, -6]] * 2, rtol=0.05
    )


def test_a_line_rises_and_stays_finite_on_hopeless_or_perfect_data():
    truths, groups = np.array([True, False]), np.zeros(2, int)
    for margins in ([-5.0, 5.0], [5.0, -5.0], [1.0, 1.0]):
        examples = Examples(np.array(margins), groups, truths)
        ((slope, intercept),) = fit_lines(examples, 1, by_group=False)
        assert slope > 0
        assert 0.2 < expit(slope * margins[0] + intercept) < 0.8


def test_error_and_accuracy_weigh_the_classes_equally():
    error, accuracy = judged(
        np.array([0.95, 0.15, 0.75]), np.array([True, False, False])
    )
    assert error == pytest.approx(0.5 * 0.05 + 0.25 * 0.15 + 0.25 * 0.75)
    assert accuracy == 0.75


def test_corruptions_are_unknown_and_keep_each_entity_in_a_role_that_it_has_had(run):
    dataset, known = run.dataset, run.dataset.known_graph
    counts = len(dataset.entities), len(dataset.relations)
    facts = dataset.train[dataset.train[:, 1] > 0]
    made = corruptions(facts, facts, known, counts, np.random.default_rng(0))
    assert len(made) == 2 * len(facts)
    assert not set(map(tuple, made)) & set(map(tuple, dataset.known))
    for side in (np.s_[:, :2], np.s_[:, 1:]):
        assert set(map(tuple, made[side])) <= set(map(tuple, facts[side]))


@pytest.mark.parametrize("name", ["run", "refitted"])
def test_higher_is_likelier_and_the_assumptions_are_stated(name, request):
    run = request.getfixturevalue(name)
    false = [(h, r, f"{t[:-2]}{(int(t[-2]) + 1) % 4}{t[-1]}") for h, r, t in MISSING]
    true, false = (run.score(x, base_rate=0.5).to_pandas() for x in (MISSING, false))
    assert true.score.mean() > false.score.mean()
    assert true.probability.median() > 0.7 > 0.3 > false.probability.median()

    quality = run.calibration.quality
    assert (quality.base_rate, quality.before_refit) == (0.5, name == "refitted")
    assert quality.fitted_on == len(run.dataset.valid)
    assert quality.measured_on == len(run.dataset.test)
    assert f"{quality.error:.3f}" in repr(run.predict(top=1, base_rate=0.5))
    assert "if 10% of the true facts are missing" in repr(run.predict(top=1))


def test_test_triples_measure_the_fit_and_play_no_part_in_it(run):
    other = dataclasses.replace(run.dataset, test=run.dataset.test[:, ::-1].copy())
    other, own = calibrate(run, other), run.calibration
    np.testing.assert_allclose(other.lines, own.lines)
    np.testing.assert_allclose(other.network.outer, own.network.outer)
    assert other.quality.error != own.quality.error and other.bands != own.bands


def test_a_folders_negatives_are_kept_and_calibrated_on(run, tmp_path):
    for split in ("train", "valid", "test"):
        h, r, t = getattr(run.dataset, split).T
        labels = run.dataset.entities.take, run.dataset.relations.take
        rows = zip(labels[0](h), labels[1](r), labels[0](t), strict=True)
        write(tmp_path / f"{split}.tsv", rows)
    # Negatives as likely as facts leave nothing to tell apart.
    write(tmp_path / "valid_negatives.tsv", [*MISSING, ("who", "binds", "007")])
    loaded = load_dataset(tmp_path, DataSettings(), seed=0)
    assert "skipped 1 with an unknown label" in loaded.notes[-1]
    loaded.save(tmp_path)

    quality = calibrate(run, Dataset.load(tmp_path)).quality
    assert quality.negatives == "given"
    assert quality.accuracy < 0.75 < run.calibration.quality.accuracy


def test_a_run_with_nothing_held_out_ranks_but_gives_no_probabilities(text_run):
    rows = text_run.predict(top=3)
    assert len(rows) == 3 and not set(triples(rows)) & set(FACTS)
    assert "probability" not in rows[0]
    assert "no probabilities" in repr(rows)
