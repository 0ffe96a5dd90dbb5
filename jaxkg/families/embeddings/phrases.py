"""Vectors for new phrases, without encoding the graph again.

A phrase has no facts and sends no message, so no other vector changes. It receives
only from the entities that the densifier finds for it, whose inputs to each layer are
kept from one pass over the graph.
"""

from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxkg import sharding
from jaxkg.families.base import with_entity_rows
from jaxkg.families.embeddings.densifier import Densifier
from jaxkg.families.embeddings.model import Encoded, LinkPredictor
from jaxkg.graph.messages import MessageGraph
from jaxkg.ranking.neighbours import nearest


@dataclass(frozen=True, eq=False)
class Embedded:
    """A model with its output vectors, to which phrases can be appended.

    Attributes:
        encoded: The vectors of the graph's own entities, and then of the phrases.
        alike: What the densifier compares a phrase with, for the graph's own entities.
        inputs: Theirs to each layer. Without a densifier, none are needed.
        degrees: As in `Edges`, with a last row of zeros.
    """

    model: LinkPredictor
    encoded: Encoded
    alike: Any = None
    inputs: tuple[Float[Array, "entities width"], ...] = ()
    degrees: Int[np.ndarray, "entities+1 2"] | None = None

    @classmethod
    def densified(
        cls, model: LinkPredictor, graph: MessageGraph, densifier: Densifier
    ) -> "Embedded":
        encoded, inputs = _with_inputs(model, graph.whole())
        alike = densifier.features if densifier.is_fixed else encoded.candidates.vectors
        return cls(model, encoded, alike, inputs, graph.incoming.degrees)

    def with_phrases(
        self, features: Float[np.ndarray, "phrases width"], densifier: Densifier
    ) -> "Embedded":
        new = self._encoded(features, np.zeros((len(features), 0), np.int32))
        if self.inputs:
            own = features if densifier.is_fixed else np.asarray(new.vectors)
            settings = densifier.settings
            cosines, senders = nearest(own, self.alike, settings.densify_degree)
            if densifier.is_fixed:
                senders[cosines < settings.similarity_threshold] = -1
            new = self._encoded(features, senders)
        candidates = _appended(self.encoded.candidates, new)
        return replace(self, encoded=replace(self.encoded, candidates=candidates))

    def _encoded(self, features: np.ndarray, senders: np.ndarray) -> Any:
        """Runs the model on a small graph: the phrases, and then each one's senders."""
        (count, each), ids = senders.shape, senders.ravel()
        slots = np.arange(len(ids), dtype=np.int32)
        similar = np.stack([count + slots, slots // max(each, 1)], axis=1)
        similar[ids < 0] = -1
        sizes = count + len(ids), len(self.encoded.relations) // 2
        edges = MessageGraph(
            np.zeros((0, 3), np.int32), *sizes, similar=similar
        ).whole()
        if self.degrees is not None:
            edges.degrees[count:] = self.degrees[ids]
        return _phrase_rows(self.model, features, edges, self.inputs, ids)


@jax.jit
@jax.default_matmul_precision("highest")
def _with_inputs(model: LinkPredictor, edges: Any) -> tuple[Encoded, tuple]:
    inputs: list[Array] = []

    def keep(layer: int, nodes: Array) -> Array:
        inputs.append(nodes)
        return nodes

    return sharding.pinned((sharding.joined(model)(edges, keep), tuple(inputs)))


@jax.jit
@jax.default_matmul_precision("highest")
def _phrase_rows(
    model: LinkPredictor, features: Array, edges: Any, inputs: tuple, senders: Array
) -> Any:
    count = len(features)

    def with_senders(layer: int, nodes: Array) -> Array:
        return nodes.at[count:].set(inputs[layer][senders]) if inputs else nodes

    rows = jnp.pad(features, [(0, len(senders)), (0, 0)])
    small = with_entity_rows(sharding.joined(model), np.full(len(rows), -1))
    small.text_table[...] = rows
    candidates = small(edges, with_senders).candidates
    return sharding.pinned(jax.tree.map(lambda table: table[:count], candidates))


@jax.jit
def _appended(old: Any, new: Any) -> Any:
    def table(*parts: Array) -> Any:
        return sharding.split(jnp.concatenate(parts))

    return sharding.pinned(jax.tree.map(table, sharding.joined(old), new))
