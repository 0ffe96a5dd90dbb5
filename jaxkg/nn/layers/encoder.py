"""A stack of graph layers, and how the settings choose one."""

import math
from collections.abc import Sequence

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from jaxkg.config.graph import GraphSettings
from jaxkg.errors import JaxkgError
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
    ) -> tuple[Nodes, Relations]:
        """Encodes with the same edges in every layer, or with a sample's for each.

        Rows of padding come out as zeros.
        """
        by_layer = [edges] * len(self.layers) if isinstance(edges, Edges) else edges
        outputs = by_layer[-1].outputs
        inputs = nodes[: len(outputs)]
        for layer, layer_edges in zip(self.layers, by_layer, strict=True):
            nodes = layer(as_graph(nodes, layer_edges), relations)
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
    settings: GraphSettings,
    *,
    in_dim: int,
    dim: int,
    relation_count: int,
    relation_dim: int,
    rngs: nnx.Rngs,
) -> GraphEncoder:
    """The encoder that the settings name. `relation_count` leaves out inverses."""
    widths = [in_dim] + [dim] * (settings.layers - 1)
    return GraphEncoder(
        [
            _build_layer(settings, width, dim, relation_count, relation_dim, rngs)
            for width in widths
        ],
        in_dim=in_dim,
        dim=dim,
        dropout=settings.dropout,
        residual=settings.residual,
        rngs=rngs,
    )


def _build_layer(
    settings: GraphSettings,
    in_dim: int,
    dim: int,
    relation_count: int,
    relation_dim: int,
    rngs: nnx.Rngs,
) -> Layer:
    common: dict = {"relation_count": relation_count, "rngs": rngs}
    match settings.encoder:
        case "rgcn":
            if settings.bases and settings.blocks:
                raise JaxkgError("Set graph.bases or graph.blocks, not both.")
            _check_divides("graph.blocks", settings.blocks or 1, in_dim, dim)
            return RGCN(
                in_dim, dim, bases=settings.bases, blocks=settings.blocks, **common
            )
        case "compgcn":
            common |= {"relation_dim": relation_dim}
            return CompGCN(in_dim, dim, composition=settings.composition, **common)
        case "kbgat":
            _check_divides("graph.heads", settings.heads, dim)
            common |= {"relation_dim": relation_dim}
            return KBGAT(in_dim, dim, heads=settings.heads, **common)
        case "wgcn":
            return WeightedGCN(in_dim, dim, **common)
        case "gated":
            return GatedGCN(in_dim, dim, gate=settings.gate, **common)
        case "malaviya":
            return MalaviyaGCN(in_dim, dim, **common)
        case "mlp":
            return Dense(in_dim, dim, rngs=rngs)
    raise ValueError(f"graph.encoder={settings.encoder} has no layers")


def _check_divides(name: str, parts: int, *widths: int) -> None:
    common = math.gcd(*widths)
    if common % parts:
        divisors = (n for n in range(1, common + 1) if not common % n)
        nearest = min(divisors, key=lambda n: abs(n - parts))
        sizes = " and ".join(str(width) for width in dict.fromkeys(widths))
        raise JaxkgError(
            f"{name}={parts} does not divide vectors of width {sizes}. "
            f"The nearest value that does is {nearest}."
        )
