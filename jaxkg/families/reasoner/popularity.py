"""The first stage where there are no vectors: a relation's commonest answers."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxkg.errors import JaxkgError
from jaxkg.graph.index import Graph
from jaxkg.graph.ragged import Ids
from jaxkg.graph.signed import reversed_questions, with_inverses
from jaxkg.ranking.allowed import Allowed
from jaxkg.ranking.ranker import Filter, Queries, Questions, Ranks
from jaxkg.ranking.ranks import frequency_ranks


@dataclass(frozen=True)
class Popularity:
    """A `Ranker` whose score is how often the entity answers the relation."""

    graph: Graph
    cost: float = 0

    @property
    def vectors(self) -> tuple[Any, Any]:
        raise JaxkgError(
            "This model counts rules and has no vectors. Train with --preset=hybrid."
        )

    def score(self, questions: Questions) -> Float[np.ndarray, " questions"]:
        turned = reversed_questions(questions, self.graph.relation_count)
        return self.graph.spans(*turned.T[:2])[1].astype(np.float32)

    def top(
        self, queries: Queries, k: int, filter: Filter, *, batch_size: int = 512
    ) -> tuple[Float[np.ndarray, "queries k"], Ids]:
        ids = np.full((len(queries), k), -1, np.int32)
        needed = np.full(len(queries), k + 1)
        needed += filter.known.spans(*queries.T)[1] if filter.known else 0
        for relation in np.unique(queries[:, 1]):
            rows = np.flatnonzero(queries[:, 1] == relation)
            order = self._order(relation, filter.allowed, needed[rows].max())
            for row in rows:
                ranked = order[: needed[row]]
                admitted = filter.admits(queries[row, 0], np.asarray(relation), ranked)
                ids[row, : admitted.sum()] = ranked[admitted][:k]
        asked = np.column_stack([queries.repeat(k, axis=0), ids.ravel()])
        return np.where(ids < 0, -np.inf, self.score(asked).reshape(-1, k)), ids

    def _order(self, relation: int, allowed: Allowed | None, needed: int) -> Ids:
        """The relation's allowed answers, and then any others that are needed."""
        ranked, count = self._ranked[relation], self.graph.entity_count
        if allowed is not None:
            ranked = ranked[allowed.admits(np.asarray(relation), ranked)]
        if len(ranked) >= needed:
            return ranked
        others = np.arange(min(count, needed))
        if allowed is not None:
            others = np.flatnonzero(allowed.takes[relation][allowed.kinds])[:needed]
        return np.append(ranked, np.setdiff1d(others, ranked))

    def commonest(self, relations: Ids, k: int) -> Ids:
        """Each relation's first k answers, then other entities, and then -1."""
        present, places = np.unique(relations, return_inverse=True)
        queries = np.stack([np.zeros_like(present), present], axis=1)
        return self.top(queries, k, Filter())[1][places]

    def ranks(
        self, questions: Questions, filter: Filter, *, batch_size: int = 512
    ) -> Ranks:
        graph = self.graph
        training = with_inverses(graph.triples, graph.relation_count)
        return frequency_ranks(training, questions, filter, graph.entity_count)

    @functools.cached_property
    def _ranked(self) -> list[Ids]:
        count, groups = self.graph.relation_count, self.graph.groups()
        answers, inverses = np.divmod(groups.keys, 2 * count)
        relations = (inverses + count) % (2 * count)
        order = np.lexsort([-groups.sizes, relations])
        bounds = np.searchsorted(relations[order], np.arange(1, 2 * count))
        return np.split(answers[order].astype(np.int32), bounds)
