"""KBGAT's attention. Nathani et al., 2019, https://arxiv.org/abs/1906.01195."""

import jax
import jax.numpy as jnp
import jraph
from flax import nnx
from jaxtyping import Array

from jaxkg.nn.layers.base import (
    Nodes,
    RelationalLayer,
    Relations,
    check_divides,
    linear,
    neighbours_weight,
    own_linear,
    random_vectors,
)
from jaxkg.nn.layers.edges import centres, per_edge
from jaxkg.nn.layers.messages import attend, sum_messages


class KBGAT(RelationalLayer):
    """`Σ_(j, r) softmax(LeakyReLU(a · c)) c`, with `c = W [h_i; h_j; z_r]`.

    Heads are joined side by side. A node without edges keeps its own part of c. The
    paper's extra two-hop edges are left to a second layer.
    """

    def __init__(
        self,
        in_dim: int,
        dim: int,
        *,
        relation_count: int,
        relation_dim: int,
        heads: int = 2,
        start: str = "random",
        rngs: nnx.Rngs,
    ) -> None:
        check_divides("graph.heads", heads, dim)
        super().__init__(dim, relation_count, relation_dim, start=start, rngs=rngs)
        self.centre = own_linear(in_dim, dim, start, rngs)
        self.neighbour = linear(in_dim, dim, rngs)
        self.relation = linear(dim, dim, rngs)
        for layer in (self.neighbour, self.relation):
            layer.kernel[...] *= neighbours_weight(start)
        self.attention = nnx.Param(random_vectors(heads, dim // heads, rngs))

    def __call__(self, graph: jraph.GraphsTuple, relations: Relations) -> Nodes:
        # c is a sum of three parts, and so is a · c: neither is built for each edge.
        own, own_logits = self._by_head(self.centre(centres(graph)))
        sent, sent_logits = self._by_head(self.neighbour(graph.nodes))
        types, type_logits = self._by_head(self.relation(self.type_vectors(relations)))
        logits = own_logits[graph.receivers] + sent_logits[graph.senders]
        logits = jax.nn.leaky_relu(logits + per_edge(graph, type_logits), 0.2)
        sums = sum_messages(
            graph,
            jnp.add,
            (sent, graph.senders),
            (types, graph.edges.types),
            weights=attend(graph, logits),
        )
        return (own + sums).reshape(len(own), -1)

    def activation(self, nodes: Nodes) -> Nodes:
        return jax.nn.elu(nodes)

    def _by_head(self, vectors: Array) -> tuple[Array, Array]:
        vectors = vectors.reshape(-1, *self.attention.shape)
        return vectors, jnp.sum(vectors * self.attention[...], axis=-1)
