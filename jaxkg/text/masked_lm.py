"""BERT's masked-language-model head, and the batches that train it."""

from typing import NamedTuple

import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from jaxkg.errors import JaxkgError
from jaxkg.nn.transformer import Transformer, TransformerConfig, gelu, layer_norm
from jaxkg.text import weights
from jaxkg.text.packing import PackedEpochs
from jaxkg.text.pretrained import Pretrained
from jaxkg.text.tokens import Tokens

_CHOSEN_SHARE = 0.15


class MaskedBatch(NamedTuple):
    ids: Int[np.ndarray, "rows length"]
    owners: Int[np.ndarray, "rows length"]
    places: Int[np.ndarray, " chosen"]  # Into the flattened rows.
    targets: Int[np.ndarray, " chosen"]
    weights: Float[np.ndarray, " chosen"]  # Sum to 1; 0 for padding.


class Head(nnx.Module):
    def __init__(self, config: TransformerConfig, *, rngs: nnx.Rngs) -> None:
        width, small = config.hidden_size, nnx.initializers.normal(0.02)
        self.transform = nnx.Linear(width, width, kernel_init=small, rngs=rngs)
        self.transform_norm = layer_norm(config, rngs)
        self.word_bias = nnx.Param(nnx.initializers.zeros(rngs(), (config.vocab_size,)))


class MaskedLM(nnx.Module):
    """A copy of a model, with its own head or, if it came without, a fresh one."""

    def __init__(self, pretrained: Pretrained, *, rngs: nnx.Rngs) -> None:
        self.transformer: Transformer = pretrained.transformer.copied(rngs)
        self.head = Head(self.transformer.config, rngs=rngs)
        if pretrained.head:
            weights.assign(self.head, pretrained.head, pretrained.architecture)

    def __call__(self, batch: MaskedBatch) -> Float[Array, "chosen vocabulary"]:
        """Logits at the chosen places only; the decoder is the word embeddings."""
        hidden = self.transformer(batch.ids, batch.owners)
        chosen = hidden.reshape(batch.ids.size, -1)[batch.places]
        chosen = self.head.transform_norm(gelu(self.head.transform(chosen)))
        return self.transformer.words.attend(chosen) + self.head.word_bias[...]


class MaskedBatches:
    """Batches of one shape, each a pure function of the seed and the step.

    Of a batch's tokens other than [CLS] and [SEP], 15% are chosen; of those, 80% become
    [MASK], 10% become a random token and 10% stay.
    """

    def __init__(
        self, tokens: Tokens, pretrained: Pretrained, batch_size: int, seed: int
    ) -> None:
        if pretrained.mask_token is None:
            raise JaxkgError(
                "The text model has no mask token to be tuned with. "
                "Set --text.tune_epochs=0."
            )
        if tokens.empty.all():
            raise JaxkgError("All texts are empty, so there is nothing to tune on.")
        self._seed = seed
        self._mask_id = pretrained.tokenizer.get_vocab()[pretrained.mask_token]
        self._vocabulary = pretrained.tokenizer.get_vocab_size()

        self._tokens = tokens[~tokens.empty]
        self._epochs = PackedEpochs(self._tokens.lengths, batch_size, seed)
        self.steps_per_epoch = self._epochs.steps_per_epoch

    def batch(self, step: int) -> MaskedBatch:
        texts, starts = self._epochs.texts(step)
        ids, owners, _ = self._tokens[texts].rows(starts, *self._epochs.shape)
        rng = np.random.default_rng([self._seed, 2, step])

        flat = owners.ravel()
        inner = (flat[1:-1] >= 0) & (flat[:-2] == flat[2:]) & (flat[1:-1] == flat[2:])
        candidates = 1 + np.flatnonzero(inner)
        count = max(1, round(_CHOSEN_SHARE * len(candidates)))
        chosen = rng.choice(candidates, count, replace=False)

        places = np.zeros(int(_CHOSEN_SHARE * ids.size) + 1, np.int32)
        places[:count] = chosen
        targets = ids.ravel()[places]
        fate, random = rng.random(count), rng.integers(self._vocabulary, size=count)
        swapped = np.where(fate < 0.8, self._mask_id, random)
        ids.flat[chosen] = np.where(fate < 0.9, swapped, targets[:count])
        shares = (np.arange(len(places)) < count) / count
        return MaskedBatch(ids, owners, places, targets, shares.astype(np.float32))
