"""Asks a run each shape of question once, so that no request has to compile one."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from jaxkg.errors import JaxkgError
from jaxkg.ranking.excluded import rounded_up
from jaxkg.ranking.scan import selected
from jaxkg.results.rows import Rows
from jaxkg.runs.link_run import LinkRun
from jaxkg.server.batches import MOST_SHARED_TOP, MOST_TOGETHER, NO_HEADER, as_triples
from jaxkg.server.schema import MOST_TOP

_TOPS = sorted({min(selected(top, 1), MOST_TOP) for top in range(1, MOST_TOP)})


def warm_up(run: LinkRun) -> None:
    """Raises if the run cannot answer a plain query."""
    # The entities with the most facts, whose known answers take the most room.
    hubs = np.argsort(-run.answerer.dataset.known_graph.degrees)[:MOST_TOGETHER]
    entities, links = run.dataset.entities.take(hubs), run.dataset.relations.take([0])
    run.predict(entities[0], links[0])
    for question in _questions(run, entities, links[0]):
        # Not every model takes every question: one without vectors has no `similar`.
        with contextlib.suppress(JaxkgError):
            len(question())


def _questions(
    run: LinkRun, entities: list[str], link: str
) -> Iterator[Callable[[], Rows]]:
    hub, queries = entities[0], [(entity, link, "?") for entity in entities]
    for top in _TOPS:
        yield partial(run.predict, hub, link, top=top)
        yield partial(run.predict, hub, link, top=top, candidates=[hub])
        yield partial(run.similar, hub, top=top - 1)
    for count in {rounded_up(count, 1) for count in range(2, MOST_TOGETHER)}:
        for top in (top for top in _TOPS if top <= MOST_SHARED_TOP):
            yield partial(run.predict, queries=as_triples(queries[:count]), top=top)
    for count in (1, 256, 1024):
        yield partial(run.score, [(hub, link, hub)] * count, settings=NO_HEADER)
    yield partial(run.predict, head=hub, evidence=True)
    yield partial(run.predict, tail=hub)
    if run.answerer.family.reads_text:
        for top in (1, 4, 16, 64):
            yield partial(run.predict, head_text="a phrase", relation=link, top=top)
            yield partial(run.predict, tail_text="a phrase", relation=link, top=top)
            yield partial(run.similar, text="a phrase", top=top)
        for words in (1, 4, 8, 16, 32, 64, 128):  # Texts are padded to a power of two.
            yield partial(run.similar, text=" ".join(["new"] * words))
