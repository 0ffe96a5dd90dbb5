"""One transformer for BERT and its kin and for GPT-2, over rows of several texts."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from jaxkg.nn.dropout import Dropout
from jaxkg.nn.products import Linear

Hidden = Float[Array, "rows length width"]
PerToken = Int[Array | np.ndarray, "rows length"]
Visible = Bool[Array | np.ndarray, "rows length length"]
POOLINGS = ("mean", "max", "cls", "last")  # "cls" takes the first token.
_FARTHEST = 128  # Tokens at least this far apart share the last relative bucket.


@dataclass(frozen=True)
class TransformerConfig:
    """Sizes under the names of BERT's `config.json`. The defaults are BERT-base."""

    vocab_size: int = 30522
    hidden_size: int = 768
    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    intermediate_size: int = 3072
    max_position_embeddings: int = 512
    type_vocab_size: int = 2
    layer_norm_eps: float = 1e-12
    hidden_dropout_prob: float = 0.1
    attention_probs_dropout_prob: float = 0.1
    hidden_act: str = "gelu"
    first_position: int = 0  # RoBERTa keeps the first rows of its table for padding.
    relative_attention_num_buckets: int = 0  # MPNet biases attention by distance.
    norm_first: bool = False  # Normalise a block's input, and not its output.
    causal: bool = False

    @property
    def most_tokens(self) -> int:
        return self.max_position_embeddings - self.first_position


def gelu(x: Array) -> Array:
    """The exact GELU. `jax.nn.gelu` uses erfc, which is slower on a CPU."""
    return 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5))


ACTIVATIONS = {"gelu": gelu, "gelu_new": jax.nn.gelu}


def layer_norm(config: TransformerConfig, rngs: nnx.Rngs) -> nnx.LayerNorm:
    return nnx.LayerNorm(config.hidden_size, epsilon=config.layer_norm_eps, rngs=rngs)


class Dropouts(nnx.Module):
    """The two dropouts that all layers share; off until `train()` is called."""

    def __init__(self, config: TransformerConfig, rngs: nnx.Rngs) -> None:
        rates = config.hidden_dropout_prob, config.attention_probs_dropout_prob
        self.hidden, self.attention = (
            Dropout(rate, deterministic=True, rngs=rngs) for rate in rates
        )


class Layer(nnx.Module):
    def __init__(self, config: TransformerConfig, *, rngs: nnx.Rngs) -> None:
        self.config = config
        width = config.hidden_size
        self.query, self.key, self.value, self.mix = (
            Linear(width, width, rngs=rngs) for _ in range(4)
        )
        self.attention_norm = layer_norm(config, rngs)
        self.widen = Linear(width, config.intermediate_size, rngs=rngs)
        self.narrow = Linear(config.intermediate_size, width, rngs=rngs)
        self.output_norm = layer_norm(config, rngs)

    def __call__(
        self,
        x: Float[Array, "tokens width"],
        bias: Float[Array, "rows #heads length length"],
        dropouts: Dropouts,
    ) -> Float[Array, "tokens width"]:
        def attend(x: Array) -> Array:
            shape = len(bias), bias.shape[-1], self.config.num_attention_heads, -1
            query, key, value = (
                project(x).reshape(shape)
                for project in (self.query, self.key, self.value)
            )
            logits = jnp.einsum("rqhd,rkhd->rhqk", query, key) * query.shape[-1] ** -0.5
            weights = dropouts.attention(jax.nn.softmax(logits + bias))
            attended = jnp.einsum("rhqk,rkhd->rqhd", weights, value)
            return self.mix(attended.reshape(x.shape))

        def feed(x: Array) -> Array:
            return self.narrow(ACTIVATIONS[self.config.hidden_act](self.widen(x)))

        for block, norm in ((attend, self.attention_norm), (feed, self.output_norm)):
            if self.config.norm_first:
                x += dropouts.hidden(block(norm(x)))
            else:
                x = norm(x + dropouts.hidden(block(x)))
        return x


class Transformer(nnx.Module):
    """Maps token ids to the last layer's vectors."""

    def __init__(self, config: TransformerConfig, *, rngs: nnx.Rngs) -> None:
        def table(rows: int, width: int = config.hidden_size) -> nnx.Embed | None:
            return nnx.Embed(rows, width, rngs=rngs) if rows else None

        self.config = config
        width = config.hidden_size
        self.words = nnx.Embed(config.vocab_size, width, rngs=rngs)
        self.positions = nnx.Embed(config.max_position_embeddings, width, rngs=rngs)
        self.types = table(config.type_vocab_size)
        self.distances = table(
            config.relative_attention_num_buckets, config.num_attention_heads
        )
        self.input_norm = None if config.norm_first else layer_norm(config, rngs)
        self.final_norm = layer_norm(config, rngs) if config.norm_first else None
        self.layers = nnx.List(
            [Layer(config, rngs=rngs) for _ in range(config.num_hidden_layers)]
        )
        self.dropouts = Dropouts(config, rngs)

    def __call__(
        self,
        ids: PerToken,
        owners: PerToken,
        types: PerToken | None = None,
        visible: Visible | None = None,
    ) -> Hidden:
        """A token's position is the number of earlier tokens that it attends to.

        Args:
            owners: The text that each token belongs to, or -1 for padding.
            types: 1 on the second sentence of a pair. The default is all 0.
            visible: What each token attends to. The default is its own text.
        """
        config = self.config
        if visible is None:
            visible = owners[:, :, None] == owners[:, None, :]
        visible = jnp.tril(visible) if config.causal else visible
        positions = jnp.where(owners < 0, 0, jnp.tril(visible, -1).sum(axis=-1))
        x = self.words(jnp.asarray(ids))
        x += self.positions(positions + config.first_position)
        if self.types is not None:
            types = jnp.zeros_like(ids) if types is None else types
            x += self.types(jnp.minimum(types, config.type_vocab_size - 1))
        x = x.reshape(ids.size, -1)
        x = self.dropouts.hidden(x if self.input_norm is None else self.input_norm(x))
        bias = jnp.where(visible[:, None], self._distance_bias(positions), -1e30)
        for layer in self.layers:
            x = layer(x, bias, self.dropouts)
        x = x if self.final_norm is None else self.final_norm(x)
        return x.reshape(*ids.shape, -1)

    def _distance_bias(self, positions: Array) -> Array | float:
        """T5's buckets, half for each side: one a distance, then ever wider ones."""
        if self.distances is None:
            return 0.0
        half = self.config.relative_attention_num_buckets // 2
        near, apart = half // 2, np.arange(positions.shape[1])
        share = np.log2(np.maximum(apart, near) / near) / np.log2(_FARTHEST / near)
        far = np.minimum(near + (share * (half - near)).astype(int), half - 1)
        buckets = jnp.asarray(np.minimum(apart, far))
        ahead = positions[:, None, :] - positions[:, :, None]
        bias = self.distances(buckets[jnp.abs(ahead)] + half * (ahead > 0))
        return jnp.moveaxis(bias, -1, 1)

    def copied(self, rngs: nnx.Rngs) -> "Transformer":
        """A copy to train: it has its own arrays, and dropout drawn from `rngs`."""
        graphdef, state = nnx.split(self)
        copy = nnx.merge(graphdef, jax.tree.map(jnp.copy, state))
        copy.dropouts = Dropouts(self.config, rngs)
        return copy


def pool(
    hidden: Hidden, owners: PerToken, count: int, pooling: str
) -> Float[Array, "count width"]:
    """A vector for each of the texts 0 .. count - 1, and zeros for an absent one."""
    owners, places = owners.ravel(), jnp.arange(owners.size)
    hidden = hidden.reshape(len(owners), -1)
    sizes = jax.ops.segment_sum(jnp.ones(len(owners)), owners, count)[:, None]
    if pooling == "mean":
        return jax.ops.segment_sum(hidden, owners, count) / jnp.maximum(sizes, 1)
    if pooling == "max":
        return jnp.where(sizes > 0, jax.ops.segment_max(hidden, owners, count), 0)
    end = jax.ops.segment_min if pooling == "cls" else jax.ops.segment_max
    chosen = hidden.take(end(places, owners, count), axis=0, mode="clip")
    return jnp.where(sizes > 0, chosen, 0)
