"""What evaluation and answers see of a model: a `Ranker`, and the filter it heeds."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxkg.graph.index import Graph
from jaxkg.graph.ragged import Ids
from jaxkg.ranking.allowed import Allowed

Queries = Int[np.ndarray, "queries 2"]  # (entity, signed relation)
Questions = Int[np.ndarray, "questions 3"]  # (entity, signed relation, answer)


@dataclass(frozen=True)
class Filter:
    """The entities that do not compete to answer a query.

    Attributes:
        known: Its answers to the query do not compete.
        drops_self: Whether the query's own entity is left out: one flag, or one for
            each signed relation.
        allowed: If given, only these entities compete.
    """

    known: Graph | None = None
    drops_self: bool | Bool[np.ndarray, " signed"] = False
    allowed: Allowed | None = None

    def pairs(self, entities: Ids, relations: Ids) -> tuple[Ids, Ids]:
        """The distinct (query's position, entity) that the first two rules remove."""
        selves = self._drops_self(relations)
        if self.known is None:
            return np.flatnonzero(selves), entities[selves]
        rows, answers = self.known.answers(entities, relations)
        selves = selves & ~self.known.contains(entities, relations, entities)
        rows = np.append(rows, np.flatnonzero(selves))
        return rows, np.append(answers, entities[selves])

    def admits(
        self, entities: Ids, relations: Ids, answers: Ids
    ) -> Bool[np.ndarray, "..."]:
        """Whether each answer competes. The three arrays broadcast together."""
        admitted = (answers != entities) | ~self._drops_self(relations)
        if self.known is not None:
            admitted &= ~self.known.contains(entities, relations, answers)
        if self.allowed is not None:
            admitted &= self.allowed.admits(relations, answers)
        return admitted

    def _drops_self(self, relations: Ids) -> Bool[np.ndarray, "..."]:
        if isinstance(self.drops_self, np.ndarray):
            return self.drops_self[relations]
        return np.full(relations.shape, self.drops_self)


class Ranks(NamedTuple):
    """How many competing entities beat, and how many tie with, each true answer."""

    better: Int[np.ndarray, " questions"]
    tied: Int[np.ndarray, " questions"]

    @property
    def optimistic(self) -> Int[np.ndarray, " questions"]:
        return 1 + self.better

    @property
    def pessimistic(self) -> Int[np.ndarray, " questions"]:
        return 1 + self.better + self.tied

    @property
    def mean(self) -> Float[np.ndarray, " questions"]:
        return 1 + self.better + self.tied / 2


class Reason(NamedTuple):
    """One piece of the evidence that a model used for a triple."""

    kind: str  # "rule", "peers", or "none" if there is neither.
    text: str  # A sentence, with the entities' names and the counts.
    rule: str = ""  # The pattern, over variables.
    support: int = 0  # It held for this many,
    total: int = 0  # of this many.
    facts: tuple[tuple[str, str, str], ...] = ()  # Those that ground it, by label.


class Ranker(Protocol):
    """A trained model bound to one graph. It takes and returns NumPy arrays.

    Relations are signed, so a head query is a tail query of the inverse relation. A
    higher score is likelier, and a non-finite one is an error.

    A ranker that counts evidence also has `reasons(triples)`, a list of `Reason` for
    each; `first_stage`, the ranker that it reorders; and `without_vectors`.
    """

    @property
    def cost(self) -> float:
        """About how many times longer a query takes than a dot product an entity."""

    @property
    def vectors(self) -> tuple[Any, Any]:
        """The entities' vectors, and the signed relations'."""

    def score(self, questions: Questions) -> Float[np.ndarray, " questions"]:
        """The score of each answer in its query."""

    def top(
        self, queries: Queries, k: int, filter: Filter, *, batch_size: int = 512
    ) -> tuple[Float[np.ndarray, "queries k"], Int[np.ndarray, "queries k"]]:
        """The best scores in order, and their entities; -inf past the last one."""

    def ranks(
        self, questions: Questions, filter: Filter, *, batch_size: int = 512
    ) -> Ranks:
        """Where each answer stands among the other entities that compete."""
