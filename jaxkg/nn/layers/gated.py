"""InductivE's GR-GCN. Wang et al., 2021, https://arxiv.org/abs/2009.09263."""

from typing import Any

import jax
import jax.numpy as jnp
import jraph
from flax import nnx

from jaxkg.nn.layers.base import Nodes, Relations, linear
from jaxkg.nn.layers.edges import centres, per_edge
from jaxkg.nn.layers.messages import sum_neighbours
from jaxkg.nn.layers.mlp import Dense


class GatedGCN(Dense):
    """`β c + (1 − β) n`, or `c + n` without the gate.

    The centre is `c = h_i W_0 + b`, the neighbours are
    `n = Σ_r α_r mean_{j ∈ N_r(i)} h_j W_1`, and `β = sigmoid(linear([c; n]))` is one
    number a node.
    """

    def __init__(
        self,
        in_dim: int,
        dim: int,
        *,
        relation_count: int,
        gate: bool = True,
        rngs: nnx.Rngs,
    ) -> None:
        super().__init__(in_dim, dim, rngs=rngs)
        # Small at first, so that a hub's many relations do not drown its own text.
        self.strengths = nnx.Param(0.1 * jnp.ones(2 * relation_count + 1))
        self.neighbour = linear(in_dim, dim, rngs)
        self.gate: Any = linear(2 * dim, 1, rngs, bias=True) if gate else None

    def __call__(self, graph: jraph.GraphsTuple, relations: Relations) -> Nodes:
        weights = graph.edges.shares * per_edge(graph, self.strengths[...])
        neighbours = self.neighbour(sum_neighbours(graph, weights))
        centre = self.centre(centres(graph))
        if self.gate is None:
            return centre + neighbours
        # In halves, since joining the two would copy every row.
        for_centre, for_neighbours = jnp.split(self.gate.kernel[:, 0], 2)
        logits = jnp.sum(centre * for_centre + neighbours * for_neighbours, axis=1)
        kept = jax.nn.sigmoid(logits[:, None] + self.gate.bias[...])
        return kept * centre + (1 - kept) * neighbours
