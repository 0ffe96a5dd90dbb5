"""Probabilities in worlds where the true chance of each triple is known."""

import dataclasses
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit

from jaxkg import JaxkgError
from jaxkg.answers import missing
from jaxkg.answers.answerer import Answerer
from jaxkg.answers.search import Search
from jaxkg.config.settings import Settings
from jaxkg.data.loading import load_dataset
from jaxkg.evaluation.calibrating import Calibrator
from jaxkg.evaluation.calibration import Assumed
from jaxkg.graph.index import Graph
from jaxkg.graph.vacancies import Vacancies

COUNT = 400


@dataclasses.dataclass
class Table:
    """A ranker whose scores are given: [signed relation, entity, answer]."""

    scores: np.ndarray
    cost: float = 1

    def score(self, questions):
        return self.scores[questions[:, 1], questions[:, 0], questions[:, 2]]

    def top(self, queries, k, filter, batch_size=512):
        entities, relations = queries.T[:, :, None]
        admitted = filter.admits(entities, relations, np.arange(self.scores.shape[1]))
        scores = np.where(
            admitted, self.scores[relations[:, 0], entities[:, 0]], -np.inf
        )
        ids = np.argsort(-scores, axis=1)[:, :k]
        return np.take_along_axis(scores, ids, 1), ids


def suggestions(stated, scores, top):
    """After a split, a calibration and a refit: (relation, head, tail), and chances."""
    rows = [(f"e{h:03}", f"r{r}", f"e{t:03}") for r, h, t in np.argwhere(stated)]
    settings = Settings()
    dataset = load_dataset(rows, settings.data, seed=0)
    assert len(dataset.entities) == COUNT
    ranker = Table(np.float32([*scores, *scores.transpose(0, 2, 1)]))
    calibrator = Calibrator(ranker, dataset, settings)
    calibration = calibrator.for_refit(calibrator.calibration())
    family = SimpleNamespace(
        dataset=dataset.pooled(), settings=settings, bind=lambda x: x
    )
    answerer = Answerer(family, ranker, calibration.moved_to(ranker, family.dataset))
    found = missing.anywhere(Search(answerer), np.arange(len(stated)), top)
    return tuple(found.triples.T[[1, 0, 2]]), Assumed().chances(found.odds)


@pytest.mark.parametrize("seed", range(2))
def test_stated_chances_are_the_true_ones_though_scores_do_not_compare(seed):
    rng = np.random.default_rng(seed)
    logits = rng.normal(-9, 5, (2, COUNT, COUNT))
    chances = expit(logits) * (1 - np.eye(COUNT))
    stated = rng.random(logits.shape) < 0.9 * chances
    shifted = logits + np.reshape([3, -4], (2, 1, 1))

    places, said = suggestions(stated, shifted, 1500)

    true = 0.1 * chances[places] / (1 - 0.9 * chances[places])
    assert true[:400].mean() > 0.6
    for top in (400, 1500):
        assert said[:top].mean() == pytest.approx(true[:top].mean(), abs=0.15)


def test_missing_mirrors_come_first_though_no_held_out_fact_has_one():
    rng = np.random.default_rng(0)
    upper = np.triu(rng.random((COUNT, COUNT)) < 0.03, 1)
    lost = upper & (rng.random(upper.shape) < 0.1)
    stated = (upper & ~lost) | upper.T

    places, said = suggestions(
        stated[None], rng.random((1, COUNT, COUNT)), lost.sum() + 1
    )

    assert lost[None][places][:-1].all()
    assert said[-2] > 0.9 and said[-1] < 0.1


def test_empty_slots_are_searched_and_a_filled_one_is_not_offered_more(
    monkeypatch, capsys
):
    monkeypatch.setattr(missing, "CHEAP", 0)
    partners = np.eye(COUNT, k=COUNT // 2, dtype=bool)
    stated = np.stack([partners, partners & (np.arange(COUNT) % 10 > 0)])
    noise = np.random.default_rng(0).normal(0, 1, stated.shape)

    places, said = suggestions(stated, 9 * partners + noise, 21)

    assert (partners & ~stated[1])[places[1:]][:20].all()
    assert said[:20].mean() > 0.7 and said[20] < 0.1
    assert "would reach 100% of the known facts" in capsys.readouterr().err


@pytest.mark.parametrize("seed", range(3))
def test_a_slots_need_is_the_same_in_bulk_and_a_hidden_fact_leaves_no_trace(seed):
    rng = np.random.default_rng(seed)
    facts = np.unique(rng.integers([60, 3, 60], size=(150, 3)), axis=0)
    facts = facts[facts[:, 0] != facts[:, 2]]
    vacancies = Vacancies(Graph(facts, 60, 3))
    ((entities, needs),) = vacancies.all_needs(np.arange(6))
    asked = entities.repeat(6), np.tile(np.arange(6), 60)
    one_by_one = vacancies.described(*asked, np.zeros(360, bool))
    np.testing.assert_allclose(one_by_one[:, 0], needs.ravel(), atol=1e-4)

    for row in range(0, len(facts), 15):
        slot = facts[row : row + 1, 0], facts[row : row + 1, 1]
        without = Vacancies(Graph(np.delete(facts, row, 0), 60, 3))
        hidden = vacancies.described(*slot, np.array([True]))
        absent = without.described(*slot, np.array([False]))
        np.testing.assert_allclose(hidden[:, 1:], absent[:, 1:], atol=0.1)


def test_the_assumed_share_scales_a_chance_and_is_checked(run):
    chances = [
        run.predict(top=60, missing_share=m)[-1]["probability"] for m in (0.1, 0.2)
    ]
    assert chances[1] / chances[0] == pytest.approx((0.2 / 0.8) / (0.1 / 0.9), rel=0.01)
    with pytest.raises(JaxkgError, match="between 0 and 1, not 10"):
        run.predict(missing_share=10)
    with pytest.raises(JaxkgError, match="not both"):
        run.predict(missing_share=0.1, base_rate=0.5)
