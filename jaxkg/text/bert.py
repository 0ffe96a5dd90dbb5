"""BERT (Devlin et al., 2019) over rows that may each hold several texts."""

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


@dataclass(frozen=True)
class BertConfig:
    """The fields of a Hugging Face `config.json`, with BERT-base's as defaults."""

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


def gelu(x: Array) -> Array:
    """The exact GELU. `jax.nn.gelu` uses erfc, which is slower on a CPU."""
    return 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5))


def layer_norm(config: BertConfig, rngs: nnx.Rngs) -> nnx.LayerNorm:
    return nnx.LayerNorm(config.hidden_size, epsilon=config.layer_norm_eps, rngs=rngs)


class Dropouts(nnx.Module):
    """The two dropouts that all layers share; off until `train()` is called."""

    def __init__(self, config: BertConfig, rngs: nnx.Rngs) -> None:
        self.hidden, self.attention = (
            Dropout(rate, deterministic=True, rngs=rngs)
            for rate in (
                config.hidden_dropout_prob,
                config.attention_probs_dropout_prob,
            )
        )


class Layer(nnx.Module):
    def __init__(self, config: BertConfig, *, rngs: nnx.Rngs) -> None:
        width = config.hidden_size
        self.heads = config.num_attention_heads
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
        visible: Bool[Array, "rows length length"],
        dropouts: Dropouts,
    ) -> Float[Array, "tokens width"]:
        query, key, value = (
            project(x).reshape(*visible.shape[:2], self.heads, -1)
            for project in (self.query, self.key, self.value)
        )
        logits = jnp.einsum("rqhd,rkhd->rhqk", query, key) * query.shape[-1] ** -0.5
        weights = jax.nn.softmax(jnp.where(visible[:, None], logits, -1e30))
        attended = jnp.einsum("rhqk,rkhd->rqhd", dropouts.attention(weights), value)
        x = self.attention_norm(
            x + dropouts.hidden(self.mix(attended.reshape(x.shape)))
        )
        return self.output_norm(x + dropouts.hidden(self.narrow(gelu(self.widen(x)))))


class Bert(nnx.Module):
    """Maps token ids to the last layer's vectors.

    `owners` numbers the text that each token belongs to, and is -1 for padding. A
    text's tokens lie together in one row, and attend only to each other.
    """

    def __init__(self, config: BertConfig, *, rngs: nnx.Rngs) -> None:
        self.config = config
        width = config.hidden_size
        self.words = nnx.Embed(config.vocab_size, width, rngs=rngs)
        self.positions = nnx.Embed(config.max_position_embeddings, width, rngs=rngs)
        self.types = nnx.Embed(config.type_vocab_size, width, rngs=rngs)
        self.input_norm = layer_norm(config, rngs)
        self.layers = nnx.List(
            [Layer(config, rngs=rngs) for _ in range(config.num_hidden_layers)]
        )
        self.dropouts = Dropouts(config, rngs)

    def __call__(
        self, ids: PerToken, owners: PerToken, types: PerToken | None = None
    ) -> Hidden:
        """`types` is 1 on the second sentence of a pair; the default is all 0."""
        visible = owners[:, :, None] == owners[:, None, :]
        positions = jnp.where(owners < 0, 0, jnp.tril(visible, -1).sum(axis=-1))
        types = jnp.zeros_like(ids) if types is None else types
        x = (
            self.words(jnp.asarray(ids))
            + self.positions(positions)
            + self.types(jnp.asarray(types))
        )
        x = self.dropouts.hidden(self.input_norm(x.reshape(ids.size, -1)))
        for layer in self.layers:
            x = layer(x, visible, self.dropouts)
        return x.reshape(*ids.shape, -1)

    def copied(self, rngs: nnx.Rngs) -> "Bert":
        """A BERT to train: it has its own arrays, and dropout drawn from `rngs`."""
        graphdef, state = nnx.split(self)
        copy = nnx.merge(graphdef, jax.tree.map(jnp.copy, state))
        copy.dropouts = Dropouts(self.config, rngs)
        return copy


def pool(
    hidden: Hidden, owners: PerToken, count: int, pooling: str
) -> Float[Array, "count width"]:
    """A vector for each of the texts 0 .. count - 1: its mean, or its first token's."""
    if pooling == "cls":
        before = jnp.pad(owners[:, :-1], ((0, 0), (1, 0)), constant_values=-1)
        owners = jnp.where(owners != before, owners, -1)
    owners = owners.ravel()
    sums = jax.ops.segment_sum(hidden.reshape(len(owners), -1), owners, count)
    sizes = jax.ops.segment_sum(jnp.ones(len(owners)), owners, count)
    return sums / jnp.maximum(sizes, 1)[:, None]
