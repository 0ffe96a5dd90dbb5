"""Moving parameters between NNX modules and Hugging Face's names and layout."""

from collections.abc import Iterator, Mapping

import jax.numpy as jnp
import numpy as np
from flax import nnx

Weights = dict[str, np.ndarray]

_THEIR_NAMES = {
    "words": "embeddings.word_embeddings",
    "positions": "embeddings.position_embeddings",
    "types": "embeddings.token_type_embeddings",
    "input_norm": "embeddings.LayerNorm",
    "layers": "encoder.layer",
    "query": "attention.self.query",
    "key": "attention.self.key",
    "value": "attention.self.value",
    "mix": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "widen": "intermediate.dense",
    "narrow": "output.dense",
    "output_norm": "output.LayerNorm",
    "transform": "transform.dense",
    "transform_norm": "transform.LayerNorm",
    "embedding": "weight",
    "kernel": "weight",
    "scale": "weight",
}


def standard_name(name: str) -> str:
    """Checkpoints differ in their prefix, and old ones in their layer norms' names."""
    name = name.removeprefix("bert.")
    return name.replace(".gamma", ".weight").replace(".beta", ".bias")


def _parameters(module: nnx.Module) -> Iterator[tuple[str, nnx.Param, bool]]:
    """Each parameter with its name, and whether it is stored transposed."""
    for path, node in nnx.iter_graph(module):
        if isinstance(node, nnx.Param):
            name = ".".join(_THEIR_NAMES.get(str(part), str(part)) for part in path)
            yield name, node, path[-1] == "kernel"


def assign(module: nnx.Module, weights: Mapping[str, np.ndarray]) -> None:
    """Sets every parameter. Raises ValueError if one is absent or misshapen."""
    for name, parameter, transposed in _parameters(module):
        if name not in weights:
            raise ValueError(f"it has no weight {name}")
        value = weights[name].T if transposed else weights[name]
        if value.shape != parameter.get_value().shape:
            raise ValueError(f"the shape of {name} does not match config.json")
        parameter.set_value(jnp.asarray(np.ascontiguousarray(value, np.float32)))


def collect(module: nnx.Module) -> Weights:
    return {
        name: np.ascontiguousarray(np.transpose(np.asarray(p[...])) if turn else p[...])
        for name, p, turn in _parameters(module)
    }
