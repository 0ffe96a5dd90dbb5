"""A link predictor: a source, optional graph layers, and a scorer."""

from typing import Any

import jax.numpy as jnp
from flax import nnx, struct
from jaxtyping import Array, Float, Int

from jaxkg.nn.dropout import Dropout
from jaxkg.nn.scorers.base import Queries, Relations, Scorer, Vectors
from jaxkg.nn.tables import Candidates, EntityTable

Ids = Int[Array, " batch"]


@struct.dataclass
class Encoded:
    """A model's output vectors with its scorer: all that scoring needs.

    Relations are signed: with R relations, asking `r + R` of a tail asks for heads.
    """

    candidates: Candidates
    relations: Float[Array, "signed relation_dim"]
    scorer: Scorer
    dropout: Dropout
    reciprocal: bool = struct.field(pytree_node=False)

    def query(self, entities: Ids, relations: Ids) -> Queries:
        return self.query_from(self.candidates.vectors[entities], relations)

    def query_from(self, vectors: Vectors, relations: Ids) -> Queries:
        rows, backwards = self._relation_rows(relations)
        inputs = self.dropout(vectors), self.dropout(self.relations[rows])
        forwards = self.scorer.query(*inputs)
        if backwards is None:
            return forwards
        scorer: Any = self.scorer  # Only some scorers have a head query.
        return jnp.where(backwards, scorer.head_query(*inputs), forwards)

    def reverse_query(self, entities: Ids, relations: Ids) -> Queries | None:
        """Scores each candidate as the inverse relation's query scores the entity."""
        scorer: Any = self.scorer
        if not self.reciprocal or not hasattr(scorer, "head_query"):
            return None
        inverses = (relations + len(self.relations) // 2) % len(self.relations)
        vectors = self.candidates.vectors[entities]
        return scorer.head_query(vectors, self.relations[inverses])

    def compare(
        self, queries: Queries, candidates: Any
    ) -> Float[Array, "batch entities"]:
        scores = self.scorer.compare(queries, candidates.vectors)
        return scores if candidates.bias is None else scores + candidates.bias

    def compare_paired(
        self, queries: Queries, answers: Candidates
    ) -> Float[Array, " batch"]:
        scores = self.scorer.compare_paired(queries, answers.vectors)
        return scores if answers.bias is None else scores + answers.bias

    def paired(self, entities: Ids, relations: Ids, answers: Ids) -> Array:
        """The logit of each question's answer."""
        return self.compare_paired(self.query(entities, relations), self.take(answers))

    def take(self, ids: Int[Array, " ids"]) -> Candidates:
        vectors, bias = self.candidates
        return Candidates(vectors[ids], None if bias is None else bias[ids])

    def as_triples(
        self, asked: Vectors, relations: Ids, answers: Vectors
    ) -> tuple[Vectors, Ids, Vectors]:
        """Heads, relation rows and tails, the way round that the scorer reads them."""
        rows, backwards = self._relation_rows(relations)
        if backwards is None:
            return asked, rows, answers
        heads = jnp.where(backwards, answers, asked)
        return heads, rows, jnp.where(backwards, asked, answers)

    def _relation_rows(self, relations: Ids) -> tuple[Ids, Array | None]:
        if self.reciprocal:
            return relations, None
        count = len(self.relations) // 2
        return relations % count, relations[:, None] >= count


class LinkPredictor(nnx.Module):
    def __init__(
        self,
        source: nnx.Module,
        relations: Relations,
        scorer: Scorer,
        *,
        encoder: nnx.Module | None = None,
        joined: nnx.Module | None = None,
        bias: Float[Array, " entities"] | None = None,
        similar: Int[Array, "edges 2"] | None = None,
        reciprocal: bool = True,
        dropout: float = 0.0,
        rngs: nnx.Rngs,
    ) -> None:
        self.source: Any = source
        self.relations = nnx.Param(relations)
        self.scorer = scorer
        self.encoder: Any = encoder
        self.joined: Any = joined  # A second source, which goes round the encoder.
        self.bias = None if bias is None else EntityTable(bias)
        # The densifier's (sender, receiver) edges live here, so checkpoints hold them.
        self.similar = None if similar is None else nnx.Variable(similar)
        self.reciprocal = reciprocal
        self.dropout = Dropout(dropout, rngs=rngs)

    @property
    def text_table(self) -> Any:
        """In a model that reads text, the variable with each entity's features."""
        return self.joined.vectors if self.joined else self.source.features

    def __call__(self, edges: Any = None, before_layer: Any = None) -> Encoded:
        """Encodes the entities whose rows the model holds, over their `edges`."""
        vectors, relations = self.source(), self.relations[...]
        if self.encoder is not None:
            vectors, relations = self.encoder(vectors, relations, edges, before_layer)
        if self.joined is not None:
            vectors = jnp.hstack([vectors, self.joined()[: len(vectors)]])
        bias = None if self.bias is None else self.bias[: len(vectors)]
        candidates = Candidates(vectors, bias)
        return Encoded(
            candidates, relations, self.scorer, self.dropout, self.reciprocal
        )
