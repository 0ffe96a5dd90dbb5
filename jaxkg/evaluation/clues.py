"""What bears on whether a triple is true, from one query of a model and its graph.

Each relation is always asked from the same side, the one with fewer answers a query,
so a triple gets the same clues whichever command found it. They read only the facts
that the model trained on, and treat each of those as if it were hidden.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxkg.data.dataset import Dataset, Triples
from jaxkg.graph.ragged import Ids, distinct
from jaxkg.graph.signed import query_keys, reversed_questions
from jaxkg.graph.vacancies import Vacancies
from jaxkg.ranking.allowed import Allowed
from jaxkg.ranking.platt import Values
from jaxkg.ranking.ranker import Filter, Queries, Questions, Ranker
from jaxkg.ranking.weighing import Inputs

LEADERS = 32  # A query's best unknown answers, with which any other is compared.
_LEADERS = np.dtype([("scores", np.float32, LEADERS), ("ids", np.int32, LEADERS)])
_REMEMBERED = 2**17  # Queries.
_AT_ONCE = 2**15  # Triples.


def asked_backwards(dataset: Dataset) -> Bool[np.ndarray, " relations"]:
    """The relations whose tails have fewer heads than their heads have tails."""
    count = len(dataset.relations)
    slots = np.bincount(dataset.graph.groups().keys % (2 * count), minlength=2 * count)
    return (slots[count:] > 1.1 * slots[:count]) & ~dataset.single_valued


@dataclass(frozen=True, eq=False)
class Clues:
    ranker: Ranker
    dataset: Dataset
    backwards: Bool[np.ndarray, " relations"]
    batch_size: int = 512
    phrases: int = 0  # How many of the last entities compete in no query.
    _seen: dict[int, bytes] = field(default_factory=dict, init=False)

    @functools.cached_property
    def vacancies(self) -> Vacancies:
        return Vacancies(self.dataset.graph)

    @functools.cached_property
    def types(self) -> Allowed:
        return Allowed.by_type(self.dataset)

    @functools.cached_property
    def lacks_loops(self) -> Bool[np.ndarray, " signed"]:
        """The relations that never join an entity to itself."""
        heads, relations, tails = self.dataset.known.T
        loops = np.bincount(relations[heads == tails], minlength=len(self.backwards))
        return np.tile(loops == 0, 2)

    @functools.cached_property
    def filter(self) -> Filter:
        allowed = self.types
        if self.phrases:
            allowed = allowed.among(np.arange(len(allowed.kinds) - self.phrases))
        restricted = allowed if allowed.restricts else None
        return Filter(self.dataset.graph, self.lacks_loops, restricted)

    @property
    def work(self) -> float:
        """Of one query, in dot products."""
        return len(self.dataset.entities) * self.ranker.cost

    def afresh(self) -> "Clues":
        """Without the queries kept so far, whose rounding depends on their batches."""
        fresh = replace(self)
        shared = ("vacancies", "types", "lacks_loops", "filter")
        vars(fresh).update({name: getattr(self, name) for name in shared})
        return fresh

    def signed(self, relations: Ids) -> Ids:
        return relations + len(self.backwards) * self.backwards[relations]

    def questions(self, triples: Triples) -> Questions:
        turned = reversed_questions(triples, len(self.backwards))
        return np.where(self.backwards[triples[:, 1:2]], turned, triples)

    def neediest(
        self, relations: Ids, most: int, priority: Callable[[np.ndarray], np.ndarray]
    ) -> tuple[Queries, Values, float]:
        """The queries with the highest priority, given the logarithm of their need.

        Also their needs, and the highest priority left out, or -inf if none was.
        """
        signed, count = self.signed(relations), len(self.backwards)
        kept, cut = np.zeros((0, 4)), -np.inf
        for entities, needs in self.vacancies.all_needs(signed):
            priorities = priority(needs)
            fits = self.types.admits((signed + count) % (2 * count), entities[:, None])
            rows, columns = np.nonzero(fits & (priorities > cut))
            found = entities[rows], signed[columns], needs[rows, columns]
            kept = np.vstack(
                [kept, np.column_stack([*found, priorities[rows, columns]])]
            )
            if len(kept) > most:
                order = np.argpartition(-kept[:, 3], most)
                kept, cut = kept[np.sort(order[:most])], kept[order[most], 3]
        return kept[:, :2].astype(np.int32), kept[:, 2], cut

    def leaders(
        self, queries: Queries
    ) -> tuple[Float[np.ndarray, "queries k"], Int[np.ndarray, "queries k"]]:
        """As `Ranker.top`. Recent queries are kept, since many triples share one."""
        keys, firsts, places = np.unique(
            query_keys(queries), return_index=True, return_inverse=True
        )
        rows = [self._seen.get(key, b"") for key in keys.tolist()]
        if new := [place for place, row in enumerate(rows) if not row]:
            found = np.empty(len(new), _LEADERS)
            found["scores"], found["ids"] = self.ranker.top(
                queries[firsts[new], :2],
                LEADERS,
                self.filter,
                batch_size=self.batch_size,
            )
            if len(self._seen) + len(new) > _REMEMBERED:
                self._seen.clear()
            for place, row in zip(new, found, strict=True):
                rows[place] = self._seen[int(keys[place])] = row.tobytes()
        found = np.frombuffer(b"".join(rows), _LEADERS)
        return found["scores"][places], found["ids"][places]

    def of(self, triples: Triples) -> Inputs:
        """The guess is the slot's need times the answer's share of the softmax."""
        questions = self.questions(triples)
        # Sorted, so that a query's triples are in one part.
        order = np.argsort(query_keys(questions), kind="stable")
        parts = np.split(questions[order], range(_AT_ONCE, len(order), _AT_ONCE))
        features = np.vstack(list(map(self._features, parts)))[np.argsort(order)]
        return Inputs(features, triples[:, 1], features[:, 0] + features[:, 1])

    def _features(
        self, questions: Questions
    ) -> Float[np.ndarray, "questions features"]:
        best, ids = self.leaders(questions)
        is_self = (ids == questions[:, 2:]) & (best > -np.inf)
        scores = np.where(is_self, best, 0).sum(axis=1)
        if (behind := ~is_self.any(axis=1)).any():
            scores[behind] = self.ranker.score(questions[behind])
        ahead = np.where(is_self, -np.inf, best) - scores[:, None]
        lead = np.maximum(ahead.max(axis=1), -30)
        top = np.maximum(lead, 0)
        share = -top - np.log(np.exp(ahead - top[:, None]).sum(axis=1) + np.exp(-top))
        rank = 1 + np.sum(ahead > 0, axis=1) + np.sum(ahead == 0, axis=1) / 2
        last = np.minimum(
            np.where(best > -np.inf, best, np.inf).min(axis=1), scores + top
        )

        hidden = self.dataset.graph.contains(*questions.T)
        return np.column_stack(
            [
                np.maximum(share, -30),
                self.of_slots(questions, hidden, hidden),
                np.log(rank),
                scores,
                np.arcsinh([lead, scores - last, scores + top - last]).T,
            ]
        )

    def of_slots(
        self, questions: Questions, *hidden: Bool[np.ndarray, " questions"]
    ) -> Float[np.ndarray, "questions features"]:
        """Of the query and of its reverse, each less one answer where marked."""
        vacancies, degrees = self.vacancies, self.dataset.graph.degrees
        sides = questions, reversed_questions(questions, len(self.backwards))
        columns = []
        for (entities, relations, _), lost in zip(
            (s.T for s in sides), hidden, strict=True
        ):
            columns += [
                vacancies.described(entities, relations, lost),
                np.log1p(degrees[entities] - lost),
                np.log(vacancies.usual_sizes[relations]),
            ]
        return np.column_stack(columns)


def distinct_queries(questions: Questions) -> Queries:
    return np.stack(np.divmod(distinct(query_keys(questions)), 2**32), 1).astype(
        np.int32
    )
