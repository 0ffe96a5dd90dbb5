"""Fits a `Calibration` on facts that the model never saw."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from jaxkg.config.settings import Settings
from jaxkg.data.dataset import Dataset, Triples
from jaxkg.errors import JaxkgError
from jaxkg.evaluation.calibration import (
    CERTAIN,
    MISSING_SHARE,
    Assumed,
    Band,
    Calibration,
    Quality,
)
from jaxkg.evaluation.clues import LEADERS, Clues, asked_backwards, distinct_queries
from jaxkg.evaluation.mirrors import Mirrors
from jaxkg.graph.corruptions import corruptions
from jaxkg.graph.index import Graph
from jaxkg.graph.ragged import Ids
from jaxkg.graph.signed import as_facts, query_keys
from jaxkg.progress import say
from jaxkg.ranking.platt import BASE_RATE, Examples, Values, fit_lines, judged, sigmoid
from jaxkg.ranking.ranker import Queries, Questions, Ranker
from jaxkg.ranking.weighing import Inputs, Network, cross_fitted, fit_network
from jaxkg.store import migrations
from jaxkg.store.folder import RunFolder

_WORK = 2**28  # Dot products, which set how many queries are asked.
_FEWEST, _MOST = 600, 3500  # Queries of a sample.
_DRAWS, _DRAWING = 16, 0.1  # Answers drawn from behind the leaders, in this share.
_BANDS = (0.01, 0.03, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 1)
_LISTED, _GIVEN = 250, 2000  # Facts for a base rate: without negatives, and with them.


class Competitors(NamedTuple):
    """A sample of all unknown triples, each weighted up to what it stands for."""

    inputs: Inputs
    truths: Bool[np.ndarray, " examples"]
    weights: Values
    halves: Bool[np.ndarray, " examples"]  # A query's rows are all in one.


@dataclass
class Calibrator:
    """`ranker` trained on the dataset's training split alone."""

    ranker: Ranker
    dataset: Dataset
    settings: Settings

    @cached_property
    def _clues(self) -> Clues:
        dataset, size = self.dataset.without_test, self.settings.eval.batch_size
        return Clues(self.ranker, dataset, asked_backwards(dataset), size)

    @cached_property
    def _mirrors(self) -> Mirrors:
        return Mirrors.counted(self.dataset.graph)

    @cached_property
    def _relations(self) -> Ids:
        """Those of which facts were held out."""
        relations, held = self.dataset.relations, np.unique(self.dataset.valid[:, 1])
        named = list(map(relations.id_of, self.settings.eval.relations or ()))
        if named and (self.dataset.was_split or np.isin(held, named).all()):
            return held
        return np.arange(len(relations))

    def calibration(self) -> Calibration:
        """Fitted on the validation triples, and measured on the test ones."""
        fitted = self._for_unknown_triples()
        return self._for_lists(fitted) if len(self.dataset.valid) else fitted

    def _for_unknown_triples(self) -> Calibration:
        dataset = self.dataset
        fitted = Calibration(self._clues.backwards, self._mirrors)
        if dataset.was_split and self.settings.data.split == "entities":
            why = (
                "whole entities were held out, which is not how single facts go missing"
            )
            fitted = replace(fitted, why_none=why)
        elif len(dataset.valid):
            # Test triples stay among the false ones, and only their number is used.
            network = self._network(dataset.valid, self._share(dataset.test))
            fitted = replace(fitted, network=network, bands=self._bands(network))
        return fitted

    def restored(self, lines: np.ndarray, quality: Quality | None) -> Calibration:
        """For a run of format 1, which stored only the lines for a base rate."""
        if len(self.dataset.valid):
            say("This run is from an earlier version, so it is calibrated on loading.")
        if self.settings.model.paths or quality is None:
            fitted = self.calibration()  # The reasoner has replaced what they fitted.
        else:
            fitted = replace(self._for_unknown_triples(), lines=lines, quality=quality)
        if quality and not len(self.dataset.valid):
            why = (
                "this run is from an earlier version, and its model has trained on the "
                "facts that would calibrate it. Train it again to get them"
            )
            fitted = replace(fitted, why_none=why)
        return fitted.moved_to(self.ranker, self.dataset, self._clues.batch_size)

    def for_refit(self, fitted: Calibration) -> Calibration:
        """Learns from the test triples too, as the refitted model does."""
        if fitted.network is None or len(self.dataset.valid) > self._budget:
            return fitted
        held = np.concatenate([self.dataset.valid, self.dataset.test])
        return replace(fitted, network=self._network(held, 0.0) or fitted.network)

    def _share(self, held: Triples) -> float:
        return len(held) / np.isin(self.dataset.known[:, 1], self._relations).sum()

    def _network(self, held: Triples, unmarked: float) -> Network | None:
        sample = self._competitors(held, self._budget)
        if not len(sample.truths):
            return None
        share = self._share(held)
        return cross_fitted(*sample, ceiling=CERTAIN, share=share, unmarked=unmarked)

    def _bands(self, network: Network | None) -> tuple[Band, ...]:
        if network is None or not len(self.dataset.test):
            return ()
        inputs, truths, weights, _ = self._competitors(
            self.dataset.test, self._budget // 2 + 1
        )
        stated, bands = Assumed().chances(network.log_odds(inputs)), []
        scale = np.exp(-CERTAIN) / self._share(self.dataset.test)
        for low, high in itertools.pairwise(_BANDS):
            inside = (stated >= low) & (stated < high)
            true, false = weights * (inside & truths), weights * (inside & ~truths)
            if size := float(false.sum()):
                observed = float(scale * true.sum() / size)
                facts = int(np.count_nonzero(true))
                bands.append(Band(float(stated @ false / size), observed, size, facts))
        return tuple(bands)

    @property
    def _budget(self) -> int:
        """The most queries to ask with a held-out answer, and the most without."""
        held = len(self.dataset.valid)
        affordable = max(_WORK / self._clues.work, min(_FEWEST, held))
        return int(min(affordable, np.clip(6 * held, _FEWEST, _MOST)))

    @cached_property
    def _any_queries(self) -> tuple[Queries, Values]:
        """A priority sample (Duffield et al., 2007) that favours needy slots."""
        rng = np.random.default_rng(0)
        queries, needs, cut = self._clues.neediest(
            self._relations,
            self._budget,
            lambda needs: _favour(needs) - np.log(1 - rng.random(needs.shape)),
        )
        return queries, np.exp(np.maximum(cut - _favour(needs), 0))

    def _competitors(self, held: Triples, most: int) -> Competitors:
        clues, dataset, rng = self._clues, self.dataset, np.random.default_rng(0)
        sizes = len(dataset.entities), len(dataset.relations)
        hidden, true = Graph(held, *sizes), np.unique(clues.questions(held), axis=0)
        cases, (others, stands_for) = distinct_queries(true), self._any_queries
        is_other = ~np.isin(query_keys(others), query_keys(cases))
        drawn = rng.permutation(cases)[:most]
        each = len(cases) / len(drawn)
        queries = np.vstack([drawn, others[is_other]])
        stands_for = np.append(np.full(len(drawn), each), stands_for[is_other])

        false, weights = self._rivals(queries, stands_for, rng)
        unknown = ~hidden.contains(*false.T) & ~clues.dataset.known_graph.contains(
            *false.T
        )
        true = true[np.isin(query_keys(true), query_keys(drawn))]
        triples = as_facts(np.vstack([true, false[unknown]]), sizes[1])
        truths = np.arange(len(triples)) < len(true)
        weights = np.append(np.full(len(true), each), weights[unknown])

        mirrored = self._mirrors.kinds_of(triples, dataset.graph) >= 0
        paired = truths & (self._mirrors.kinds_of(triples, hidden) >= 0)
        if paired.sum() > np.sum(mirrored & truths):
            # The split hid both halves, as missing facts would only now and then.
            weights[paired] *= MISSING_SHARE
        kept = ~mirrored & ~dataset.graph.contains(*triples.T)
        triples = triples[kept]
        halves = (rng.random(sizes[0]) < 0.5)[clues.questions(triples)[:, 0]]
        return Competitors(clues.of(triples), truths[kept], weights[kept], halves)

    def _rivals(
        self, queries: Queries, stands_for: Values, rng: np.random.Generator
    ) -> tuple[Questions, Values]:
        """Each query's first answers and ever fewer later ones, with their weights."""
        clues, count = self._clues, len(self.dataset.entities)
        scores, ids = clues.leaders(queries)
        chances = np.minimum(1, (3 / np.arange(1, LEADERS + 1)) ** 1.5)
        rows, ranks = np.nonzero((scores > -np.inf) & (rng.random(ids.shape) < chances))
        leading = np.column_stack([queries[rows], ids[rows, ranks]])
        weights = stands_for[rows] / chances[ranks]

        drawing = min(1, max(_DRAWING, 150 / len(queries)))
        rows = np.repeat(np.flatnonzero(rng.random(len(queries)) < drawing), _DRAWS)
        # Drawn by degree, since those are the likelier rivals.
        shares = self.dataset.graph.degrees + 1.0
        answers = rng.choice(count, len(rows), p=(shares := shares / shares.sum()))
        behind = np.column_stack([queries[rows], answers]).astype(np.int32)
        kept = (ids[rows] != answers[:, None]).all(axis=1) & clues.filter.admits(
            *behind.T
        )
        stands = stands_for[rows] / (drawing * _DRAWS * shares[answers])
        return np.vstack([leading, behind[kept]]), np.append(weights, stands[kept])

    def _for_lists(self, fitted: Calibration) -> Calibration:
        dataset, clues, rng = self.dataset, self._clues, np.random.default_rng(0)
        sizes, given = (
            (len(dataset.entities), len(dataset.relations)),
            "valid" in dataset.negatives,
        )

        def examples(split: str) -> tuple[Triples, np.ndarray]:
            true = rng.permutation(getattr(dataset, split))
            if given:
                false = rng.permutation(dataset.negatives[split])[:_GIVEN]
                true = true[:_GIVEN]
            else:
                true = true[:_LISTED]
                repeated = np.resize(true, (min(_LISTED, 4 * len(true)), 3))
                known = (
                    dataset if split == "test" else dataset.without_test
                ).known_graph
                false = corruptions(repeated, dataset.train, known, sizes, rng)
            return np.vstack([true, false]), np.arange(len(true) + len(false)) < len(
                true
            )

        triples, truths = examples("valid")
        if len(dataset.test) and (not given or "test" in dataset.negatives):
            held, answers = examples("test")
        else:
            held, answers = triples[1::2], truths[1::2]
            triples, truths = triples[::2], truths[::2]
        if truths.all() or not truths.any():
            return fitted
        inputs = fitted.list_inputs(clues, triples, both_ways=given)
        weights = np.where(truths, 1, truths.sum() / np.sum(~truths))
        network = fit_network(inputs, truths, weights, ceiling=10.0)
        # Real negatives show which relations draw wrong guesses. Generated ones cannot.
        margins = Examples(network.logits(inputs), inputs.relations, truths)
        lines = fit_lines(margins, sizes[1], by_group=given)
        quality = Quality(
            BASE_RATE, "given" if given else "generated", int(truths.sum())
        )
        fitted = replace(fitted, list_network=network, lines=lines, quality=quality)
        if answers.any() and not answers.all():
            error, accuracy = judged(sigmoid(fitted.list_odds(clues, held)), answers)
            quality = quality._replace(
                measured_on=int(answers.sum()), error=error, accuracy=accuracy
            )
        return replace(fitted, quality=quality)


def load_calibration(
    folder: RunFolder, dataset: Dataset, settings: Settings, bind: Callable[[], Ranker]
) -> Calibration:
    stored = folder.read_json("calibration.json")
    try:
        if "mirrors" in stored:
            return Calibration.parsed(stored, len(dataset.relations))
        lines = np.reshape(
            migrations.calibration_lines(stored), (len(dataset.relations), 2)
        )
        quality = stored["quality"] and Quality(**stored["quality"])
    except (AttributeError, KeyError, TypeError, ValueError):
        raise JaxkgError(f"{folder / 'calibration.json'} is damaged.") from None
    return Calibrator(bind(), dataset, settings).restored(lines, quality)


def _favour(needs: np.ndarray) -> np.ndarray:
    """A likely suggestion needs a needy slot, but past a point no needier one."""
    return 0.75 * np.minimum(needs, CERTAIN)
