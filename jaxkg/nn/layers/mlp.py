"""The GR-GCN without its edges: InductivE's MLP ablation."""

import jax
import jraph
from flax import nnx

from jaxkg.nn.layers.base import Layer, Nodes, Relations, linear
from jaxkg.nn.layers.edges import centres


class Dense(Layer):
    """`h_i W_0 + b`."""

    activates_output = False
    drops_output = False

    def __init__(self, in_dim: int, dim: int, *, rngs: nnx.Rngs) -> None:
        self.centre = linear(in_dim, dim, rngs, bias=True)

    def __call__(self, graph: jraph.GraphsTuple, relations: Relations) -> Nodes:
        return self.centre(centres(graph))

    def activation(self, nodes: Nodes) -> Nodes:
        return jax.nn.leaky_relu(nodes, 0.2)
