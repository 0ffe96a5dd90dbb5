"""A stack of graph layers, and each layer by its name."""

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from jaxkg.config.plugins import REGISTERED, parameter_names
from jaxkg.graph.messages import Edges
from jaxkg.nn.dropout import Dropout
from jaxkg.nn.layers.base import Layer, Nodes, Relations, linear
from jaxkg.nn.layers.compgcn import CompGCN
from jaxkg.nn.layers.edges import as_graph
from jaxkg.nn.layers.gated import GatedGCN
from jaxkg.nn.layers.kbgat import KBGAT
from jaxkg.nn.layers.malaviya import MalaviyaGCN
from jaxkg.nn.layers.mlp import Dense
from jaxkg.nn.layers.rgcn import RGCN
from jaxkg.nn.layers.wgcn import WeightedGCN

LAYERS: dict[str, type[Layer]] = {
    "compgcn": CompGCN,
    "gated": GatedGCN,
    "kbgat": KBGAT,
    "malaviya": MalaviyaGCN,
    "mlp": Dense,
    "rgcn": RGCN,
    "wgcn": WeightedGCN,
}


class GraphEncoder(nnx.Module):
    """Layers, each followed by its activation and dropout."""

    def __init__(
        self,
        layers: Sequence[Layer],
        *,
        in_dim: int,
        dim: int,
        dropout: float,
        residual: bool,
        rngs: nnx.Rngs,
    ) -> None:
        self.layers = nnx.List(layers)
        self.dropout = Dropout(dropout, rngs=rngs)
        self.residual = residual
        projects = residual and in_dim != dim
        self.projection = linear(in_dim, dim, rngs) if projects else None

    def __call__(
        self,
        nodes: Float[Array, "rows in_dim"],
        relations: Relations,
        edges: Edges | Sequence[Edges],
        before_layer: Callable[[int, Nodes], Nodes] | None = None,
    ) -> tuple[Nodes, Relations]:
        """Encodes with the same edges in every layer, or with a sample's for each.

        Rows of padding come out as zeros. `before_layer` gets each layer's number and
        input, and returns the input to use.
        """
        by_layer = [edges] * len(self.layers) if isinstance(edges, Edges) else edges
        outputs = by_layer[-1].outputs
        inputs = nodes[: len(outputs)]
        for number, (layer, own) in enumerate(zip(self.layers, by_layer, strict=True)):
            nodes = before_layer(number, nodes) if before_layer else nodes
            nodes = layer(as_graph(nodes, own), relations)
            relations = layer.update_relations(relations)
            hidden = layer is not self.layers[-1]
            if hidden or layer.activates_output:
                nodes = layer.activation(nodes)
            if hidden or layer.drops_output:
                nodes = self.dropout(nodes)
        if self.residual:
            nodes += inputs if self.projection is None else self.projection(inputs)
        return jnp.where(outputs[:, None], nodes, 0), relations


def build_encoder(
    encoder: str,
    *,
    in_dim: int,
    dim: int,
    layers: int = 1,
    dropout: float = 0.0,
    residual: bool = False,
    rngs: nnx.Rngs,
    **options: Any,
) -> GraphEncoder:
    """A stack of the layer with this name.

    Args:
        options: The layer gets those that its constructor names: `relation_count`
            (without inverses), `relation_dim`, and any of the `graph.*` settings.
    """
    layer: Any = (LAYERS | REGISTERED["graph.encoder"])[encoder]
    taken = {name: options[name] for name in parameter_names(layer) & options.keys()}
    widths = [in_dim] + [dim] * (layers - 1)
    return GraphEncoder(
        [layer(width, dim, **taken, rngs=rngs) for width in widths],
        in_dim=in_dim,
        dim=dim,
        dropout=dropout,
        residual=residual,
        rngs=rngs,
    )
