"""InductivE's densifier: similarity edges for the entities that have few edges."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Int

from jaxkg import sharding
from jaxkg.config.graph import GraphSettings
from jaxkg.families.embeddings.model import LinkPredictor
from jaxkg.graph.ragged import Ids, padded
from jaxkg.ranking.neighbours import similarity_edges


@dataclass(frozen=True)
class Densifier:
    """Writes a model's `similar` edges. A model without them is left alone."""

    settings: GraphSettings
    degrees: Int[np.ndarray, " entities"]
    pool: Ids  # The entities that training may touch.
    features: Any
    outputs: Callable[[LinkPredictor], Any]

    @property
    def is_fixed(self) -> bool:
        """Whether it compares text features, and not the encoder's outputs."""
        return self.settings.similarity_threshold is not None

    @property
    def room(self) -> int:
        """The most edges that it can make."""
        return int(self._wanted.sum()) if self.settings.densify_degree else 0

    @property
    def training_room(self) -> int:
        """The most edges that `refresh` can make."""
        return self.room and int(self._wanted_in_training.sum())

    def clear(self, model: LinkPredictor) -> None:
        empty = jnp.full((self.room, 2), -1, jnp.int32)
        model.similar = nnx.Variable(empty) if self.room else None

    def refresh(self, model: LinkPredictor) -> None:
        """Replaces the edges with new ones for training, among the pool."""
        self._replace(model, self.pool, self._wanted_in_training)

    def renew(self, model: LinkPredictor, among: Ids | None = None) -> None:
        """Replaces the edges with new ones for ranking, among some entities or all."""
        among = np.arange(len(self.degrees)) if among is None else among
        self._replace(model, among, self._wanted)

    @property
    def _wanted(self) -> Int[np.ndarray, " entities"]:
        has = np.zeros_like(self.degrees) if self.is_fixed else self.degrees
        return np.maximum(0, self.settings.densify_degree - has)

    @property
    def _wanted_in_training(self) -> Int[np.ndarray, " entities"]:
        """Where nodes are sampled, a list from which each sample takes its edges.

        It is four standard deviations longer than the number of neighbours that an
        entity must pass to find `densify_degree` of them in a sample.
        """
        if not self.settings.densifies_subgraphs:
            return self._wanted
        degree = self.settings.densify_degree
        share = min(1, self.settings.nodes / len(self.pool))
        length = math.ceil((degree + 4 * math.sqrt(degree * (1 - share))) / share)
        return np.full_like(self.degrees, min(length, len(self.pool)))

    def _replace(self, model: LinkPredictor, among: Ids, counts: Ids) -> None:
        if model.similar is not None:
            edges = padded(self._edges(model, among, counts), counts.sum(), -1)
            model.similar = nnx.Variable(sharding.fed(edges))

    def _edges(self, model: LinkPredictor, among: Ids, counts: Ids) -> Ids:
        vectors = np.asarray(self.features if self.is_fixed else self.outputs(model))
        wanted = np.zeros_like(self.degrees)
        wanted[among] = counts[among]
        least = self.settings.similarity_threshold
        return similarity_edges(vectors, wanted, among, least_cosine=least)
