"""COMET's training: the likelihood of an answer's tokens, given the prompt.

Bosselut et al., 2019, https://arxiv.org/abs/1906.05317.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from jaxkg.families.comet.texts import CometTexts
from jaxkg.graph.ragged import expand, padded
from jaxkg.nn.transformer import Transformer
from jaxkg.text.packing import PackedEpochs
from jaxkg.text.tokens import Tokens
from jaxkg.training.step import Hyperparameters, Measurements

_TRIALS = 64


class CometBatch(NamedTuple):
    ids: Int[np.ndarray, "rows length"]
    owners: Int[np.ndarray, "rows length"]
    places: Int[np.ndarray, " written"]  # Of answers' tokens, in the flattened rows.
    weights: Float[np.ndarray, " written"]  # They sum to one; 0 for padding.


class CometBatches:
    """Each batch is a function of the seed and the step."""

    def __init__(
        self,
        questions: Int[np.ndarray, "questions 3"],
        texts: CometTexts,
        batch_size: int,
        seed: int,
    ) -> None:
        self._questions, self._texts = questions, texts
        lengths = texts.lengths(questions)
        self._written, self._lengths = lengths[-1], lengths.sum(axis=0)
        self.epochs = PackedEpochs(self._lengths, batch_size, seed)
        # The vocabulary's logits are half the cost, so only answers' tokens get them.
        counts = [self._written[self.epochs.texts(s)[0]].sum() for s in range(_TRIALS)]
        self._room = int(1.05 * max(counts))

    def batch(self, step: int) -> CometBatch:
        chosen, starts = self.epochs.texts(step)
        sentences = np.hstack(self._texts.parts(self._questions[chosen]))
        rows = Tokens.from_padded(sentences).rows(starts, *self.epochs.shape)
        written = self._written[chosen]
        places = expand(starts + self._lengths[chosen] - written, written)[1]
        places = places[: self._room].astype(np.int32)
        weights = np.full(len(places), 1 / len(places), np.float32)
        return CometBatch(
            *rows[:2], padded(places, self._room, 1), padded(weights, self._room, 0)
        )


def objective(
    model: Transformer, batch: CometBatch, shared: None, hyper: Hyperparameters
) -> tuple[Float[Array, ""], Measurements]:
    hidden = model(batch.ids, batch.owners).reshape(batch.ids.size, -1)
    losses = optax.softmax_cross_entropy_with_integer_labels(
        model.words.attend(hidden[batch.places - 1]), batch.ids.ravel()[batch.places]
    )
    return jnp.sum(losses * batch.weights), {}
