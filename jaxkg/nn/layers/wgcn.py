"""SACN's weighted GCN. Shang et al., 2019, https://arxiv.org/abs/1811.04441."""

import jax.numpy as jnp
import jraph
from flax import nnx

from jaxkg.nn.layers.base import (
    Layer,
    Nodes,
    Relations,
    batch_norm,
    neighbours_weight,
    own_linear,
)
from jaxkg.nn.layers.edges import centres, per_edge
from jaxkg.nn.layers.messages import sum_neighbours


class WeightedGCN(Layer):
    """`BN((h_i + Σ_(j, r) α_r h_j) W)`, where a relation and its inverse share α."""

    def __init__(
        self,
        in_dim: int,
        dim: int,
        *,
        relation_count: int,
        start: str = "random",
        rngs: nnx.Rngs,
    ) -> None:
        # Small at first, as the sum is unnormalised. The last is for similarity edges.
        self.strengths = nnx.Param(
            0.1 * neighbours_weight(start) * jnp.ones(relation_count + 1)
        )
        self.transform = own_linear(in_dim, dim, start, rngs)
        self.norm = batch_norm(dim, rngs, start)

    def __call__(self, graph: jraph.GraphsTuple, relations: Relations) -> Nodes:
        by_type = jnp.concatenate([self.strengths[:-1], self.strengths[...]])
        sums = sum_neighbours(graph, graph.edges.weights * per_edge(graph, by_type))
        total = self.transform(centres(graph) + sums)
        return self.norm(total, mask=graph.edges.outputs[:, None])
