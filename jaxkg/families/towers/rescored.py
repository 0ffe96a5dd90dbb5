"""A model's scores with a term from the graph added: paths, or nearness in hops."""

from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from jaxkg.ranking.scan_ranker import ScanRanker

Id = Int[Array, ""]
Ids = Int[Array, " batch"]


class Term(Protocol):
    """A pytree that says, of one query, what to make of its logits."""

    def scale(self, relation: Id) -> Float[Array, ""]: ...

    def for_all(self, entity: Id, relation: Id) -> Float[Array, " entities"]: ...

    def for_one(self, entity: Id, relation: Id, answer: Id) -> Float[Array, ""]: ...


class Numbered(NamedTuple):
    vectors: Float[Array, "entities dim"]
    bias: Float[Array, " entities"] | None
    ids: Int[Array, " entities"]


@struct.dataclass
class Rescored:
    """A `Scoring` whose scores are another's, scaled, plus a term."""

    base: Any
    term: Term
    candidates: Numbered

    @property
    def relations(self) -> Float[Array, "signed relation_dim"]:
        return self.base.relations

    def query(self, entities: Ids, relations: Ids) -> tuple[Array, Array, Array]:
        at_once = None if jax.default_backend() == "cpu" else 32  # A CPU's cache.
        added = jax.lax.map(
            lambda query: self.term.for_all(*query),
            (entities, relations),
            batch_size=at_once,
        )
        scales = jax.vmap(self.term.scale)(relations)
        return self.base.query(entities, relations), scales, added

    def compare(
        self, queries: tuple[Array, Array, Array], candidates: Numbered
    ) -> Float[Array, "batch entities"]:
        own, scales, added = queries
        logits = self.base.compare(own, candidates)
        return scales[:, None] * logits + added[:, candidates.ids]

    def paired(self, entities: Ids, relations: Ids, answers: Ids) -> Array:
        added = jax.lax.map(
            lambda triple: self.term.for_one(*triple),
            (entities, relations, answers),
            batch_size=16,
        )
        logits = self.base.paired(entities, relations, answers)
        return jax.vmap(self.term.scale)(relations) * logits + added


def rescored(base: Any, term: Term, cost: float) -> ScanRanker:
    """Each query holds the term for every entity, so a batch has few of them."""
    vectors, bias = base.candidates
    scoring = Rescored(base, term, Numbered(vectors, bias, jnp.arange(len(vectors))))
    return ScanRanker(scoring, cost, most_queries=max(1, 2**26 // len(vectors)))
