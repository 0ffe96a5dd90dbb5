"""The likeliest missing facts of a graph, of a relation, or about some entities."""

from collections.abc import Iterable

import jax
import numpy as np

from jaxkg.answers.search import Found, Ids, Search
from jaxkg.data.dataset import Triples
from jaxkg.evaluation.calibration import IMPOSSIBLE
from jaxkg.progress import bar, say

# In dot products. Below the first, every entity is asked about every relation. The
# second is at most two minutes' work on a small CPU.
CHEAP, MOST_ON_CPU, MOST_ELSEWHERE = 2**25, 2**30, 2**38
_MOST_QUERIES = 2**22
_LEAST_NEED = np.log(0.005)  # Such a slot lacks a fact once in 2,000 times.
_SHORTLIST = 2**17
_LEAST_MIRROR_ODDS = 0.05


def about(search: Search, entities: Ids, relations: Ids, top: int) -> Found:
    """The likeliest answers, from asking each signed relation of each entity."""
    clues, count = search.clues, len(search.answerer.dataset.relations)
    asked = np.repeat(entities, len(relations))
    signed = np.tile(relations, len(entities))
    fits = clues.types.admits((signed + count) % (2 * count), asked)
    asked, signed = asked[fits], signed[fits]
    needs = clues.vacancies.described(asked, signed, np.zeros(len(asked), bool))[:, 0]
    # Judging an answer may take a query from its other end, so a guess picks a few.
    guessed = (
        found._replace(odds=found.odds + needs[found.queries])
        for found in search.unjudged(asked, signed, _each(search, len(asked), top))
    )
    shortlist = max(4 * top, int(np.clip(CHEAP / clues.work, 300, 5000)))
    triples = _likeliest(guessed, len(asked), shortlist).triples
    heads, links, tails = (mirrors := _mirrors(search)).T
    is_asked = np.isin(heads, entities) & np.isin(links, relations)
    is_asked |= np.isin(tails, entities) & np.isin(links + count, relations)
    if search.candidates is not None:
        others = np.where(np.isin(heads, entities), tails, heads)
        is_asked &= np.isin(others, search.candidates)
    return _judged(search, [triples, mirrors[is_asked][:shortlist]], top)


def anywhere(search: Search, relations: Ids, top: int) -> Found:
    """The likeliest facts of these relations: mirrors, and answers to needy slots."""
    clues = search.clues
    most = MOST_ON_CPU if jax.default_backend() == "cpu" else MOST_ELSEWHERE
    is_cheap = len(relations) * len(clues.dataset.entities) * clues.work <= CHEAP
    least = -np.inf if is_cheap else _LEAST_NEED
    queries, _, cut = clues.neediest(
        relations,
        int(np.clip(most / clues.work, 1, _MOST_QUERIES)),
        lambda needs: np.where(needs > least, needs, -np.inf),
    )
    if max(cut, least) > -np.inf:
        reach = _reach(search, relations, max(cut, least))
        say(
            f"Searching the {len(queries):,} queries likeliest to lack an answer, "
            f"which would reach {reach:.0%} of the known facts if each were held out."
            + " --relation narrows the search."
            * bool(cut > least and len(relations) > 1)
        )
    each = _each(search, len(queries), top)
    found = search.entities(queries[:, 0], queries[:, 1], each)
    triples = _likeliest(found, len(queries), top).triples
    mirrors = _mirrors(search)
    mirrors = mirrors[np.isin(mirrors[:, 1], relations)][: 2 * top + 1000]
    return _judged(search, [triples, mirrors], top)


def _each(search: Search, queries: int, top: int) -> int:
    """How many answers to take from a query."""
    shortlist = int(_SHORTLIST / search.answerer.ranker.cost)
    return max(12, min(4 * top, max(shortlist, 2 * top) // max(queries, 1)))


def _mirrors(search: Search) -> Triples:
    """The triples to offer that a fact states backwards, the likeliest kinds first."""
    mirrors = search.answerer.calibration.mirrors
    graph = search.answerer.dataset.without_test.known_graph
    triples = mirrors.missing(graph, _LEAST_MIRROR_ODDS)
    triples = triples[search.offers(triples)]
    odds = mirrors.odds[mirrors.kinds_of(triples, graph)]
    return triples[np.argsort(-odds, kind="stable")]


def _reach(search: Search, relations: Ids, least_need: float) -> float:
    clues, mirrors = search.clues, search.answerer.calibration.mirrors
    facts = clues.dataset.train[np.isin(clues.dataset.train[:, 1], relations)]
    facts = facts[:: 1 + len(facts) // 20_000]
    entities, signed, _ = clues.questions(facts).T
    needs = clues.vacancies.described(entities, signed, np.ones(len(facts), bool))[:, 0]
    odds = np.append(mirrors.odds, 0)[mirrors.kinds_of(facts, clues.dataset.graph)]
    return np.sum((needs > least_need) | (odds >= _LEAST_MIRROR_ODDS)) / max(
        len(facts), 1
    )


def _likeliest(parts: Iterable[Found], queries: int, top: int) -> Found:
    best = Found.joined([])
    with bar("Searching", queries, "query") as progress:
        for found in parts:
            progress.update(found.queries.max(initial=progress.n) - progress.n)
            best = Found.joined([best, found])
            best = best.take(np.argsort(-best.odds, kind="stable")[:top])
    return best


def _judged(search: Search, parts: list[Triples], top: int) -> Found:
    triples = np.unique(np.concatenate(parts), axis=0)
    odds = search.log_odds(triples)
    best = np.argsort(-odds, kind="stable")[:top]
    best = best[odds[best] > IMPOSSIBLE]
    scores = search.answerer.ranker.score(triples[best])
    return Found(np.arange(len(best)), triples[best], scores, odds[best])
