"""What a graph layer is, and the parts that several share."""

import math
from typing import ClassVar

import jax
import jax.numpy as jnp
import jraph
from flax import nnx
from jaxtyping import Array, Float

from jaxkg.errors import JaxkgError
from jaxkg.nn.products import Linear

Nodes = Float[Array, "outputs dim"]
Relations = Float[Array, "signed_relations relation_dim"]

glorot = nnx.initializers.glorot_uniform()


class Layer(nnx.Module):
    """Maps a Jraph graph to a vector for each receiving node.

    The result comes before the activation, which the encoder applies. A constructor
    takes `in_dim`, `dim` and `rngs`, and may name `relation_count`, `relation_dim` and
    any `graph.*` setting.
    """

    # Whether the last layer's output, too, goes through the activation and dropout.
    activates_output: ClassVar[bool] = True
    drops_output: ClassVar[bool] = True

    def __call__(self, graph: jraph.GraphsTuple, relations: Relations) -> Nodes:
        raise NotImplementedError

    def activation(self, nodes: Nodes) -> Nodes:
        return jnp.tanh(nodes)

    def update_relations(self, relations: Relations) -> Relations:
        return relations


class RelationalLayer(Layer):
    """A layer that reads a vector of width `width` for each edge type.

    It reads and updates the scorer's table if that is as wide. If not, it keeps a
    table of its own and leaves the scorer's alone.
    """

    def __init__(
        self,
        width: int,
        relation_count: int,
        relation_dim: int,
        *,
        start: str = "random",
        rngs: nnx.Rngs,
    ) -> None:
        shared = width == relation_dim
        rows = 1 if shared else 2 * relation_count + 1
        self.own_types = nnx.Param(random_vectors(rows, width, rngs))
        self.relation_map = own_linear(width, width, start, rngs) if shared else None

    def type_vectors(self, relations: Relations) -> Float[Array, "types width"]:
        if self.relation_map is None:
            return self.own_types[...]
        return jnp.concatenate([relations, self.own_types[...]])

    def update_relations(self, relations: Relations) -> Relations:
        return relations if self.relation_map is None else self.relation_map(relations)


def check_divides(name: str, parts: int, *widths: int) -> None:
    common = math.gcd(*widths)
    if common % parts:
        divisors = (n for n in range(1, common + 1) if not common % n)
        nearest = min(divisors, key=lambda n: abs(n - parts))
        sizes = " and ".join(str(width) for width in dict.fromkeys(widths))
        raise JaxkgError(
            f"{name}={parts} does not divide vectors of width {sizes}. "
            f"The nearest value that does is {nearest}."
        )


def linear(in_dim: int, dim: int, rngs: nnx.Rngs, *, bias: bool = False) -> nnx.Linear:
    return Linear(in_dim, dim, use_bias=bias, kernel_init=glorot, rngs=rngs)


def own_linear(in_dim: int, dim: int, start: str, rngs: nnx.Rngs) -> nnx.Linear:
    """The map of an entity's or a relation's own vector."""
    layer = linear(in_dim, dim, rngs)
    if start == "identity":
        layer.kernel[...] = jnp.eye(in_dim, dim)
    return layer


def neighbours_weight(start: str) -> float:
    """What the first weights on neighbours are multiplied by."""
    return 0.01 if start == "identity" else 1.0


def batch_norm(dim: int, rngs: nnx.Rngs, start: str = "random") -> nnx.BatchNorm:
    # At the smaller scale, the tanh that follows is nearly linear.
    scale = nnx.initializers.constant(0.4 if start == "identity" else 1.0)
    return nnx.BatchNorm(dim, momentum=0.9, scale_init=scale, rngs=rngs)


def random_vectors(count: int, dim: int, rngs: nnx.Rngs) -> Float[Array, "count dim"]:
    """Vectors of about unit length."""
    return jax.random.normal(rngs.params(), (count, dim)) / dim**0.5
