"""Filtered ranks of true answers, for a model and for the frequency baseline."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from jaxkg.pipeline.answers import KnownAnswers
from jaxkg.pipeline.blocks import prefetched
from jaxkg.progress import bar
from jaxkg.ranking import scan
from jaxkg.ranking.allowed import Allowed, narrowed

# Rows of (entity, signed relation, answer).
Questions = Int[np.ndarray, "queries 3"]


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
    known: KnownAnswers,
    *,
    batch_size: int,
    drop_self: bool = False,
    allowed: Allowed | None = None,
    block: int | None = None,
) -> Ranks:
    """Ranks each answer among all candidates but the query's other known answers."""
    count = scan.candidate_count(scoring)

    def with_mask(batch: tuple[int, list[np.ndarray]]) -> tuple:
        real, (rows,) = batch
        places = _excluded(rows[:real], known, drop_self)
        mask = scan.exclusion_mask(*places, (len(rows), count))
        return real, rows, narrowed(mask, rows[:, 1], allowed) if allowed else mask

    parts = [np.zeros((2, 0), np.int32)]
    batches = scan.query_batches([questions], count, batch_size)
    with bar("Ranking", len(questions), "query") as progress:
        for real, rows, mask in prefetched(with_mask, batches):
            entities, relations, answers = rows.T
            *counts, finite = jax.device_get(
                scan.count_rivals(
                    scoring, (entities, relations), answers, mask, block=block
                )
            )
            scan.require_finite(finite)
            parts.append(np.stack(counts)[:, :real])
            progress.update(real)
    return Ranks(*np.hstack(parts))


def frequency_ranks(
    training: Questions,
    questions: Questions,
    known: KnownAnswers,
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
    questions: Questions, known: KnownAnswers, drop_self: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The distinct (question, candidate) places that do not compete."""
    entities, relations, _ = questions.T
    rows, columns = known.pairs(entities, relations)
    if not drop_self:
        return rows, columns
    selves = np.flatnonzero(~known.contains(entities, relations, entities))
    return np.append(rows, selves), np.append(columns, entities[selves])
