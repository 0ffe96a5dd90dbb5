"""A step's symmetric pairs."""

import numpy as np
from jaxtyping import Int

from jaxkg.config.training import SymclSettings
from jaxkg.graph.symmetric import ExactSampler, WalkSampler


class SymmetricPairs:
    def __init__(
        self,
        facts: Int[np.ndarray, "facts 3"],
        entity_count: int,
        relation_count: int,
        settings: SymclSettings,
    ) -> None:
        sampler = ExactSampler if settings.sampler == "exact" else WalkSampler
        self._sampler = sampler(
            facts, entity_count, relation_count, hops=settings.hops, hub=settings.hub
        )
        self._settings = settings

    def draw(
        self, entities: Int[np.ndarray, " entities"], rng: np.random.Generator
    ) -> tuple[Int[np.ndarray, " anchors"], Int[np.ndarray, "anchors positives"]]:
        """Anchors among `entities` and their positives, -1 where there is none.

        A uniform subset of the anchors leaves the mean loss unbiased.
        """
        pairs, positives = self._settings.pairs, self._settings.positives
        anchors = rng.permutation(entities)[: -(-pairs // positives) or None]
        return anchors, self._sampler.sample(anchors, positives, rng)
