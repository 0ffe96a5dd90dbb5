"""One fixed vector for any text: a transformer's, joined to means of word vectors."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import nnx
from jaxtyping import Float

from jaxkg.cache import cache_folder
from jaxkg.config.text import TextSettings
from jaxkg.data.arrays import stored_array
from jaxkg.errors import JaxkgError
from jaxkg.nn.transformer import POOLINGS, Transformer
from jaxkg.text.cache import cached
from jaxkg.text.encoding import encode
from jaxkg.text.fasttext import FastText
from jaxkg.text.lexical import lexical_vectors, token_counts
from jaxkg.text.pretrained import Pretrained
from jaxkg.text.tokens import Tokens

CACHE_FROM = 1000  # Texts; for fewer, hashing the model costs about what it saves.
_LEXICAL_LENGTH = 0.75  # Of the transformer's vector's.
_COUNTS = "token_counts.npy"


class TextFeatures:
    """Encodes texts with the models that `settings` name, or those saved in `folder`.

    After `encode`, `notes` has a sentence for each rule that it had to apply, with the
    number of texts concerned.
    """

    def __init__(self, settings: TextSettings, folder: Path | None = None) -> None:
        model = folder.absolute() / "bert" if folder else settings.model
        if not model:
            raise JaxkgError("Text features need a model: set --text.model.")
        self.settings = settings
        self.notes: list[str] = []
        self._fasttext = None  # First, since a missing file should cost no download.
        if settings.fasttext and folder:
            self._fasttext = FastText.recorded(folder / "fasttext.json")
        elif settings.fasttext:
            self._fasttext = FastText.open(settings.fasttext)
        self.pretrained = Pretrained.load(model)
        self.max_tokens = min(settings.max_tokens, self.transformer.config.most_tokens)
        self.pooling = settings.pooling or self.pretrained.pooling
        if self.pooling not in POOLINGS:
            raise JaxkgError(
                f"The text model {settings.model!r} pools by {self.pooling!r}, which "
                f"jaxkg lacks. Set --text.pooling to one of {', '.join(POOLINGS)}."
            )
        own = settings.prefix is None
        self.prefix = self.pretrained.prefix if own else settings.prefix
        self._counts = None
        if settings.lexical and folder:
            self._counts = stored_array(folder / _COUNTS)

    @property
    def transformer(self) -> Transformer:
        return self.pretrained.transformer

    @property
    def width(self) -> int:
        words = self._fasttext.width if self._fasttext else 0
        return self.transformer.config.hidden_size * (1 + self.settings.lexical) + words

    def count_words(self, texts: Sequence[str]) -> None:
        """Learns which words are rare, for `text.lexical`."""
        self._counts = token_counts(
            self.tokens(texts), self.transformer.config.vocab_size
        )

    def tokens(self, texts: Sequence[str]) -> Tokens:
        texts = [f"{self.prefix}{text}" if text.strip() else text for text in texts]
        return Tokens.of(texts, self.pretrained.tokenizer, self.max_tokens)

    def encode(self, texts: Sequence[str]) -> Float[np.ndarray, "texts width"]:
        tokens = self.tokens(texts)
        rules: dict[str, Any] = {
            f"cut to {self.max_tokens} tokens (text.max_tokens)": tokens.cut,
            "that are empty, and share the empty text's vector": tokens.empty,
        }
        vectors = self._pooled(tokens)
        if self.settings.lexical:
            assert self._counts is not None, "count_words comes first"
            embeddings = np.asarray(self.transformer.words.embedding[...])
            words = lexical_vectors(tokens, embeddings, self._counts)
            words *= _LEXICAL_LENGTH * np.linalg.norm(vectors, axis=1, keepdims=True)
            vectors = np.hstack([vectors, words])
        if self._fasttext:
            means = self._fasttext.encode(texts)
            rules["with no known word, given zeros by fastText"] = ~means.any(1)
            vectors = np.hstack([vectors, means])
        self.notes = [
            f"Texts {rule}: {applied.sum():,} of {len(texts):,}."
            for rule, applied in rules.items()
            if applied.any()
        ]
        return vectors

    def save(self, folder: Path) -> None:
        """Writes the model as it now is, and the fastText file's path and checksum."""
        self.pretrained.save(folder / "bert")
        if self._counts is not None:
            np.save(folder / _COUNTS, self._counts)
        if self._fasttext:
            self._fasttext.record(folder / "fasttext.json")

    def _pooled(self, tokens: Tokens) -> Float[np.ndarray, "texts width"]:
        pooling = self.pooling
        if len(tokens) < CACHE_FROM:
            return encode(self.transformer, tokens, pooling)
        # Token ids as keys also cover the tokenizer and the limit on length.
        return cached(
            cache_folder() / "text" / self._fingerprint(),
            tokens.as_bytes(),
            self.transformer.config.hidden_size,
            lambda chosen: encode(self.transformer, tokens[chosen], pooling),
        )

    def _fingerprint(self) -> str:
        """Changes with anything, besides the tokens, that changes a vector."""
        recipe = self.transformer.config, self.pooling, jax.default_backend()
        digest = hashlib.sha256(repr(recipe).encode())
        for weight in jax.tree.leaves(nnx.state(self.transformer, nnx.Param)):
            digest.update(np.ascontiguousarray(weight).data)
        return digest.hexdigest()[:32]
