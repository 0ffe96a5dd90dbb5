"""Sources: where an entity's first vector comes from.

A source is called with no arguments and gives a vector for each row that it holds.
The trainer swaps in the rows that a batch names, so a source never sees an id.
"""

from typing import NamedTuple

import jax
from flax import nnx
from jaxtyping import Array, Float


class EntityTable(nnx.Param):
    """A parameter with a row an entity; a step touches only the rows it names."""


class EntityFeatures(nnx.Variable):
    """A constant with a row an entity."""


def has_entity_rows(node: object) -> bool:
    return isinstance(node, EntityTable | EntityFeatures)


class Candidates(NamedTuple):
    """What a query is compared with."""

    vectors: Float[Array, "entities dim"]
    bias: Float[Array, " entities"] | None


class TableSource(nnx.Module):
    """A learned vector for each entity."""

    def __init__(self, vectors: Float[Array, "entities dim"]) -> None:
        self.vectors = EntityTable(vectors)

    def __call__(self) -> Float[Array, "rows dim"]:
        return self.vectors[...]


class FeatureSource(nnx.Module):
    """Frozen features, which any entity with a text can have."""

    def __init__(self, features: Float[Array, "entities width"]) -> None:
        self.features = EntityFeatures(features)

    def __call__(self) -> Float[Array, "rows width"]:
        return jax.lax.stop_gradient(self.features[...])
