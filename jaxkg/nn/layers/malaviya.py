"""The GCN of Malaviya et al., 2020, https://arxiv.org/abs/1910.02915."""

import jax.numpy as jnp
import jraph
from flax import nnx

from jaxkg.nn.layers.base import Layer, Nodes, Relations, linear
from jaxkg.nn.layers.edges import centres, per_edge
from jaxkg.nn.layers.messages import attend, sum_messages, sum_neighbours


class MalaviyaGCN(Layer):
    """`c_i + Σ_(j, r) softmax(m · c_i) m / degree(i)`, with `m = α_r h_j W`.

    Messages are compared with the centre after its transform, `c_i = h_i W_0`, so
    that the input may have any width.
    """

    def __init__(
        self, in_dim: int, dim: int, *, relation_count: int, rngs: nnx.Rngs
    ) -> None:
        self.strengths = nnx.Param(jnp.ones(2 * relation_count + 1))
        self.centre = linear(in_dim, dim, rngs)
        self.neighbour = linear(in_dim, dim, rngs)

    def __call__(self, graph: jraph.GraphsTuple, relations: Relations) -> Nodes:
        centre = self.centre(centres(graph))
        graph = graph._replace(nodes=self.neighbour(graph.nodes))
        strengths = per_edge(graph, self.strengths[...])
        logits = sum_messages(
            graph,
            lambda sent, own: jnp.sum(sent * own, axis=-1, keepdims=True),
            (graph.nodes, graph.senders),
            (centre, graph.receivers),
            weights=strengths,
            segments=jnp.arange(len(strengths)),
            segment_count=len(strengths),
        )
        sums = sum_neighbours(graph, strengths * attend(graph, logits)[:, 0])
        degrees = graph.edges.degrees[: len(centre)].sum(axis=1, keepdims=True)
        return centre + sums / jnp.maximum(degrees, 1)
