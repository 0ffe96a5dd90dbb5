"""Answers to any number of queries, in their order and a few at a time."""

from collections.abc import Callable, Iterator

import numpy as np

from jaxkg.answers.labels import BLANK
from jaxkg.answers.search import Found, Search
from jaxkg.data.dataset import Triples
from jaxkg.errors import JaxkgError
from jaxkg.graph.ragged import Ids, places_in_runs
from jaxkg.progress import bar

ROWS_AT_ONCE = 2**16


def require_one_blank(queries: Triples, where: Callable[[int], str]) -> None:
    blanks = (queries == BLANK).sum(axis=1)
    if (wrong := np.flatnonzero(blanks != 1)).size:
        row = int(wrong[0])
        mend = "" if blanks[row] else " To judge whole triples, use jaxkg score."
        raise JaxkgError(
            f"{where(row)}: a query has '?' in exactly one of head, relation and tail, "
            f"and this has {blanks[row]}.{mend}"
        )


def answered(search: Search, queries: Triples, top: int | Ids) -> Found:
    """Each query's best answers: entities by score, relations by probability.

    `top` is one number, or one for each query.
    """
    tops = np.broadcast_to(top, len(queries))
    heads, relations, tails = queries.T
    count = len(search.answerer.dataset.relations)
    ends, links = np.flatnonzero(relations != BLANK), np.flatnonzero(relations == BLANK)
    asked, signed = np.maximum(heads, tails), relations + count * (heads == BLANK)
    searches = (
        (ends, search.entities(asked[ends], signed[ends], tops[ends])),
        (links, search.relations(heads[links], tails[links], int(np.max(top)))),
    )
    found = Found.joined(
        [
            part._replace(queries=rows[part.queries])
            for rows, parts in searches
            if len(rows)
            for part in parts
        ]
    )
    found = found.take(np.argsort(found.queries, kind="stable"))
    return found.take(places_in_runs(found.queries) < tops[found.queries])


def in_parts(count: int, top: int) -> Iterator[slice]:
    """Cuts queries into runs whose answers fit in memory, and shows the progress."""
    size = 2 ** int(np.log2(max(1, ROWS_AT_ONCE // top)))
    with bar("Answering", count, "query") as progress:
        for start in range(0, count, size):
            yield slice(start, start + size)
            progress.update(min(size, count - start))
