"""`predict`: from what a user gives to the search that answers it."""

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from jaxkg.answers import missing
from jaxkg.answers.answerer import Answerer
from jaxkg.answers.labels import BLANK, entity_ids, numbered, read_for
from jaxkg.answers.queries import answered, in_parts, require_one_blank
from jaxkg.answers.search import Found, Ids, Search
from jaxkg.answers.table import Layout
from jaxkg.background import prefetched
from jaxkg.data.dataset import Triples
from jaxkg.data.triples import read_labels
from jaxkg.errors import JaxkgError
from jaxkg.evaluation.calibration import Assumed
from jaxkg.graph.ragged import places_in_runs
from jaxkg.progress import say
from jaxkg.results.graph_files import graph_writers
from jaxkg.results.rows import Rows

_ONE_QUERY = (
    "To generate, give a relation and either a head or a tail, and no queries or "
    "candidates."
)


@dataclass(frozen=True)
class Request:
    """What `score` and every form of `predict` share."""

    answerer: Answerer
    assumed: Assumed
    evidence: bool
    new_text: bool
    top: int = 10
    candidates: Any = None
    include_known: bool = False
    generate: bool = False

    def one(
        self,
        head: str | None,
        relation: str | None,
        tail: str | None,
        head_text: str | None,
        tail_text: str | None,
    ) -> Rows:
        """A query if two are given; with fewer, the likeliest missing facts."""
        ends, answerer = {0: (head, head_text), 2: (tail, tail_text)}, self.answerer
        given = [place for place, forms in ends.items() if forms != (None, None)]
        query = np.full(3, BLANK)
        if relation is not None:
            query[1] = self.answerer.dataset.relations.id_of(relation)
        if relation is not None and len(given) == 2:
            raise JaxkgError(
                "Leave out the one of head, relation and tail that you ask about. To "
                "judge a whole triple, use jaxkg score."
            )
        if len(given) == 2 and self.candidates is not None:
            raise JaxkgError("Candidates are entities, but this asks for a relation.")
        for place in given:
            label, text = ends[place]
            if label is not None and text is not None:
                raise JaxkgError("Give an entity by its label or by a text, not both.")
            is_text = self.new_text or label is None
            answerer, (query[place],) = entity_ids(
                answerer, [label or text or ""], is_text
            )
        search = self._generated(answerer, query) or self._search(answerer)
        if (query == BLANK).sum() == 1:
            found = answered(search, query[None], self.top)
        else:
            found = self._missing(search, *query)
        if not len(found.triples):
            say(
                "No answer is left once known facts, the entity itself, and any that "
                "types or candidates rule out are set aside. Try --include_known."
            )
        layout = self._layout(search, search.answerer.dataset, False)
        return Rows(layout.table(found), layout.note, graph_writers(layout.shown))

    def many(
        self, source: Any, keep_unknown: bool, settings: Mapping[str, Any] | None
    ) -> Rows:
        """Checks every query now, and answers them as the rows are read."""
        if self.generate:
            raise JaxkgError(_ONE_QUERY)
        triples = read_for(self.answerer, source, settings)
        search = self._search(self.answerer)
        answerer, queries, shown = numbered(
            search.answerer,
            triples,
            queries=True,
            new_text=self.new_text,
            keep_unknown=keep_unknown,
        )
        require_one_blank(queries, triples.where)
        layout = self._layout(self._narrowed(search, answerer), shown, keep_unknown)

        def table(part: slice) -> tuple[pa.Table, int]:
            asked = queries[part]
            found = answered(layout.search, asked[~layout.is_unknown(asked)], self.top)
            found = layout.with_unknown(found, asked)
            numbers = found.queries + part.start + 1
            ranks = places_in_runs(found.queries) + 1
            return layout.table(found, query=numbers, rank=ranks), np.sum(ranks == 1)

        def tables() -> Iterator[pa.Table]:
            unanswered = len(queries)
            for part, count in prefetched(table, in_parts(len(queries), self.top)):
                unanswered -= count
                yield part
            if unanswered:
                say(f"The rules left no answer to {unanswered:,} of the queries.")

        return Rows(tables, layout.note, graph_writers(shown))

    def together(self, queries: Triples, tops: Ids) -> Rows:
        """Answers to queries given by id, each with its own `top`, and their number."""
        search = self._search(self.answerer)
        found = answered(search, queries, tops)
        layout = self._layout(search, self.answerer.dataset, False)
        return Rows(layout.table(found, query=found.queries), layout.note)

    def score(
        self, source: Any, keep_unknown: bool, settings: Mapping[str, Any] | None
    ) -> Rows:
        """A row for each given triple, whatever is known of it."""
        read = read_for(self.answerer, source, settings)
        answerer, ids, shown = numbered(
            self.answerer, read, new_text=self.new_text, keep_unknown=keep_unknown
        )
        search = Search(answerer, include_known=True, assumed=self.assumed)
        layout = Layout(search, shown, keep_unknown, self.evidence, marks_false=True)
        asked = ids[~layout.is_unknown(ids)]
        found = Found.joined([search.scored(asked[p]) for p in in_parts(len(asked), 4)])
        found = found._replace(queries=np.arange(len(asked)))
        return Rows(layout.table(layout.with_unknown(found, ids)), layout.note)

    def _missing(self, search: Search, head: int, relation: int, tail: int) -> Found:
        count = len(search.answerer.dataset.relations)
        relations = np.arange(count) if relation == BLANK else np.array([relation])
        if head != BLANK:
            return missing.about(search, np.array([head]), relations, self.top)
        if tail != BLANK:
            return missing.about(search, np.array([tail]), relations + count, self.top)
        if search.candidates is None:
            return missing.anywhere(search, relations, self.top)
        everyone = dataclasses.replace(search, candidates=None)
        return missing.about(everyone, search.candidates, relations + count, self.top)

    def _generated(self, answerer: Answerer, query: Ids) -> Search | None:
        """A search among the phrases that the model writes for the query, if asked."""
        if not self.generate:
            return None
        head, relation, tail = query.tolist()
        if relation == BLANK or head == tail == BLANK or self.candidates is not None:
            raise JaxkgError(_ONE_QUERY)
        signed = relation + len(answerer.dataset.relations) * (head == BLANK)
        phrases = answerer.family.generate(
            answerer.model, max(head, tail), signed, self.top
        )
        answerer, listed = entity_ids(answerer, phrases, new_text=True)
        return Search(answerer, self.include_known, np.unique(listed), self.assumed)

    def _search(self, answerer: Answerer) -> Search:
        listed: Ids | None = None
        if self.candidates is not None:
            labels = read_labels(self.candidates)
            answerer, listed = entity_ids(answerer, labels, self.new_text)
            listed = np.unique(listed)
        search = Search(answerer, self.include_known, listed, self.assumed)
        return self._narrowed(search, answerer)

    def _narrowed(self, search: Search, answerer: Answerer) -> Search:
        """A new phrase is a candidate only if listed, so queries stay independent."""
        own, listed = answerer.own_entities, search.candidates
        if listed is None and len(answerer.dataset.entities) > own:
            listed = np.arange(own)
        return dataclasses.replace(search, answerer=answerer, candidates=listed)

    def _layout(self, search: Search, shown: Any, marks_unknown: bool) -> Layout:
        return Layout(search, shown, marks_unknown, self.evidence)
