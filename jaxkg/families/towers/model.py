"""SimKGC (Wang et al., 2022, https://arxiv.org/abs/2203.02167): two tuned encoders."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx, struct
from jaxtyping import Array, Float, Int

from jaxkg.families.towers.rescored import Id, Ids
from jaxkg.nn.products import unit
from jaxkg.nn.scorers.base import Queries
from jaxkg.nn.tables import Candidates, EntityFeatures
from jaxkg.nn.transformer import Dropouts, Transformer, pool
from jaxkg.text.tokens import TokenRows, paired

_FIRST_TEMPERATURE = 0.05
HOP_BONUS = 0.05  # Added to the cosine of a candidate near the query's entity.


class Towers(nnx.Module):
    """One tower reads a query's entity and relation, the other a candidate."""

    def __init__(
        self,
        transformer: Transformer,
        entity_count: int,
        relation_count: int,
        *,
        earlier: int,
        rngs: nnx.Rngs,
    ) -> None:
        width = transformer.config.hidden_size
        self.query_tower, self.entity_tower = (
            transformer.copied(rngs),
            transformer.copied(rngs),
        )
        self.log_scale = nnx.Param(jnp.float32(-math.log(_FIRST_TEMPERATURE)))
        # The tails' vectors in the last few batches, which serve again as negatives.
        self.earlier = nnx.Variable(jnp.zeros((earlier, width))) if earlier else None
        # The entity tower's outputs, stored when training ends.
        self.vectors = EntityFeatures(jnp.zeros((entity_count, width)))
        self.relations = nnx.Variable(jnp.zeros((2 * relation_count, width)))


def read(
    tower: Transformer, rows: TokenRows, count: int, pooling: str, chunks: int = 1
) -> Float[Array, "count width"]:
    """The unit vectors of texts 0 .. count - 1.

    With more than one chunk, the gradient runs each again and stores no activations.
    """
    if chunks == 1:
        return unit(pool(tower(*rows), rows.owners, count, pooling))

    def pooled(chunk: tuple[TokenRows, Array]) -> Array:
        rows, key = chunk
        own = nnx.clone(tower)
        own.dropouts = Dropouts(tower.config, nnx.Rngs(key))
        own.dropouts.train()
        return pool(own(*rows), rows.owners, count, pooling)

    # Row i goes to chunk i % chunks, so that each chunk has rows on every device.
    parts = jax.tree.map(
        lambda x: x.reshape(-1, chunks, x.shape[1]).swapaxes(0, 1), rows
    )
    stream: Any = tower.dropouts.hidden.rngs
    keys = jax.random.split(stream(), chunks)
    # A text lies within one chunk, and is zero in the others.
    return unit(jax.lax.map(jax.checkpoint(pooled), (parts, keys)).sum(axis=0))


@struct.dataclass
class TowerScoring:
    """Stored entity vectors, and the tower that reads queries. Padding is -1."""

    candidates: Candidates
    relations: Float[Array, "signed width"]
    tower: Transformer
    scale: Float[Array, ""]
    entity_tokens: Int[Array, "entities length"]
    relation_tokens: Int[Array, "signed relation_length"]
    pooling: str = struct.field(pytree_node=False)

    def query(self, entities: Ids, relations: Ids) -> Queries:
        def one(query: tuple[Id, Id]) -> Array:
            entity, relation = query
            # Padding is skipped wherever it lies, so the parts need not be closed up.
            ids, types = paired(
                self.entity_tokens[entity][None], self.relation_tokens[relation][None]
            )
            rows = TokenRows(jnp.maximum(ids, 0), jnp.minimum(ids, 0), types)  # type: ignore[arg-type]
            return read(self.tower, rows, 1, self.pooling)[0]

        at_once = 32 if jax.default_backend() == "cpu" else 512
        return self.scale * jax.lax.map(one, (entities, relations), batch_size=at_once)

    def compare(self, queries: Queries, candidates: Any) -> Array:
        return queries @ candidates.vectors.T

    def paired(self, entities: Ids, relations: Ids, answers: Ids) -> Array:
        tails = self.candidates.vectors[answers]
        return jnp.sum(self.query(entities, relations) * tails, axis=-1)


@struct.dataclass
class HopTerm:
    """SimKGC's re-ranking: a bonus for candidates within some hops of the entity."""

    senders: Int[Array, " edges"]
    receivers: Int[Array, " edges"]
    bonus: Float[Array, ""]
    entity_count: int = struct.field(pytree_node=False)
    hops: int = struct.field(pytree_node=False)

    def scale(self, relation: Id) -> Float[Array, ""]:
        return jnp.ones(())

    def for_all(self, entity: Id, relation: Id) -> Float[Array, " entities"]:
        def spread(_: int, near: Array) -> Array:
            return near.at[self.receivers].max(near[self.senders])

        start = jnp.arange(self.entity_count) == entity
        return self.bonus * jax.lax.fori_loop(0, self.hops, spread, start)

    def for_one(self, entity: Id, relation: Id, answer: Id) -> Float[Array, ""]:
        return self.for_all(entity, relation)[answer]
