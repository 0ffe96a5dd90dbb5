"""Asks a run each shape of question once, so that no request has to compile one."""

import numpy as np

from jaxkg.ranking.excluded import rounded_up
from jaxkg.ranking.scan import selected
from jaxkg.runs.link_run import LinkRun
from jaxkg.server.batches import MOST_SHARED_TOP, MOST_TOGETHER, NO_HEADER, as_triples
from jaxkg.server.schema import MOST_TOP


def warm_up(run: LinkRun) -> None:
    entities, relations = run.dataset.entities, run.dataset.relations
    # The entity with the most facts, whose known answers take the most room.
    ids = np.argsort(-run.answerer.dataset.known_graph.degrees)[:MOST_TOGETHER]
    hub = entities.take(ids[:1])[0]
    links = relations.take(np.arange(min(len(relations), MOST_TOGETHER)))
    queries = [(head, link, "?") for head in entities.take(ids) for link in links]
    queries = [query for query in queries if query.count("?") == 1]
    tops = sorted({min(selected(top, 1), MOST_TOP) for top in range(1, MOST_TOP)})

    for top in tops:
        run.predict(hub, links[0], top=top)
        run.predict(hub, links[0], top=top, candidates=[hub], include_known=True)
        run.similar(hub, top=top - 1)
    for count in {rounded_up(count, 1) for count in range(2, MOST_TOGETHER)}:
        for top in (top for top in tops if top <= MOST_SHARED_TOP):
            len(run.predict(queries=as_triples(queries[:count]), top=top))
    for count in (1, 256, 1024):
        run.score([(hub, links[0], hub)] * count, settings=NO_HEADER)
    run.predict(head=hub, evidence=True)
    run.predict(tail=hub)
    if run.answerer.family.reads_text:
        run.predict(head_text="a new phrase to warm up with", relation=links[0])
        run.similar(text="a new phrase to warm up with")
