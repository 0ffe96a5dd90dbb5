"""CompGCN. Vashishth et al., 2020, https://arxiv.org/abs/1911.03082."""

import jax
import jax.numpy as jnp
import jraph
import numpy as np
from flax import nnx
from jaxtyping import Float

from jaxkg.nn.layers.base import (
    Nodes,
    RelationalLayer,
    Relations,
    batch_norm,
    glorot,
    neighbours_weight,
    random_vectors,
)
from jaxkg.nn.layers.edges import centres, per_edge
from jaxkg.nn.layers.messages import sum_messages


class CompGCN(RelationalLayer):
    """`BN((φ(h_i, z_loop) W_loop + Σ_(j, r) φ(h_j, z_r) W_dir(r) / √(d_i d_j)) / 3)`.

    φ is subtraction, product or circular correlation. Forward and inverse edges
    have a matrix each, and similarity edges count as forward. d_i is the number of
    edges that i receives in that direction, and d_j the number that j receives in
    the other, at least 1: without similarity edges, the number that j sends.
    """

    def __init__(
        self,
        in_dim: int,
        dim: int,
        *,
        relation_count: int,
        relation_dim: int,
        composition: str = "correlation",
        start: str = "random",
        rngs: nnx.Rngs,
    ) -> None:
        super().__init__(in_dim, relation_count, relation_dim, start=start, rngs=rngs)
        self.relation_count, self.composition = relation_count, composition
        self.loop = nnx.Param(random_vectors(1, in_dim, rngs))
        # Forward, inverse and loop.
        self.matrices = nnx.Param(
            jnp.stack([glorot(rngs.params(), (in_dim, dim)) for _ in range(3)])
        )
        if start == "identity":
            neutral = {"product": jnp.ones, "subtraction": jnp.zeros}.get(composition)
            # Correlation with the first unit vector only reverses the coordinates.
            self.loop[...] = neutral((1, in_dim)) if neutral else jnp.eye(1, in_dim)
            weak = neighbours_weight(start) * self.matrices[...]
            self.matrices[...] = weak.at[2].set(jnp.eye(in_dim, dim))
        self.norm = batch_norm(dim, rngs, start)

    def __call__(self, graph: jraph.GraphsTuple, relations: Relations) -> Nodes:
        nodes, types = graph.nodes, self.type_vectors(relations)
        loop, matrices = self.loop[...], self.matrices[...]
        subtracts = self.composition == "subtraction"
        if self.composition == "correlation":
            of_nodes, of_types, back = _correlation_as_product(nodes.shape[1])
            nodes, types, matrices = nodes @ of_nodes, types @ of_types, back @ matrices
            own = centres(graph) @ (of_nodes * (loop @ of_types) @ matrices[2])
        elif subtracts:
            own = (centres(graph) - loop) @ matrices[2]
        else:
            own = centres(graph) @ (loop.T * matrices[2])

        is_inverse = jnp.arange(len(types)) // self.relation_count == 1
        inverse = per_edge(graph, is_inverse.astype(jnp.int32))
        segments = 2 * graph.receivers + inverse
        scales = jax.lax.rsqrt(jnp.maximum(graph.edges.degrees.ravel(), 1))
        weights = scales[segments] * scales[2 * graph.senders + 1 - inverse]
        sums = sum_messages(
            graph,
            jnp.subtract if subtracts else jnp.multiply,
            (nodes, graph.senders),
            (types, graph.edges.types),
            weights=graph.edges.weights * weights,
            segments=segments,
            segment_count=2 * len(own),
        )
        total = own + sums.reshape(len(own), -1) @ jnp.concatenate(matrices[:2])
        return self.norm(total / 3, mask=graph.edges.outputs[:, None])


def _correlation_as_product(
    dim: int,
) -> tuple[
    Float[np.ndarray, "dim terms"],
    Float[np.ndarray, "dim terms"],
    Float[np.ndarray, "terms dim"],
]:
    """A, B and C for which `irfft(conj(rfft h) · rfft z) = (h A * z B) C`.

    So the Fourier transform runs once a node, its inverse folds into the layer's
    matrices, and an edge costs one real product, which XLA runs fastest. At each
    frequency, `(a + ib)(c + id) = (a + b) c (1 + i) − b (c + d) + i a (d − c)`.
    """
    waves = np.fft.rfft(np.eye(dim))
    a, b, c, d = waves.real, -waves.imag, waves.real, waves.imag
    units = np.eye(waves.shape[1])
    # Whole vector registers make the edges' loops faster than the padding slows them.
    padding = np.zeros((dim, -3 * len(units) % 16))
    back = np.fft.irfft(np.concatenate([(1 + 1j) * units, -units, 1j * units]), dim)
    return (
        np.concatenate([a + b, b, a, padding], axis=1, dtype=np.float32),
        np.concatenate([c, c + d, d - c, padding], axis=1, dtype=np.float32),
        np.concatenate([back, padding.T], dtype=np.float32),
    )
