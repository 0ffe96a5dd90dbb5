"""R-GCN. Schlichtkrull et al., 2018, https://arxiv.org/abs/1703.06103."""

import jax
import jax.numpy as jnp
import jraph
from flax import nnx
from jaxtyping import Array, Float

from jaxkg.errors import JaxkgError
from jaxkg.nn.layers.base import Layer, Nodes, Relations, check_divides, linear
from jaxkg.nn.layers.edges import centres
from jaxkg.nn.layers.messages import sum_messages

# Blocks with at most this many columns are too small for a matrix product to pay.
TINY_BLOCK = 5

Blocks = Float[Array, "types blocks rows columns"]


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
        if bases and blocks:
            raise JaxkgError("Set graph.bases or graph.blocks, not both.")
        check_divides("graph.blocks", blocks or 1, in_dim, dim)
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
        tiny = matrices.shape[1] > 1 and matrices.shape[-1] <= TINY_BLOCK
        sums = (_sum_elementwise if tiny else _sum_products)(graph, matrices)
        return self.centre(centres(graph)) + sums

    def activation(self, nodes: Nodes) -> Nodes:
        return jax.nn.relu(nodes)


def _sum_products(graph: jraph.GraphsTuple, matrices: Blocks) -> Nodes:
    """One matrix product for each tile and block."""
    _, blocks, rows, columns = matrices.shape

    def multiply(sent: Array, matrices: Array) -> Array:
        tiles, width, _ = sent.shape
        sent = sent.reshape(tiles, width, blocks, rows)
        matrices = matrices.reshape(tiles, blocks, rows, columns)
        return jnp.einsum("tebi,tbio->tebo", sent, matrices).reshape(tiles, width, -1)

    return sum_messages(
        graph,
        multiply,
        (graph.nodes, graph.senders),
        (matrices.reshape(len(matrices), -1), graph.edges.types),
        weights=graph.edges.shares,
    )


def _sum_elementwise(graph: jraph.GraphsTuple, matrices: Blocks) -> Nodes:
    """Sums each term of the blocks' products over the edges, and then the terms."""
    _, blocks, rows, columns = matrices.shape
    terms = sum_messages(
        graph,
        jnp.multiply,
        (jnp.tile(graph.nodes, columns), graph.senders),
        (jnp.moveaxis(matrices, 3, 1).reshape(len(matrices), -1), graph.edges.types),
        weights=graph.edges.shares,
    )
    sums = terms.reshape(-1, columns, blocks, rows).sum(axis=3)
    return sums.swapaxes(1, 2).reshape(len(sums), -1)
