"""Answers the small requests that are waiting with one call of the run.

No request waits for company: a batch is what arrived while the last was answered.
"""

import functools
from collections import defaultdict, deque
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

import numpy as np

from jaxkg.answers.labels import BLANK
from jaxkg.answers.predict import Request
from jaxkg.data.arrays import strings
from jaxkg.data.columns import ROLES
from jaxkg.data.reading import ids_of
from jaxkg.data.triples import LabelledTriples
from jaxkg.evaluation.calibration import Assumed
from jaxkg.evaluation.clues import LEADERS
from jaxkg.ranking.scan import FEW_QUERIES
from jaxkg.results.rows import Rows
from jaxkg.server.lanes import Lanes, fulfil

MOST_TOGETHER = FEW_QUERIES
MOST_SHARED_TOP = 64  # A request for more rows than this is answered on its own.
NO_HEADER = {"data.header": False}  # Or a first row of unknown labels could be one.
Triple = Sequence[str]


def as_triples(rows: Sequence[Triple]) -> LabelledTriples:
    """Exactly these labels, with none of a reader's work."""
    heads, relations, tails = map(strings, zip(*rows, strict=True))
    return LabelledTriples(heads, relations, tails, (), lambda row: f"Row {row + 1}")


class _Request(NamedTuple):
    rows: Sequence[Triple]  # One query with its "?", or triples to score.
    top: int  # 0 for scoring.
    options: dict[str, Any]
    future: Future


class Batches:
    def __init__(self, run: Any, lanes: Lanes) -> None:
        self._run, self._lanes = run, lanes
        self._waiting: deque[_Request] = deque()

    def predict(self, query: Triple, top: int, options: dict[str, Any]) -> Future:
        return self._add(_Request([query], top, options, Future()))

    def score(self, triples: Sequence[Triple], options: dict[str, Any]) -> Future:
        return self._add(_Request(triples, 0, options, Future()))

    def _add(self, request: _Request) -> Future:
        self._waiting.append(request)
        self._lanes.quick.submit(self._answer_waiting)
        return request.future

    def _answer_waiting(self) -> None:
        count = min(len(self._waiting), MOST_TOGETHER)
        alike = defaultdict(list)
        for request in (self._waiting.popleft() for _ in range(count)):
            kind = request.top > 0, request.top > LEADERS  # More take a second search.
            alike[kind, *request.options.items()].append(request)
        for requests in alike.values():
            try:
                self._answer(requests)
            except Exception as error:
                for request in requests:
                    if not request.future.done():
                        request.future.set_exception(error)

    def _answer(self, requests: list[_Request]) -> None:
        together = []
        for request, is_known in zip(requests, self._known(requests), strict=True):
            if is_known:
                together.append(request)
            else:  # A new phrase or a mistake, which is slow and its sender's alone.
                alone = functools.partial(self._alone, request)
                self._lanes.other.submit(alone, request.future)
        if len(together) == 1:
            fulfil(lambda: self._alone(together[0]), together[0].future)
        elif together:
            for request, rows in zip(together, self._together(together), strict=True):
                request.future.set_result(rows)

    def _known(self, requests: list[_Request]) -> list[bool]:
        """Whether the run has all of each request's labels."""
        rows = [row for request in requests for row in request.rows]
        found = ids_of(self._run.dataset, as_triples(rows)) >= 0
        if requests[0].top:
            found |= np.array([[label == "?" for label in row] for row in rows])
        starts = np.cumsum([0, *(len(request.rows) for request in requests[:-1])])
        return np.logical_and.reduceat(found.all(axis=1), starts).tolist()

    def _alone(self, request: _Request) -> list[dict]:
        if not request.top:
            return list(self._score(request.rows, request.options))
        labels = zip(ROLES, request.rows[0], strict=True)
        given = {role: label for role, label in labels if label != "?"}
        return list(self._run.predict(**given, top=request.top, **request.options))

    def _score(self, triples: Sequence[Triple], options: dict[str, Any]) -> Rows:
        return self._run.score(triples, settings=NO_HEADER, **options)

    def _together(self, requests: list[_Request]) -> list[list[dict]]:
        triples = [row for request in requests for row in request.rows]
        tops, options = [request.top for request in requests], requests[0].options
        if not any(tops):
            rows = iter(self._score(triples, options))
            return [[next(rows) for _ in request.rows] for request in requests]
        shared = Request(
            self._run.answerer,
            Assumed(options.get("missing_share")),
            evidence=False,
            new_text=False,
            include_known=options.get("include_known", False),
        )
        queries = ids_of(self._run.dataset, as_triples(triples))
        queries[np.array(triples, object) == "?"] = BLANK
        answers: list[list[dict]] = [[] for _ in requests]
        for row in shared.together(queries, np.array(tops)):
            answers[row.pop("query")].append(row)
        return answers
