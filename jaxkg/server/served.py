"""One run in service: each question, and the lane that answers it."""

import functools
import hashlib
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

from jaxkg.answers.browse import Directory
from jaxkg.answers.grounds import grounded_reasons
from jaxkg.data.columns import ROLES
from jaxkg.data.reading import ids_of
from jaxkg.errors import JaxkgError
from jaxkg.runs.link_run import LinkRun
from jaxkg.server import schema
from jaxkg.server.batches import MOST_SHARED_TOP, NO_HEADER, Batches, Triple, as_triples
from jaxkg.server.lanes import Lanes
from jaxkg.server.warming import warm_up
from jaxkg.store.inputs import real_path

_KEPT_LISTS = 32


class Served:
    """A warm run. Each method gives the future of a list of rows."""

    def __init__(self, run: Any, lanes: Lanes) -> None:
        self.run, self.id, self._lanes = run, run.folder.identity(), lanes
        self._predicts_links = isinstance(run, LinkRun)
        self._batches = Batches(run, lanes)
        self._lists: dict[str, Future] = {}
        run.dataset.entities.index()
        self.directory = Directory(run.dataset)
        self.about = self._about()
        if self._predicts_links:
            lanes.other.submit(lambda: warm_up(run)).result()
        else:
            self.ask(run.classify, run.dataset.entities.take([0])[0]).result()

    def predict(self, options: schema.Predict) -> Future:
        given = options.given()
        query = [given.get(role, "?") for role in ROLES]
        rest = {name: given[name] for name in given if name not in (*ROLES, "top")}
        is_query = query.count("?") == 1 and len(given.keys() & ROLES) == 2
        if is_query and options.top <= MOST_SHARED_TOP and _can_share(rest):
            return self._batches.predict(query, options.top, rest)
        self._require_few_phrases([], options)
        if given.keys() & {"head", "tail", "head_text", "tail_text"}:
            return self.ask(self.run.predict, **given)
        return self.listed("predict", given)

    def predict_many(
        self, queries: Sequence[Triple], options: schema.PredictMany
    ) -> Future:
        _require_few_rows(len(queries) * options.top, options)
        self._require_few_phrases(queries, options)
        given = options.given() | {"queries": queries, "settings": NO_HEADER}
        return self.ask(self.run.predict, **given)

    def score(self, triples: Sequence[Triple], options: schema.Score) -> Future:
        _require_few_rows(len(triples), options)
        given = options.given()
        if len(triples) <= schema.MOST_PHRASES // 2 and _can_share(given):
            return self._batches.score(triples, given)
        self._require_few_phrases(triples, options)
        return self.ask(self.run.score, triples, settings=NO_HEADER, **given)

    def reasons(self, triple: schema.OfTriple) -> Future:
        if not self._predicts_links:
            raise self.run.not_for_links("evidence")
        return self.ask(grounded_reasons, self.run.answerer, **triple.given())

    def ask(self, method: Callable[..., Any], *arguments: Any, **given: Any) -> Future:
        return self._lanes.other.submit(lambda: list(method(*arguments, **given)))

    def browse(self, method: Callable[..., Any], *arguments: Any) -> Future:
        return self._lanes.browsing.submit(lambda: list(method(*arguments)))

    def listed(self, method: str, given: dict[str, Any]) -> Future:
        """A search of the whole graph, which is made once and then kept."""
        key = repr((method, given))
        future = self._lists.pop(key, None)
        if future is None or (future.done() and future.exception()):
            search = functools.partial(getattr(self.run, method), **given)
            future = self._lanes.lists.submit(lambda: list(search()))
        self._lists[key] = future
        finished = [key for key, kept in self._lists.items() if kept.done()]
        for oldest in finished[:-_KEPT_LISTS]:
            del self._lists[oldest]
        return future

    def _require_few_phrases(self, rows: Sequence[Triple], options: Any) -> None:
        if not self._predicts_links:
            return
        if not (options.new_text or self.run.answerer.labels_are_text):
            return
        listed = getattr(options, "candidates", [])
        if rows := [*rows, *((label,) * 3 for label in listed)]:
            ids = ids_of(self.run.dataset, as_triples(rows))
            ends = zip(rows, ids.tolist(), strict=True)
            new = {row[end] for row, found in ends for end in (0, 2) if found[end] < 0}
            if (count := len(new - {"?"})) > schema.MOST_PHRASES:
                raise JaxkgError(
                    f"This has {count:,} new phrases, and the limit is "
                    f"{schema.MOST_PHRASES}. Send it in parts."
                )

    def _about(self) -> schema.About:
        run, dataset = self.run, self.run.dataset
        return schema.About(
            id=self.id,
            name=run.path.name,
            place=hashlib.sha256(repr(real_path(run.path)).encode()).hexdigest()[:16],
            kind=run.folder.manifest()["kind"],
            preset=run.preset,
            entities=len(dataset.entities),
            relations=len(dataset.relations),
            facts=len(dataset.known),
            note=str(run.calibration) if self._predicts_links else "",
            metrics=run.metrics,
        )


def _can_share(options: dict[str, Any]) -> bool:
    """Whether these options leave a request quick, and its rows its own."""
    return options.keys() <= {
        "include_known",
        "keep_unknown",
        "new_text",
        "missing_share",
    }


def _require_few_rows(count: int, options: schema.Judging) -> None:
    most = schema.MOST_EXPLAINED if options.evidence else schema.MOST_ROWS
    if count > most:
        raise JaxkgError(
            f"This asks for {count:,} rows, and the limit is {most:,}"
            f"{' with evidence' * options.evidence}. Send it in parts."
        )
