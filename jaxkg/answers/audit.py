"""The known facts that are likeliest to be wrong.

Vectors remember what they trained on, so the judge is the reasoner's counts, which can
hide a fact from its own evidence.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from jaxkg.answers import suspicion
from jaxkg.answers.answerer import Answerer
from jaxkg.answers.labels import labelled, labelled_column
from jaxkg.config.files import read_preset
from jaxkg.config.settings import Settings
from jaxkg.data.dataset import Dataset
from jaxkg.errors import JaxkgError
from jaxkg.evaluation.clues import Clues
from jaxkg.families.registry import family_for
from jaxkg.graph.ragged import Ids
from jaxkg.graph.signed import as_facts
from jaxkg.progress import say
from jaxkg.ranking.platt import sigmoid
from jaxkg.ranking.ranker import Filter, Questions
from jaxkg.results.rows import Rows, table_of

_NOTE = (
    "A probability is a rough chance that the fact is right, judged by rules and peers "
    "as if it were hidden. A rare truth looks like an error."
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
    odds = suspicion.log_odds(auditor.clues, questions, top)
    worst = np.argsort(odds, kind="stable")[:top]
    questions, chances = questions[worst], sigmoid(odds[worst])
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


def _suggested(dataset: Dataset, questions: Questions, better: Ids) -> dict[str, Any]:
    columns = labelled_column("suggestion", dataset.entities, np.maximum(better, 0))
    sides = np.where(questions[:, 1] < len(dataset.relations), "tail", "head")
    lists = {name: cells.to_pylist() for name, cells in columns.items()}
    return {
        name: pa.array(cells, pa.string(), mask=better < 0)
        for name, cells in (lists | {"replaces": sides.tolist()}).items()
    }
