"""Moving parameters between NNX modules and Hugging Face's names and layout."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import jax.numpy as jnp
import numpy as np
from flax import nnx

from jaxkg.text.architectures import Architecture

Weights = dict[str, np.ndarray]
_LEAVES = dict.fromkeys(("embedding", "kernel", "scale"), "weight")


def standard_name(name: str, architecture: Architecture) -> str:
    """Checkpoints differ in their prefix, and old ones in their layer norms' names."""
    name = name.removeprefix(architecture.prefix)
    return name.replace(".gamma", ".weight").replace(".beta", ".bias")


def _parameters(
    module: nnx.Module, architecture: Architecture
) -> Iterator[tuple[str, list[nnx.Param], bool]]:
    """Each stored name, the parameters that it holds, and whether it is transposed."""
    names, groups = {**architecture.names, **_LEAVES}, defaultdict(list)
    order = {part: place for place, part in enumerate(names)}
    for path, node in nnx.iter_graph(module):
        if isinstance(node, nnx.Param):
            parts = list(map(str, path))
            name = ".".join(names.get(part, part) for part in parts)
            transposed = architecture.transposed and parts[-1] == "kernel"
            groups[name, transposed].append(([order.get(p, 0) for p in parts], node))
    for (name, transposed), group in groups.items():
        yield name, [node for _, node in sorted(group, key=lambda x: x[0])], transposed


def assign(
    module: nnx.Module, weights: Mapping[str, np.ndarray], architecture: Architecture
) -> None:
    """Sets every parameter. Raises ValueError if one is absent or misshapen."""
    for name, parameters, transposed in _parameters(module, architecture):
        if name not in weights:
            raise ValueError(f"it has no weight {name}")
        whole = weights[name].T if transposed else weights[name]
        values = np.array_split(whole, len(parameters), axis=-1)
        for parameter, value in zip(parameters, values, strict=True):
            if value.shape != parameter.get_value().shape:
                raise ValueError(f"the shape of {name} does not match config.json")
            parameter.set_value(jnp.asarray(np.ascontiguousarray(value, np.float32)))


def collect(module: nnx.Module, architecture: Architecture) -> Weights:
    weights = {}
    for name, parameters, transposed in _parameters(module, architecture):
        whole = np.concatenate([np.asarray(p[...]) for p in parameters], axis=-1)
        weights[name] = np.ascontiguousarray(whole.T if transposed else whole)
    return weights
