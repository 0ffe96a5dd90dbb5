"""Answers as a table with labels, names, probabilities and marks."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from jaxtyping import Bool

from jaxkg.answers import evidence
from jaxkg.answers.labels import BLANK, labelled
from jaxkg.answers.search import Found, Search
from jaxkg.data.dataset import Dataset, Triples
from jaxkg.results.rows import column, table_of


@dataclass(frozen=True)
class Layout:
    """The columns of one request, which every part of a stream then shares."""

    search: Search
    shown: Dataset  # The model's labels, then any that it does not know.
    marks_unknown: bool
    gives_evidence: bool
    marks_false: bool = False

    @property
    def note(self) -> str:
        answerer = self.search.answerer
        disclaims = self.gives_evidence and not answerer.has_reasons
        note = answerer.calibration.note(self.search.assumed)
        return note + f" {evidence.NOTE}" * disclaims

    def is_unknown(self, triples: Triples) -> Bool[np.ndarray, " triples"]:
        return ~self.search.answerer.dataset.has_labels_of(triples)

    def with_unknown(self, found: Found, asked: Triples) -> Found:
        """Puts back, in their places, the rows that `found` could not be asked."""
        unknown = self.is_unknown(asked)
        rows, blank = np.flatnonzero(unknown), np.zeros(unknown.sum(), np.float32)
        found = found._replace(queries=np.flatnonzero(~unknown)[found.queries])
        found = Found.joined([found, Found(rows, asked[rows], blank, blank)])
        return found.take(np.argsort(found.queries, kind="stable"))

    def table(self, found: Found, **leading: np.ndarray) -> pa.Table:
        search, triples = self.search, found.triples
        unknown = self.is_unknown(triples)
        columns: dict[str, Any] = leading | labelled(*self._with_blanks(triples))
        columns["score"] = column(found.scores, missing=unknown)
        if search.answerer.calibration.gives_chances(search.assumed):
            columns["probability"] = column(
                search.assumed.chances(found.odds), missing=unknown
            )
        if search.include_known:
            columns["known"] = search.is_known(triples) & ~unknown
        if self.marks_false and len(search.answerer.denied.triples):
            columns["known_false"] = (
                search.answerer.denied.contains(*triples.T) & ~unknown
            )
        if phrases := search.answerer.phrases:
            own = search.answerer.own_entities
            new = (triples >= own) & (triples < own + phrases)
            columns |= {"new_head": new[:, 0], "new_tail": new[:, 2]}
        if self.marks_unknown:
            columns["unknown"] = unknown
        if self.gives_evidence:
            found_for = evidence.columns(search.answerer, triples[~unknown])
            for kind, sentences in found_for.items():
                each = iter(sentences)
                texts: list = [[] if skipped else next(each) for skipped in unknown]
                columns[f"evidence_{kind}"] = pa.array(texts, pa.list_(pa.string()))
        return table_of(columns)

    def _with_blanks(self, triples: Triples) -> tuple[Dataset, Triples]:
        """A query that could not be asked is shown with its "?"."""
        if not (triples == BLANK).any():
            return self.shown, triples
        entities = self.shown.entities.extended(["?"])
        relations = self.shown.relations.extended(["?"])
        marks = [v.id_of("?") for v in (entities, relations, entities)]
        shown = replace(self.shown, entities=entities, relations=relations)
        return shown, np.where(triples == BLANK, marks, triples)
