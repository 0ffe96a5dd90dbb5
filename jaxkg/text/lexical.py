"""A text's words without their context, which a transformer's last layer blurs."""

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from jaxkg.text.tokens import Tokens


def token_counts(tokens: Tokens, vocabulary: int) -> Int[np.ndarray, " vocabulary"]:
    return np.bincount(tokens.ids, minlength=vocabulary)


def lexical_vectors(
    tokens: Tokens,
    embeddings: Float[np.ndarray, "vocabulary width"],
    counts: Int[np.ndarray, " vocabulary"],
) -> Float[np.ndarray, "texts width"]:
    """The direction of each text's summed word embeddings, rare words weighing more.

    The commonest token, [CLS] or [SEP] if nothing else, weighs nothing.
    """
    rarity = np.log((counts.max() + 1) / (counts + 1), dtype=np.float32)
    centre = (counts * rarity) @ embeddings / max(counts @ rarity, 1)
    bounds = np.append(tokens.starts, len(tokens.ids))
    shape = len(tokens), len(embeddings)
    bags = sparse.csr_array((rarity[tokens.ids], tokens.ids, bounds), shape)
    sums = bags @ (embeddings - centre.astype(np.float32))
    return sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-9)
