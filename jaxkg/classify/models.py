"""Entity classifiers: something that gives an entity a vector, and a linear head."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, UInt64

from jaxkg.classify.receptive import Field
from jaxkg.config.settings import Settings
from jaxkg.nn.dropout import Dropout
from jaxkg.nn.layers.base import linear, random_vectors
from jaxkg.nn.layers.edges import as_graph
from jaxkg.nn.layers.encoder import GraphEncoder, build_encoder
from jaxkg.nn.layers.messages import sum_neighbours
from jaxkg.nn.tables import TableSource

Vectors = Float[Array, "outputs dim"]


class Classifier(nnx.Module):
    """A linear head, with the sorted keys of the inputs that were trained, if any."""

    def __init__(
        self, width: int, class_count: int, key_count: int, *, rngs: nnx.Rngs
    ) -> None:
        self.head = linear(width, class_count, rngs, bias=True)
        # In halves, since JAX has no 64-bit integers by default.
        self.key_halves = nnx.Variable(jnp.zeros((key_count, 2), jnp.uint32))

    def keys(self) -> UInt64[np.ndarray, " keys"]:
        return np.asarray(self.key_halves[...]).view(np.uint64).ravel()

    def set_keys(self, keys: UInt64[np.ndarray, " keys"]) -> None:
        self.key_halves[...] = jnp.asarray(keys.view(np.uint32).reshape(-1, 2))


class CountClassifier(Classifier):
    """A weight and a row of the head for each counted feature, and their depth."""

    def __init__(self, class_count: int, key_count: int, *, rngs: nnx.Rngs) -> None:
        super().__init__(key_count, class_count, key_count, rngs=rngs)
        self.depth = nnx.Variable(jnp.int32(1))
        self.favours_rare = nnx.Variable(jnp.bool_(False))
        self.weights = nnx.Variable(jnp.ones(key_count + 1))


class GraphClassifier(Classifier):
    """Graph layers over a table with a row for each input that training reads.

    R-GCN's first layer has no features to transform, so there the table is that
    layer's matrices (Schlichtkrull et al., 2018). Other encoders get a row an entity.
    """

    def __init__(
        self,
        settings: Settings,
        dim: int,
        relation_count: int,
        class_count: int,
        key_count: int,
        *,
        rngs: nnx.Rngs,
    ) -> None:
        super().__init__(dim, class_count, key_count, rngs=rngs)
        graph = settings.graph
        self.pairs = graph.encoder == "rgcn"
        self.table = nnx.Param(0.1 * random_vectors(key_count, dim, rngs))
        self.relations = nnx.Param(random_vectors(2 * relation_count, dim, rngs))
        self.dropout = Dropout(graph.dropout, rngs=rngs)
        layers = graph.layers - self.pairs
        self.encoder = (
            _encoder(settings, dim, relation_count, rngs, layers=layers)
            if layers
            else None
        )

    def __call__(self, field: Field) -> Vectors:
        table, layers = self.table[...], field.layers
        nodes = table.at[field.rows].get(mode="fill", fill_value=0)
        if self.pairs:
            first, layers = as_graph(table, layers[0]), layers[1:]
            nodes += sum_neighbours(first, first.edges.shares)
            nodes = self.dropout(jax.nn.relu(nodes))
        if self.encoder is None:
            return nodes
        return self.encoder(nodes, self.relations[...], layers)[0]


class RandomRGCN(Classifier):
    """RR-GCN: an R-GCN over random inputs that is never trained.

    An entity's output is joined by its PPV: for each coordinate, the proportion of
    its neighbours in which that is positive. So a field needs one hop more.
    """

    def __init__(
        self,
        settings: Settings,
        dim: int,
        relation_count: int,
        class_count: int,
        *,
        rngs: nnx.Rngs,
    ) -> None:
        super().__init__(2 * dim, class_count, 0, rngs=rngs)
        self.dim = dim
        self.seed = nnx.Variable(jax.random.key_data(rngs.params()))
        self.encoder = _encoder(
            settings, dim, relation_count, rngs, encoder="rgcn", dropout=0.0
        )

    def __call__(self, field: Field) -> Float[Array, "outputs twice_dim"]:
        key = jax.random.wrap_key_data(self.seed[...])
        inputs = jax.vmap(
            lambda entity: jax.random.normal(
                jax.random.fold_in(key, entity), (self.dim,)
            )
        )(field.rows)
        *layers, last = field.layers
        nodes, _ = self.encoder(inputs, jnp.zeros((0, self.dim)), layers)
        count = len(last.outputs)
        signs = as_graph(1.0 * (nodes > 0), last)
        positives = sum_neighbours(signs, signs.edges.weights)
        proportions = positives / jnp.maximum(last.degrees[:count].sum(1), 1)[:, None]
        lengths = jnp.linalg.norm(nodes[:count], axis=1, keepdims=True) + 1e-12
        return jnp.hstack([nodes[:count] / lengths, 2 * proportions / self.dim**0.5])


class SkipGram(Classifier):
    """RDF2Vec's two vectors for each token (Ristoski and Paulheim, 2016)."""

    def __init__(
        self, token_count: int, dim: int, class_count: int, *, rngs: nnx.Rngs
    ) -> None:
        super().__init__(dim, class_count, 0, rngs=rngs)
        self.centres = TableSource(0.1 * random_vectors(token_count, dim, rngs))
        # These start at zero, and so tell which tokens no walk has met.
        self.contexts = TableSource(jnp.zeros((token_count, dim)))


def _encoder(
    settings: Settings, dim: int, relation_count: int, rngs: nnx.Rngs, **changes: Any
) -> GraphEncoder:
    sizes = {"in_dim": dim, "dim": dim, "relation_dim": dim}
    options: dict[str, Any] = settings.encoder_options() | sizes | changes
    return build_encoder(**options, relation_count=relation_count, rngs=rngs)
