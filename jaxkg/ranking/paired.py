"""Scores of given answers, with no scan over candidates."""

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from jaxkg.families.embeddings.model import Encoded
from jaxkg.graph.ragged import padded
from jaxkg.ranking.excluded import rounded_up
from jaxkg.ranking.scan import require_finite


def paired_scores(
    encoded: Encoded, questions: Int[np.ndarray, "questions 3"]
) -> Float[np.ndarray, " questions"]:
    """The logit of each (entity, signed relation, answer)."""
    most = 1024 if jax.default_backend() == "cpu" else 8192
    size = min(most, rounded_up(len(questions), 64))
    rows = questions.astype(np.int32)
    parts = [
        _scores(encoded, padded(rows[start : start + size], size, 0))
        for start in range(0, len(rows), size)
    ]
    scores = np.concatenate([np.zeros(0, np.float32), *parts])[: len(rows)]
    require_finite(np.isfinite(scores))
    return scores


@jax.jit
@jax.default_matmul_precision("highest")
def _scores(encoded: Encoded, questions: Array) -> Array:
    return encoded.paired(*questions.T)
