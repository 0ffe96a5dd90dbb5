"""From a model's scores to the chance that a triple is true.

A triple's *odds* are the known facts that look like it when hidden, for each unknown
triple that looks like it. If a share m of the true facts is missing at random, its
chance is m / (1 − m) times that. A list with a known base rate has a curve of its own,
fitted against false triples.
"""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from jaxkg.data.dataset import Dataset, Triples
from jaxkg.data.files import counted
from jaxkg.errors import JaxkgError
from jaxkg.evaluation.clues import Clues, asked_backwards
from jaxkg.evaluation.mirrors import Mirrors
from jaxkg.graph.signed import with_inverses
from jaxkg.ranking.platt import Values, sigmoid
from jaxkg.ranking.ranker import Ranker
from jaxkg.ranking.weighing import Inputs, Network, soft_minimum
from jaxkg.store.folder import RunFolder

MISSING_SHARE = 0.1
# The log-odds of a certain triple, if that share is right.
CERTAIN = float(np.log((1 - MISSING_SHARE) / MISSING_SHARE))
_SUREST = 0.99
IMPOSSIBLE = -500.0  # The log-odds of a second value for a table's filled cell.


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

    @property
    def share(self) -> float:
        return self.base_rate or self.missing_share or MISSING_SHARE

    def chances(self, log_odds: Values) -> Values:
        scaled = log_odds + np.log(self.share / (1 - self.share))
        if self.base_rate:
            return sigmoid(scaled)
        return np.exp(soft_minimum(scaled, np.log(_SUREST), sharpness=16))


class Quality(NamedTuple):
    """How well held-out facts were told from false triples, at this base rate."""

    base_rate: float
    negatives: str  # "generated", or "given" with the dataset.
    fitted_on: int  # True triples.
    measured_on: int = 0
    error: float | None = None
    accuracy: float | None = None
    before_refit: bool = False


class Band(NamedTuple):
    """Suggestions of about one probability, and how often test triples bore it out."""

    stated: float
    observed: float
    suggestions: float  # Estimated from a sample.
    facts: int  # The test triples in that sample.


@dataclass(frozen=True)
class Calibration:
    backwards: Bool[np.ndarray, " relations"]  # See `Clues`.
    mirrors: Mirrors
    network: Network | None = None  # Without one, the odds only order triples.
    why_none: str = "this run had no validation triples"
    bands: tuple[Band, ...] = ()
    # For a base rate: a network, or else the sum of both queries' scores, and then a
    # slope and an intercept for each relation.
    list_network: Network | None = None
    lines: Float[np.ndarray, "relations 2"] | None = None
    quality: Quality | None = None

    def gives_chances(self, assumed: Assumed) -> bool:
        return (self.lines if assumed.base_rate else self.network) is not None

    def log_odds(self, clues: Clues, triples: Triples) -> Values:
        logits, known = self._logits(clues, triples), clues.dataset.known_graph
        kinds = self.mirrors.kinds_of(triples, clues.dataset.without_test.known_graph)
        shifts = np.append(self.mirrors.shifts, 0)[kinds]
        ceilings = np.append(self.mirrors.ceilings, self._ceiling)[kinds]
        odds = soft_minimum(logits + shifts, ceilings)
        filled = known.spans(*triples.T[:2])[1] > known.contains(*triples.T)
        single = clues.dataset.single_valued[triples[:, 1]]
        return np.where(single & filled, IMPOSSIBLE, odds)

    def list_odds(self, clues: Clues, triples: Triples) -> Values:
        """The log-odds of each triple in a list of which half are true."""
        assert self.lines is not None and self.quality
        if self.list_network is None:
            margins = _summed_scores(clues, triples)
        else:
            given = self.quality.negatives == "given"
            margins = self.list_network.logits(self.list_inputs(clues, triples, given))
        slopes, intercepts = self.lines[triples[:, 1]].T
        return slopes * margins + intercepts

    def list_inputs(self, clues: Clues, triples: Triples, both_ways: bool) -> Inputs:
        inputs, graph = clues.of(triples), clues.dataset.graph
        odds = self.network.log_odds(inputs) if self.network else inputs.guesses
        mirrored = np.append(self.mirrors.odds, 0)[
            self.mirrors.kinds_of(triples, graph)
        ]
        columns = [inputs.features, odds, np.log1p(mirrored)]
        columns += [_summed_scores(clues, triples)] if both_ways else []
        return Inputs(np.column_stack(columns), inputs.relations, 0 * odds)

    def moved_to(
        self,
        ranker: Ranker,
        dataset: Dataset,
        batch_size: int = 512,
        refitted: bool = False,
    ) -> "Calibration":
        """For the model that will answer, whose graph has mirrors of its own."""
        clues = self.clues_for(ranker, dataset, batch_size)
        graph = dataset.without_test.known_graph
        lines, quality = self.lines, self.quality
        mirrors = Mirrors.counted(graph).shifted(
            graph, lambda triples: self._logits(clues, triples), self._ceiling
        )
        if lines is not None and quality:
            added = np.tile(lines.mean(axis=0), (graph.relation_count - len(lines), 1))
            lines = np.vstack([lines, added])
            quality = quality._replace(before_refit=refitted or quality.before_refit)
        return replace(
            self,
            backwards=clues.backwards,
            mirrors=mirrors,
            lines=lines,
            quality=quality,
        )

    def clues_for(
        self, ranker: Ranker, dataset: Dataset, batch_size: int = 512, phrases: int = 0
    ) -> Clues:
        """For a later model. Relations that it has kept are asked as they were."""
        backwards = self.backwards
        if len(dataset.relations) > len(backwards):
            backwards = np.append(backwards, asked_backwards(dataset)[len(backwards) :])
        return Clues(ranker, dataset, backwards, batch_size, phrases)

    @property
    def _ceiling(self) -> float:
        return float(self.network.ceiling) if self.network else CERTAIN

    def _logits(self, clues: Clues, triples: Triples) -> Values:
        inputs = clues.of(triples)
        return self.network.logits(inputs) if self.network else inputs.guesses

    def note(self, assumed: Assumed) -> str:
        if not self.gives_chances(assumed):
            mend = " --base_rate still gives them." * (self.lines is not None)
            return f"There are no probabilities: {self.why_none}.{mend}"
        return self._list_note(assumed) if assumed.base_rate else self._note(assumed)

    def _note(self, assumed: Assumed) -> str:
        said = (
            "A probability is the chance that an unknown triple is true, if "
            f"{100 * assumed.share:g}% of the true facts are missing (--missing_share)."
        )
        likely = [band for band in self.bands if band.stated >= 0.3]
        if assumed.share != MISSING_SHARE or sum(band.facts for band in likely) < 20:
            return said
        stated, observed, sizes, _ = np.transpose(likely)
        claimed, found = np.minimum([stated, observed], 1) @ sizes / sizes.sum()
        return (
            f"{said} On the test triples, those above 30% averaged {claimed:.0%}, and "
            f"{found:.0%} came true."
        )

    def _list_note(self, assumed: Assumed) -> str:
        quality = self.quality
        assert quality
        given = quality.negatives == "given"
        rest = "like the given negatives" if given else "plausible but false"
        said = (
            f"Probabilities assume a base rate of {100 * assumed.share:g}% true "
            f"triples, the rest being {rest}. "
        )
        if quality.error is None:
            return said + "Too little was held out to measure their calibration error."
        return said + (
            f"Calibration error on {counted(quality.measured_on, 'held-out fact')}: "
            f"{quality.error:.3f}{', before the refit' * quality.before_refit}."
        )

    def __str__(self) -> str:
        return self.note(Assumed())

    def save(self, folder: RunFolder) -> None:
        folder.write_json(
            "calibration.json", {n: _plain(v) for n, v in vars(self).items()}
        )

    @classmethod
    def parsed(cls, stored: dict[str, Any], relation_count: int) -> "Calibration":
        def arrays(kind: Any, name: str) -> Any:
            return stored[name] and kind(
                **{n: np.array(v) for n, v in stored[name].items()}
            )

        return cls(
            np.array(stored["backwards"], bool).reshape(relation_count),
            arrays(Mirrors, "mirrors"),
            arrays(Network, "network"),
            stored["why_none"],
            tuple(Band(**band) for band in stored["bands"]),
            arrays(Network, "list_network"),
            stored["lines"] and np.reshape(stored["lines"], (relation_count, 2)),
            stored["quality"] and Quality(**stored["quality"]),
        )


def _plain(value: Any) -> Any:
    if hasattr(value, "_asdict"):
        return {name: _plain(part) for name, part in value._asdict().items()}
    if isinstance(value, tuple):
        return list(map(_plain, value))
    return value.tolist() if isinstance(value, np.ndarray) else value


def _summed_scores(clues: Clues, triples: Triples) -> Values:
    questions = with_inverses(triples, len(clues.backwards))
    return clues.ranker.score(questions).reshape(2, -1).sum(axis=0)
