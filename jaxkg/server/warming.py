"""Asks a run each shape of question once, so that no request has to compile one."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from jaxkg.answers.answerer import Answerer
from jaxkg.errors import JaxkgError
from jaxkg.ranking.scan import FEW_QUERIES
from jaxkg.runs.link_run import LinkRun
from jaxkg.server.batches import NO_HEADER
from jaxkg.server.schema import MOST_TOP

# One of each size that batches of queries, and their numbers of answers, are padded to.
_BATCHES, _TOPS = (1, 4, 16, 64, 65, 257), (32, 128, 512, MOST_TOP)


def warm_up(run: LinkRun) -> None:
    """Raises if the run cannot rank at all."""
    _warm_ranker(run.answerer, _BATCHES)
    for question in _questions(run):
        # Not every model takes every question: one without vectors has no `similar`.
        with contextlib.suppress(JaxkgError):
            question()


def _warm_ranker(answerer: Answerer, batches: tuple[int, ...]) -> None:
    """Directly, since the size of a request does not tell the batches that it makes."""
    ranker, dataset, filter = answerer.ranker, answerer.dataset, answerer.clues.filter
    count, signed = len(dataset.entities), 2 * len(dataset.relations)
    batch_size = answerer.clues.batch_size
    for size in batches:
        numbers = np.arange(size, dtype=np.int32)
        queries = np.stack([numbers % count, numbers // count % signed], axis=1)
        tops = _TOPS if size == 1 else _TOPS[:2] if size <= FEW_QUERIES else (16, 32)
        for top in {min(top, count) for top in tops}:
            ranker.top(queries, top, filter, batch_size=batch_size)
        ranker.score(np.column_stack([queries, queries[:, 0]]))


def _questions(run: LinkRun) -> Iterator[Callable[[], object]]:
    hub = run.dataset.entities.take([run.answerer.dataset.graph.degrees.argmax()])[0]
    link = run.dataset.relations.take([0])[0]
    yield partial(run.predict, hub, link, evidence=True)
    yield partial(run.predict, hub, link, candidates=[hub])
    yield partial(run.predict, head=hub)
    yield partial(run.score, [(hub, link, hub)], settings=NO_HEADER)
    for top in _TOPS:
        yield partial(run.similar, hub, top=top - 1)
    if run.answerer.family.reads_text:
        # One more entity changes every shape.
        wider = run.answerer.with_phrases(["a phrase to warm up with"])
        yield partial(_warm_ranker, wider, _BATCHES[:4])
        yield partial(run.predict, head_text="a phrase", relation=link)
        for top in _TOPS:
            yield partial(run.similar, text="a phrase", top=top - 1)
        for words in (1, 4, 8, 16, 32, 64, 128):  # Texts are padded to a power of two.
            yield partial(run.similar, text=" ".join(["new"] * words))
