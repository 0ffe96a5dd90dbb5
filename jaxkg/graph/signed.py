"""Signed relations: with R relations, r + R is the inverse of r."""

import numpy as np
from jaxtyping import Int


def with_inverses(
    triples: Int[np.ndarray, "triples 3"], relation_count: int
) -> Int[np.ndarray, "twice 3"]:
    """The triples, then `(tail, relation + R, head)` for each, in the same order."""
    inverses = triples[:, ::-1].copy()
    inverses[:, 1] += relation_count
    return np.concatenate([triples, inverses])


def reversed_questions(
    questions: Int[np.ndarray, "questions 3"], relation_count: int
) -> Int[np.ndarray, "questions 3"]:
    """Each (entity, signed relation, answer), asked from its other end."""
    turned = questions[:, ::-1].copy()
    turned[:, 1] = (turned[:, 1] + relation_count) % (2 * relation_count)
    return turned


def as_facts(
    questions: Int[np.ndarray, "questions 3"], relation_count: int
) -> Int[np.ndarray, "questions 3"]:
    """Each (entity, signed relation, answer) as (head, relation, tail)."""
    backwards = questions[:, 1:2] >= relation_count
    return np.where(backwards, reversed_questions(questions, relation_count), questions)


def query_keys(
    questions: Int[np.ndarray, "questions 3"],
) -> Int[np.ndarray, " questions"]:
    """A number for each row, equal where the entity and signed relation are."""
    return questions[:, 0].astype(np.int64) << 32 | questions[:, 1]
