"""CompGCN. Vashishth et al., 2020, https://arxiv.org/abs/1911.03082."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import jraph
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from jaxkg.models.layers.base import (
    Nodes,
    RelationalLayer,
    Relations,
    batch_norm,
    glorot,
    random_vectors,
)
from jaxkg.models.layers.edges import per_edge
from jaxkg.models.layers.messages import multiply_blocks, sum_messages


class CompGCN(RelationalLayer):
    """`BN((φ(h_i, z_loop) W_loop + Σ_(j, r) φ(h_j, z_r) W_dir(r) / √(d_i d_j)) / 3)`.

    φ is subtraction, product or circular correlation. Forward and inverse edges
    have a matrix each, and similarity edges count as forward. d_i is the number of
    edges that i receives in that direction, and d_j the number of facts' edges that
    j sends in it, at least 1.
    """

    def __init__(
        self,
        in_dim: int,
        dim: int,
        *,
        relation_count: int,
        relation_dim: int,
        composition: str,
        rngs: nnx.Rngs,
    ) -> None:
        super().__init__(in_dim, relation_count, relation_dim, rngs=rngs)
        self.relation_count, self.composition = relation_count, composition
        self.loop = nnx.Param(random_vectors(1, in_dim, rngs))
        # Forward, inverse and loop.
        self.matrices = nnx.Param(
            jnp.stack([glorot(rngs.params(), (in_dim, dim)) for _ in range(3)])
        )
        self.norm = batch_norm(dim, rngs)

    def __call__(self, graph: jraph.GraphsTuple, relations: Relations) -> Nodes:
        nodes, matrices = graph.nodes, self.matrices[...]
        types = jnp.concatenate([self.type_vectors(relations), self.loop[...]])
        if self.composition == "correlation":
            nodes, types, matrices = _in_frequencies(nodes, types, matrices)
        compose = COMPOSITIONS[self.composition]

        is_inverse = jnp.arange(len(types)) // self.relation_count == 1
        inverse = per_edge(graph, is_inverse.astype(jnp.int32))
        segments = 2 * graph.receivers + inverse
        scales = jax.lax.rsqrt(jnp.maximum(graph.edges.degrees.ravel(), 1))
        # A node sends a forward edge for each inverse one that it receives.
        weights = scales[segments] * scales[2 * graph.senders + 1 - inverse]
        count = len(graph.edges.outputs)
        sums = sum_messages(
            graph,
            compose,
            (nodes, graph.senders),
            (types, graph.edges.types),
            weights=graph.edges.weights * weights,
            segments=segments,
            segment_count=2 * count,
        )
        loops = compose(nodes[:count], types[-1:])
        total = sums.reshape(count, -1) @ jnp.concatenate(matrices[:2])
        total += loops.reshape(count, -1) @ matrices[2]
        return self.norm(total / 3, mask=graph.edges.outputs[:, None])


COMPOSITIONS: dict[str, Callable[[Array, Array], Array]] = {
    "subtraction": jnp.subtract,
    "product": jnp.multiply,
    "correlation": multiply_blocks,
}


def _in_frequencies(
    nodes: Float[Array, "rows in_dim"],
    types: Float[Array, "types in_dim"],
    matrices: Float[Array, "3 in_dim dim"],
) -> tuple[
    Float[Array, "rows 2 frequencies"],
    Float[Array, "types 2 2 frequencies"],
    Float[Array, "3 2*frequencies dim"],
]:
    """Correlation is `irfft(conj(rfft h) · rfft z)`: a 2 × 2 block at each frequency.

    So nodes are transformed once and not once an edge, and the inverse transform
    is folded into the matrices that follow it.
    """
    width = nodes.shape[-1]
    spectra, waves = jnp.fft.rfft(nodes), jnp.fft.rfft(types)
    blocks = jnp.array([[waves.real, waves.imag], [waves.imag, -waves.real]])
    units = np.eye(width // 2 + 1)
    inverse = np.fft.irfft(np.concatenate([units, 1j * units]), width)
    return (
        jnp.stack([spectra.real, spectra.imag], axis=1),
        jnp.moveaxis(blocks, 2, 0),
        jnp.asarray(inverse, jnp.float32) @ matrices,
    )
