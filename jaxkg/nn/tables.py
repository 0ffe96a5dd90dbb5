"""Sources: where an entity's first vector comes from.

A source is called with no arguments and gives a vector for each row that it holds.
The trainer swaps in the rows that a batch names, so a source never sees an id.
"""

import jax
from flax import nnx
from jaxtyping import Array, Float


class Table(nnx.Param):
    """A parameter with a row an entity; a step touches only the rows it names."""


class Features(nnx.Variable):
    """A constant with a row an entity."""


def has_entity_rows(node: object) -> bool:
    return isinstance(node, Table | Features)


class TableSource(nnx.Module):
    """A learned vector for each entity."""

    def __init__(self, vectors: Float[Array, "entities dim"]) -> None:
        self.vectors = Table(vectors)

    def __call__(self) -> Float[Array, "rows dim"]:
        return self.vectors[...]


class FeatureSource(nnx.Module):
    """Frozen features, which any entity with a text can have."""

    def __init__(self, features: Float[Array, "entities width"]) -> None:
        self.features = Features(features)

    def __call__(self) -> Float[Array, "rows width"]:
        return jax.lax.stop_gradient(self.features[...])
