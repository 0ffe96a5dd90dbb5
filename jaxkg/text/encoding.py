"""Running a transformer over many texts."""

import functools
from collections.abc import Iterator

import jax
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from jaxkg.nn.transformer import Transformer, pool
from jaxkg.progress import bar
from jaxkg.text.packing import Packer
from jaxkg.text.tokens import TokenRows, Tokens

_TOKENS_AT_ONCE = {"cpu": 1024, "accelerator": 16384}


def encode(
    transformer: Transformer, tokens: Tokens, pooling: str
) -> Float[np.ndarray, "n width"]:
    """One vector a text, without dropout."""
    transformer = nnx.clone(transformer)
    transformer.eval()
    graphdef, state = nnx.split(transformer)
    vectors = np.empty((len(tokens), transformer.config.hidden_size), np.float32)
    running: list[tuple[np.ndarray, Array]] = []
    with bar("Encoding", len(tokens), "text") as progress:

        def collect() -> None:
            texts, pooled = running.pop(0)
            vectors[texts] = np.asarray(pooled)[: len(texts)]
            progress.update(len(texts))

        for texts, rows in _batches(tokens):
            running.append((texts, _pooled(graphdef, state, rows, pooling)))
            if len(running) > 1:  # The next batch is packed while the last one runs.
                collect()
        if running:
            collect()
    return vectors


def _batches(tokens: Tokens) -> Iterator[tuple[Int[np.ndarray, " texts"], TokenRows]]:
    most = _TOKENS_AT_ONCE["cpu" if jax.default_backend() == "cpu" else "accelerator"]
    size = min(most, 1 << int(tokens.lengths.sum() - 1).bit_length())
    packer = Packer(tokens.lengths)
    while packer:
        length = packer.row_length()
        count = max(1, size // length)
        texts, places = packer.fill(count, length)
        yield texts, tokens[texts].rows(places, count, length)


@functools.partial(jax.jit, static_argnums=(0, 3))
def _pooled(
    graphdef: nnx.GraphDef, state: nnx.State, rows: TokenRows, pooling: str
) -> Float[Array, "most width"]:
    # Accelerators round products by default; a run's vectors must hold on any device.
    with jax.default_matmul_precision("float32"):
        hidden = nnx.merge(graphdef, state)(*rows)
    return pool(hidden, rows.owners, rows.ids.size // 2, pooling)
