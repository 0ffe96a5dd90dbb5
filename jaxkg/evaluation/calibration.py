"""Probabilities from logits, fitted on validation data.

A triple's margin is the sum of its tail and head queries' logits, less the mean of
that sum over its relation's training facts. Margins compare across queries, and
mean the same to a model that is refitted or updated, once it has its own means.
The log-odds that a triple is true are a rising line of its margin.
"""

import dataclasses
from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxkg.data.dataset import Dataset, Triples
from jaxkg.data.files import counted
from jaxkg.errors import JaxkgError
from jaxkg.graph.corruptions import corruptions
from jaxkg.graph.signed import with_inverses
from jaxkg.ranking.platt import BASE_RATE, Examples, fit_lines, judged, sigmoid
from jaxkg.ranking.ranker import Ranker
from jaxkg.store.folder import RunFolder

Values = Float[np.ndarray, " triples"]
_FACTS_A_RELATION = 256  # Enough for a mean.
_LEAST_NEGATIVES = 2000


class Quality(NamedTuple):
    """What probabilities assume, and how well they held on other held-out triples."""

    base_rate: float  # The share of the triples asked about that are true.
    negatives: str  # "generated", or "given" with the dataset.
    fitted_on: int  # True triples.
    measured_on: int = 0
    error: float | None = None
    accuracy: float | None = None
    before_refit: bool = False


@dataclass(frozen=True)
class Assumed:
    """What a probability assumes of the graph, or of a list of triples."""

    missing_share: float | None = None
    base_rate: float | None = None

    def __post_init__(self) -> None:
        given = {name: share for name, share in vars(self).items() if share is not None}
        if len(given) > 1:
            raise JaxkgError("Give missing_share or base_rate, not both.")
        for name, share in given.items():
            if not isinstance(share, Real) or not 0 < float(share) < 1:
                raise JaxkgError(f"{name} must lie between 0 and 1, not {share!r}.")

    def chances(self, odds: Values) -> Values:
        share = self.base_rate or self.missing_share or BASE_RATE
        return sigmoid(odds + np.log(share / (1 - share)))


@dataclass(frozen=True)
class Calibration:
    means: Float[np.ndarray, " relations"]
    lines: Float[np.ndarray, "relations 2"]  # Slopes and intercepts.
    quality: Quality | None  # None without validation data: odds then only order.

    def log_odds(self, relations: Int[np.ndarray, " triples"], sums: Values) -> Values:
        slopes, intercepts = self.lines[relations].T
        return slopes * (sums - self.means[relations]) + intercepts

    def moved_to(self, ranker: Ranker, dataset: Dataset) -> "Calibration":
        """For a later model, which may have trained on the validation triples."""
        added = len(dataset.relations) - len(self.lines)
        lines = np.vstack([self.lines, np.tile(self.lines.mean(axis=0), (added, 1))])
        quality = self.quality and self.quality._replace(before_refit=True)
        return Calibration(_means(ranker, dataset), lines, quality)

    def save(self, folder: RunFolder) -> None:
        quality = self.quality and self.quality._asdict()
        arrays = {"means": self.means.tolist(), "lines": self.lines.tolist()}
        folder.write_json("calibration.json", {"quality": quality, **arrays})

    @classmethod
    def load(cls, folder: RunFolder, relation_count: int) -> "Calibration":
        stored = folder.read_json("calibration.json")
        try:
            return cls(
                np.array(stored["means"], float).reshape(relation_count),
                np.array(stored["lines"], float).reshape(relation_count, 2),
                stored["quality"] and Quality(**stored["quality"]),
            )
        except (KeyError, TypeError, ValueError):
            raise JaxkgError(f"{folder / 'calibration.json'} is damaged.") from None

    def __str__(self) -> str:
        if (quality := self.quality) is None:
            return "There are no probabilities: this run had no validation triples."
        given = quality.negatives == "given"
        rest = "like the given negatives" if given else "plausible but false"
        said = (
            f"Probabilities assume a base rate of {quality.base_rate:.0%} true "
            f"triples, the rest being {rest}. "
        )
        if quality.error is None:
            return said + "Too little was held out to measure their calibration error."
        return said + (
            f"Calibration error on {counted(quality.measured_on, 'held-out fact')}: "
            f"{quality.error:.3f}{', before the refit' * quality.before_refit}."
        )


def both_logits(
    ranker: Ranker, triples: Triples, relation_count: int
) -> Float[np.ndarray, "2 triples"]:
    """Each triple's logit in its tail query, and in its head query."""
    return ranker.score(with_inverses(triples, relation_count)).reshape(2, -1)


def calibrate(ranker: Ranker, dataset: Dataset) -> Calibration:
    """Fits on validation triples and measures on test ones; the model saw neither."""
    rng = np.random.default_rng(0)
    counts = len(dataset.entities), len(dataset.relations)
    means, given = _means(ranker, dataset), "valid" in dataset.negatives

    def examples(split: str) -> Examples:
        true = getattr(dataset, split)
        if given:
            false = dataset.negatives[split]
        else:
            repeats = max(1, _LEAST_NEGATIVES // max(1, 2 * len(true)))
            repeated = np.tile(true, (repeats, 1))
            known = (dataset if split == "test" else dataset.without_test).known_graph
            false = corruptions(repeated, dataset.train, known, counts, rng)
        triples = np.concatenate([rng.permutation(true), rng.permutation(false)])
        margins = (
            both_logits(ranker, triples, counts[1]).sum(axis=0) - means[triples[:, 1]]
        )
        return Examples(margins, triples[:, 1], np.arange(len(triples)) < len(true))

    fitting = examples("valid")
    if len(dataset.test) and (not given or "test" in dataset.negatives):
        held = examples("test")
    else:
        fitting, held = (Examples(*(c[half::2] for c in fitting)) for half in (0, 1))
    if not fitting.has_both:
        return Calibration(means, np.tile([1.0, 0.0], (len(means), 1)), None)
    # Real negatives show which relations draw wrong guesses. Generated ones cannot.
    lines = fit_lines(fitting, len(means), by_group=given)
    source = "given" if given else "generated"
    quality = Quality(BASE_RATE, source, int(fitting.truths.sum()))
    calibration = Calibration(means, lines, quality)
    if held.has_both:
        odds = calibration.log_odds(held.groups, held.margins + means[held.groups])
        error, accuracy = judged(sigmoid(odds), held.truths)
        count = int(held.truths.sum())
        quality = quality._replace(measured_on=count, error=error, accuracy=accuracy)
    return dataclasses.replace(calibration, quality=quality)


def _means(ranker: Ranker, dataset: Dataset) -> Float[np.ndarray, " relations"]:
    facts, count = dataset.train, len(dataset.relations)
    sizes = np.bincount(facts[:, 1])[facts[:, 1]]
    draws = np.random.default_rng(0).random(len(facts))
    sample = facts[draws * sizes < _FACTS_A_RELATION]
    sums = both_logits(ranker, sample, count).sum(axis=0)
    # One average fact joins each relation's, for those that have few or none.
    totals = np.bincount(sample[:, 1], sums, count) + sums.mean()
    return totals / (np.bincount(sample[:, 1], minlength=count) + 1)
