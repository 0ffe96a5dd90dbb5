"""The known facts that are likeliest to be wrong.

Vectors remember what they trained on, so the judge is the reasoner's counts, which can
hide a fact from its own evidence. A small network learns to tell facts so hidden from
made-up errors, and then weighs every fact.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from jaxkg.answers.answerer import Answerer
from jaxkg.answers.distances import distance_odds
from jaxkg.answers.labels import labelled, labelled_column
from jaxkg.config.files import read_preset
from jaxkg.config.settings import Settings
from jaxkg.data.dataset import Dataset
from jaxkg.errors import JaxkgError
from jaxkg.evaluation.clues import Clues
from jaxkg.families.registry import family_for
from jaxkg.graph.ragged import Ids
from jaxkg.graph.signed import as_facts, reversed_questions
from jaxkg.progress import bar, say
from jaxkg.ranking.platt import sigmoid
from jaxkg.ranking.ranker import Filter, Questions
from jaxkg.ranking.weighing import Inputs, Network, fit_network
from jaxkg.results.rows import Rows, table_of

WRONG_SHARE = 0.02
_EXAMPLES = 6000  # Facts to learn on, and as many errors.
_AT_ONCE = 4096
_NOTE = (
    "A probability is the chance that the fact is right, judged by rules and peers as "
    f"if it were hidden, if {WRONG_SHARE:.0%} of all facts are wrong."
)


def audit(answerer: Answerer, relation: str | None, top: int) -> Rows:
    dataset = answerer.dataset
    facts = np.unique(dataset.known, axis=0)
    if relation is not None:
        facts = facts[facts[:, 1] == dataset.relations.id_of(relation)]
    if not len(facts):
        raise JaxkgError(f"The run has no facts of {relation!r} to audit.")
    auditor = _Auditor(replace(answerer.clues, ranker=_counts(answerer)))
    questions = auditor.clues.questions(facts)
    is_cell, odds = dataset.single_valued[facts[:, 1]], np.zeros(len(facts))
    network = None if is_cell.all() else auditor.learned(questions[~is_cell])
    with bar("Auditing", len(facts), "fact") as progress:
        for start in range(0, len(facts), _AT_ONCE):
            part = np.arange(start, min(start + _AT_ONCE, len(facts)))
            if len(cells := part[is_cell[part]]):
                odds[cells] = auditor.cell_odds(questions[cells])
            if network is not None and len(rest := part[~is_cell[part]]):
                odds[rest] = network.log_odds(auditor.inputs(questions[rest]))
            progress.update(len(part))
    for label, scale in dataset.schema.scales.items():
        own = np.flatnonzero(facts[:, 1] == dataset.relations.id_of(label))
        far = distance_odds(auditor.clues, facts[own], scale)
        odds[own] = np.where(np.isnan(far), odds[own], (odds[own] + far) / 2)
    worst = np.argsort(odds, kind="stable")[:top]
    questions, chances = questions[worst], sigmoid(odds[worst] - np.log(WRONG_SHARE))
    better = auditor.likelier(questions, answerer.denied)
    columns = labelled(dataset, facts[worst]) | {"probability": chances}
    columns |= _suggested(dataset, questions, better)
    columns["reason"] = pa.array(auditor.reasons(questions, better), pa.string())
    return Rows(table_of(columns), _NOTE)


def _counts(answerer: Answerer) -> Any:
    """A ranker that has no memory of the facts."""
    if answerer.has_reasons:
        return answerer.ranker.without_vectors  # type: ignore[attr-defined]
    say("This model remembers its facts, so rules are mined to judge them.")
    settings = Settings().updated(read_preset("rules"))
    dataset, none = answerer.dataset, answerer.dataset.train[:0]
    family = family_for(settings)(settings, replace(dataset, valid=none, test=none))
    return family.bind(family.fit()[0])


@dataclass(frozen=True)
class _Auditor:
    clues: Clues

    def inputs(self, questions: Questions, replaced: Any = False) -> Inputs:
        """`replaced` marks errors that stand in the place of a fact, not beside it."""
        clues, count = self.clues, len(self.clues.backwards)
        hidden = clues.dataset.graph.contains(*questions.T)
        scores = clues.ranker.score(questions)
        slots = clues.of_slots(questions, hidden | replaced, hidden)
        turned = reversed_questions(questions, count)
        usual = clues.ranker.score(turned)
        features = np.column_stack([scores, usual, slots])
        return Inputs(features, questions[:, 1] % count, np.zeros(len(scores)))

    def cell_odds(self, questions: Questions) -> np.ndarray:
        """For a table's cells, whose score is already the log of the value's share.

        An error is taken to be any of the column's values, so nothing need be learned.
        """
        values = self._value_counts[questions[:, 1]]
        return self.clues.ranker.score(questions) + np.log(values)

    @cached_property
    def _value_counts(self) -> Ids:
        relations = np.unique(self.clues.dataset.known[:, 1:], axis=0)[:, 0]
        return np.bincount(relations)

    def learned(self, questions: Questions) -> Network:
        rng, dataset = np.random.default_rng(0), self.clues.dataset
        if len(questions) < _EXAMPLES // 10:  # Other relations have to teach it.
            questions = self.clues.questions(dataset.known)
        true = rng.permutation(questions)[:_EXAMPLES]
        false = _errors(true, questions, len(dataset.entities), rng)
        false = false[~dataset.known_graph.contains(*false.T)]
        if not len(false):
            raise JaxkgError("The graph has too few facts to audit.")
        truths = np.arange(len(true) + len(false)) < len(true)
        filled = dataset.graph.spans(*false.T[:2])[1] > 0
        replaced = np.append(truths[truths], filled & (rng.random(len(false)) < 0.5))
        inputs = self.inputs(np.vstack([true, false]), replaced & ~truths)
        weights = np.where(truths, 1, len(true) / len(false))
        return fit_network(inputs, truths, weights, ceiling=5.0)

    def likelier(self, questions: Questions, denied: Any) -> Ids:
        """An answer that scores higher in each fact's query, or -1."""
        clues, known = self.clues, self.clues.dataset.known_graph
        rules = Filter(known, clues.lacks_loops, clues.filter.allowed)
        best, ids = clues.ranker.top(questions[:, :2], 4, rules)
        best[denied.contains(*questions.T[:2, :, None], ids)] = -np.inf
        rows, answers = np.nonzero(best > -np.inf)[0], ids[best > -np.inf]
        # Where one answer is usual, another that is known may be the right one.
        single = np.flatnonzero(self._has_rival(questions))
        owners, others = known.answers(*questions[single].T[:2])
        rows, answers = np.append(rows, single[owners]), np.append(answers, others)
        scores = clues.ranker.score(np.column_stack([questions[rows, :2], answers]))
        gains = scores - clues.ranker.score(questions)[rows]
        order = np.argsort(gains, kind="stable")
        order = order[(gains[order] > 0) & (answers != questions[rows, 2])[order]]
        better = np.full(len(questions), -1)
        better[rows[order]] = answers[order]
        return better

    def reasons(self, questions: Questions, better: Ids) -> list[str]:
        dataset, ranker = self.clues.dataset, self.clues.ranker
        others = np.column_stack([questions[:, :2], better])[better >= 0]
        own, theirs = (
            ranker.reasons(as_facts(rows, len(dataset.relations)))  # type: ignore[attr-defined]
            for rows in (questions, others)
        )
        instead, texts = (
            zip(dataset.entities.shown(others[:, 2]), theirs, strict=True),
            [],
        )
        rows = zip(own, self._has_rival(questions), better, strict=True)
        for (support, *_), has_rival, other in rows:
            said = ["It is not the only value, where one is usual."] * bool(has_rival)
            if support.kind == "none":
                said.append("No rule or peer supports it.")
            else:
                held = f"{support.support:,} of {support.total:,}"
                said.append(f"Its best support held for {held}.")
            if other >= 0:
                name, (reason, *_) = next(instead)
                said += [f"For {name}: {reason.text}."] * (reason.kind != "none")
            texts.append(" ".join(said))
        return texts

    def _has_rival(self, questions: Questions) -> np.ndarray:
        sizes = self.clues.dataset.known_graph.spans(*questions.T[:2])[1]
        return (sizes > 1) & (self.clues.vacancies.usual_sizes[questions[:, 1]] < 1.3)


def _errors(
    true: Questions, facts: Questions, entity_count: int, rng: np.random.Generator
) -> Questions:
    """Mostly another fact's answer to the same relation; now and then any entity."""
    facts = facts[np.argsort(facts[:, 1], kind="stable")]
    starts, stops = np.searchsorted(facts[:, 1], [true[:, 1], true[:, 1] + 1])
    false, kinds = true.copy(), rng.random(len(true))
    false[:, 2] = facts[rng.integers(starts, stops), 2]
    for column, chosen in ((0, kinds < 0.05), (2, kinds > 0.95)):
        false[chosen] = true[chosen]
        false[chosen, column] = rng.integers(entity_count, size=chosen.sum())
    return false


def _suggested(dataset: Dataset, questions: Questions, better: Ids) -> dict[str, Any]:
    columns = labelled_column("suggestion", dataset.entities, np.maximum(better, 0))
    sides = np.where(questions[:, 1] < len(dataset.relations), "tail", "head")
    lists = {name: cells.to_pylist() for name, cells in columns.items()}
    return {
        name: pa.array(cells, pa.string(), mask=better < 0)
        for name, cells in (lists | {"replaces": sides.tolist()}).items()
    }
