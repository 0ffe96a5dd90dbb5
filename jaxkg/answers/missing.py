"""The likeliest missing facts of a graph, of a relation, or about some entities."""

import jax
import numpy as np

from jaxkg.answers.search import Found, Ids, Search
from jaxkg.graph.signed import with_inverses
from jaxkg.progress import bar, say

# Queries times candidates: below the first, every entity is asked about; past the
# second, half a minute's work on a small CPU, only the commonest queries are.
_CHEAP, _MOST_ON_CPU, _MOST_ELSEWHERE = 2**28, 2**32, 2**38
_SHORTLIST = 2**17


def about(search: Search, entities: Ids, relations: Ids, top: int) -> Found:
    """The likeliest answers, from asking each signed relation of each entity."""
    asked, signed = (
        np.repeat(entities, len(relations)),
        np.tile(relations, len(entities)),
    )
    return _likeliest(search, asked, signed, top)


def anywhere(search: Search, relations: Ids, top: int) -> Found:
    """The likeliest facts of these relations.

    A large graph asks only the queries that have a known answer, in both directions.
    That finds any fact whose head or tail has had that place in the relation before.
    """
    dataset = search.answerer.dataset
    count, signed_count = len(dataset.entities), 2 * len(dataset.relations)
    work = int(count * search.answerer.ranker.cost)  # Of one query.
    if 2 * len(relations) * count * work <= _CHEAP:
        both = np.concatenate([relations, relations + signed_count // 2])
        return about(search, np.arange(count), both, top)
    facts = dataset.known[np.isin(dataset.known[:, 1], relations)]
    asked, signed, _ = with_inverses(facts, signed_count // 2).T.astype(np.int64)
    keys, answers = np.unique(asked * signed_count + signed, return_counts=True)
    most = _MOST_ON_CPU if jax.default_backend() == "cpu" else _MOST_ELSEWHERE
    if len(keys) * work > most:
        say(
            f"Searching the {most // work:,} queries with the most known answers, of "
            f"{len(keys):,}. Narrow the search with --relation, or give --queries."
        )
        keys = np.sort(keys[np.argsort(-answers, kind="stable")[: most // work]])
    return _likeliest(search, keys // signed_count, keys % signed_count, top)


def _likeliest(search: Search, asked: Ids, signed: Ids, top: int) -> Found:
    dataset, best = search.answerer.dataset, Found.joined([])
    count = len(dataset.relations)
    fits = search.answerer.types.admits((signed + count) % (2 * count), asked)
    asked, signed = asked[fits], signed[fits]
    # A scan orders by one direction's logit, so it keeps more than will be shown.
    shortlist = int(_SHORTLIST / search.answerer.ranker.cost)
    each = max(10, min(top, 32), max(shortlist, 2 * top) // max(len(asked), 1))
    with bar("Searching", len(asked), "query") as progress:
        for found in search.entities(asked, signed, each):
            progress.update(found.queries.max(initial=progress.n) - progress.n)
            if len(best.odds) == top:
                found = found.take(found.odds > best.odds[-1])
            best = _distinct_best(Found.joined([best, found]), top)
    best = search.scored(best.triples)  # For the tail query's logit.
    return best.take(np.argsort(-best.odds, kind="stable"))


def _distinct_best(found: Found, top: int) -> Found:
    # A fact comes at most twice: once from either direction.
    found = found.take(np.argsort(-found.odds, kind="stable")[: 2 * top])
    first = np.unique(found.triples, axis=0, return_index=True)[1]
    return found.take(np.sort(first)[:top])
