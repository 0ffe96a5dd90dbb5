"""Training examples: which queries a step asks, and how much each one weighs."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxkg.config.training import TrainSettings
from jaxkg.graph.ragged import expand
from jaxkg.graph.signed import query_keys, with_inverses


class Chosen(NamedTuple):
    """A step's queries, as rows of the facts followed by their inverses."""

    rows: Int[np.ndarray, " batch"]
    real: Float[np.ndarray, " batch"]  # 0 for the repeats that fill a last batch.
    owners: Int[np.ndarray, " answers"]  # The query that each answer belongs to.
    answers: Int[np.ndarray, " answers"]  # The rows that the queries must predict.


class FactExamples:
    """An example is a fact, asked in both directions.

    Asking both in one step halves the entities to fetch and the edges to hide.
    """

    def __init__(self, signed: Int[np.ndarray, "twice 3"], batch_size: int) -> None:
        self.count = len(signed) // 2
        self.per_step = -(-batch_size // 2)
        self.most_answers = 2 * self.per_step

    def choose(
        self,
        examples: np.ndarray,
        real: np.ndarray,
        rng: np.random.Generator | None = None,  # Only `QueryExamples` draws.
    ) -> Chosen:
        rows = np.concatenate([examples, examples + self.count])
        return Chosen(rows, np.tile(real, 2), np.arange(len(rows)), rows)


class QueryExamples:
    """An example is a distinct (entity, signed relation) with all of its answers."""

    def __init__(self, signed: Int[np.ndarray, "twice 3"], batch_size: int) -> None:
        groups, self._sizes = _query_groups(signed)
        self._rows = np.argsort(groups, kind="stable")
        self._starts = np.cumsum(self._sizes) - self._sizes
        self.count, self.per_step = len(self._sizes), batch_size
        self.most_answers = int(np.sort(self._sizes)[-batch_size:].sum())

    def choose(
        self, examples: np.ndarray, real: np.ndarray, rng: np.random.Generator
    ) -> Chosen:
        starts, sizes = self._starts[examples], self._sizes[examples]
        owners, places = expand(starts, sizes * (real > 0))
        # One answer stands for the query wherever a penalty needs a whole triple.
        rows = self._rows[starts + rng.integers(sizes)]
        return Chosen(rows, real, owners, self._rows[places])


def query_weights(
    facts: Int[np.ndarray, "facts 3"], relation_count: int, settings: TrainSettings
) -> Float[np.ndarray, " twice"] | None:
    """The weight of each fact's tail query, then of its head query; None if equal."""
    if settings.weighting == "none" and settings.corruption == "uniform":
        return None
    signed = with_inverses(facts, relation_count)
    groups, sizes = _query_groups(signed)
    weights = np.ones(len(signed))
    if settings.weighting == "subsampling":
        both = (sizes[groups] + 3).reshape(2, -1).sum(axis=0)
        weights = np.tile(both**-0.5, 2)
    elif settings.weighting == "frequency":
        frequency = np.bincount(signed[:, 2])
        weights = 0.1 + 0.9 * frequency[signed[:, 2]] / frequency.max()
    if settings.corruption == "bernoulli":
        # A side with many right answers is corrupted less: few queries, low weight.
        queries = np.bincount(signed[:, 1], 1 / sizes[groups])[signed[:, 1]]
        weights *= 2 * queries / np.tile(queries.reshape(2, -1).sum(axis=0), 2)
    return weights.astype(np.float32)


def _query_groups(signed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.unique(query_keys(signed), return_inverse=True, return_counts=True)[1:]
