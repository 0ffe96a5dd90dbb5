"""Filtered ranks of true answers, for a model and for the frequency baseline."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from jaxkg.background import prefetched
from jaxkg.graph.index import Graph
from jaxkg.graph.ragged import expand, padded, places_in_runs
from jaxkg.graph.signed import query_keys
from jaxkg.progress import bar
from jaxkg.ranking import scan
from jaxkg.ranking.allowed import Allowed
from jaxkg.ranking.excluded import Excluded

# Rows of (entity, signed relation, answer).
Questions = Int[np.ndarray, "queries 3"]
_MOST_ANSWERS = 32  # A query with more is scored again, which bounds a batch's memory.


class Ranks(NamedTuple):
    """How many eligible candidates beat, and how many tie with, each true answer."""

    better: Int[np.ndarray, " queries"]
    tied: Int[np.ndarray, " queries"]

    @property
    def optimistic(self) -> Int[np.ndarray, " queries"]:
        return 1 + self.better

    @property
    def pessimistic(self) -> Int[np.ndarray, " queries"]:
        return 1 + self.better + self.tied

    @property
    def mean(self) -> Float[np.ndarray, " queries"]:
        return 1 + self.better + self.tied / 2


def filtered_ranks(
    scoring: scan.Scoring,
    questions: Questions,
    known: Graph,
    *,
    batch_size: int,
    drop_self: bool = False,
    allowed: Allowed | None = None,
    block: int | None = None,
) -> Ranks:
    """Ranks each answer among all candidates but the query's other known answers.

    Questions that share a query share its scores, which nearly halves the products
    on FB15k-237.
    """
    ranks = np.zeros((2, len(questions)), np.int32)
    if not len(questions):
        return Ranks(*ranks)
    order, starts, sizes = _by_query(questions)
    size = scan.batch_rows(len(starts), scan.most_queries(scoring, batch_size))
    shape = size, scan.candidate_count(scoring)
    allowed = allowed and allowed._replace(kinds=jax.device_put(allowed.kinds))
    # Dealt like cards, largest first, so that every batch gets about as many answers.
    largest_first, batches = np.argsort(-sizes, kind="stable"), -(-len(starts) // size)
    room = size * -(-int(sizes[largest_first[::batches]].sum()) // size)

    def prepare(batch: int) -> tuple[np.ndarray, tuple]:
        groups = largest_first[batch::batches]
        owners, places = expand(starts[groups], sizes[groups])
        queries = questions[order[starts[groups]]]
        excluded = Excluded.at(*_excluded(queries, known, drop_self), shape)
        entities, relations, _ = padded(queries, size, 0).T
        answers = padded(questions[order[places], 2], room, 0)
        return order[places], (
            (entities, relations),
            padded(owners, room, 0),
            answers,
            excluded.narrowed(relations, allowed),
        )

    with bar("Ranking", len(questions), "query") as progress:
        for asked, inputs in prefetched(prepare, range(batches)):
            counted = scan.count_rivals(scoring, *inputs, block=block)
            *counts, finite = jax.device_get(counted)
            scan.require_finite(finite)
            ranks[:, asked] = np.stack(counts)[:, : len(asked)]
            progress.update(len(asked))
    return Ranks(*ranks)


def _by_query(questions: Questions) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """An order with equal queries together, and the starts and sizes of its groups."""
    keys = query_keys(questions)
    order = np.argsort(keys, kind="stable")
    starts = np.flatnonzero(places_in_runs(keys[order]) % _MOST_ANSWERS == 0)
    return order, starts, np.diff(starts, append=len(keys))


def frequency_ranks(
    training: Questions,
    questions: Questions,
    known: Graph,
    entity_count: int,
    *,
    drop_self: bool = False,
) -> Ranks:
    """Ranks by how often each entity answers the relation in training."""
    ranks = np.zeros((2, len(questions)), np.int64)
    by_relation = training[np.argsort(training[:, 1], kind="stable")]
    relations = np.ascontiguousarray(by_relation[:, 1])
    for relation in np.unique(questions[:, 1]):
        start, stop = np.searchsorted(relations, [relation, relation + 1])
        scores = np.bincount(by_relation[start:stop, 2], minlength=entity_count)
        level = np.bincount(scores)
        above = entity_count - np.cumsum(level)
        asked = np.flatnonzero(questions[:, 1] == relation)
        for part in np.array_split(asked, -(-len(asked) // 1024)):
            answers = questions[part, 2]
            rows, columns = _excluded(questions[part], known, drop_self)
            target = scores[answers]
            lead = scores[columns] - target[rows]
            others = columns != answers[rows]
            ranks[0, part] = above[target] - np.bincount(rows, lead > 0, len(part))
            ties = np.bincount(rows, (lead == 0) & others, len(part))
            ranks[1, part] = level[target] - 1 - ties
    return Ranks(*ranks)


def _excluded(
    questions: Questions, known: Graph, drop_self: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The distinct (question, candidate) places that do not compete."""
    entities, relations, _ = questions.T
    rows, columns = known.answers(entities, relations)
    if not drop_self:
        return rows, columns
    selves = np.flatnonzero(~known.contains(entities, relations, entities))
    return np.append(rows, selves), np.append(columns, entities[selves])
