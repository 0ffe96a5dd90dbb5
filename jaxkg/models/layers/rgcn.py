"""R-GCN. Schlichtkrull et al., 2018, https://arxiv.org/abs/1703.06103."""

import jax
import jax.numpy as jnp
import jraph
from flax import nnx
from jaxtyping import Array

from jaxkg.models.layers.base import Layer, Nodes, Relations, linear
from jaxkg.models.layers.edges import centres
from jaxkg.models.layers.messages import multiply_blocks, sum_messages

# Blocks with at most this many rows are too small for a matrix product to pay.
TINY_BLOCK = 5


class RGCN(Layer):
    """`h_i W_0 + Σ_r mean_{j ∈ N_r(i)} h_j W_r`.

    Each W_r is free, or a mixture of `bases` shared matrices, or block-diagonal with
    `blocks` blocks.
    """

    activates_output = False

    def __init__(
        self,
        in_dim: int,
        dim: int,
        *,
        relation_count: int,
        bases: int | None = None,
        blocks: int | None = None,
        rngs: nnx.Rngs,
    ) -> None:
        types, blocks = 2 * relation_count + 1, blocks or 1
        shape = (bases or types, blocks, in_dim // blocks, dim // blocks)
        glorot = nnx.initializers.glorot_uniform(batch_axis=(0, 1))
        self.matrices = nnx.Param(glorot(rngs.params(), shape))
        self.mixtures = (
            nnx.Param(jax.random.normal(rngs.params(), (types, bases)) / bases**0.5)
            if bases
            else None
        )
        self.centre = linear(in_dim, dim, rngs)

    def __call__(self, graph: jraph.GraphsTuple, relations: Relations) -> Nodes:
        matrices = self.matrices[...]
        if self.mixtures is not None:
            matrices = jnp.tensordot(self.mixtures[...], matrices, axes=1)
        _, blocks, block_rows, _ = matrices.shape
        nodes = graph.nodes.reshape(-1, blocks, block_rows)
        tiny = block_rows <= TINY_BLOCK
        if tiny:
            nodes, matrices = nodes.swapaxes(1, 2), jnp.moveaxis(matrices, 1, -1)
        sums = sum_messages(
            graph,
            multiply_blocks if tiny else _multiply_tiles,
            (nodes, graph.senders),
            (matrices, graph.edges.types),
            weights=graph.edges.shares,
        )
        sums = sums.swapaxes(1, 2) if tiny else sums
        return self.centre(centres(graph)) + sums.reshape(len(sums), -1)

    def activation(self, nodes: Nodes) -> Nodes:
        return jax.nn.relu(nodes)


def _multiply_tiles(sent: Array, matrices: Array) -> Array:
    return jnp.einsum("tebi,tbio->tebo", sent, matrices[:, 0])
