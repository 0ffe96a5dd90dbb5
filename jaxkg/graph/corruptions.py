"""Plausible triples that a graph does not hold, to stand for false ones."""

import numpy as np
from jaxtyping import Int

from jaxkg.graph.index import Graph
from jaxkg.graph.signed import as_facts, with_inverses

Triples = Int[np.ndarray, "triples 3"]
_TRIES = 10


def corruptions(
    triples: Triples,
    training: Triples,
    known: Graph,
    counts: tuple[int, int],
    rng: np.random.Generator,
) -> Triples:
    """Each triple with another tail, and with another head; never a known fact.

    The stand-in has had that place in a training fact of the relation, so telling
    the two apart takes more than knowing types. If none such fits, any entity does.
    """
    entity_count, relation_count = counts
    _, relations, answers = with_inverses(training, relation_count).T
    roles = np.sort(relations.astype(np.int64) * entity_count + answers)
    roles = roles[np.diff(roles, prepend=-1) > 0]  # np.unique hashes, which is slower.
    bounds = np.searchsorted(roles, np.arange(2 * relation_count + 1) * entity_count)
    waiting, made = with_inverses(triples, relation_count), []
    for attempt in range(2 * _TRIES):
        asked, relations, _ = waiting.T
        starts, sizes = bounds[relations], np.diff(bounds)[relations]
        places = starts + (rng.random(len(waiting)) * sizes).astype(np.intp)
        waiting[:, 2] = np.where(
            (sizes > 0) & (attempt < _TRIES),
            roles.take(places, mode="clip") % entity_count,
            rng.integers(entity_count, size=len(waiting)),
        )
        fits = ~known.contains(*waiting.T) & (waiting[:, 2] != asked)
        made.append(waiting[fits])
        waiting = waiting[~fits]
    return as_facts(np.concatenate(made), relation_count)
