"""Scorers, graph layers and losses that users add, and the settings that they bring."""

import functools
import inspect
from collections.abc import Callable
from importlib import metadata
from typing import Any

from jaxkg.errors import JaxkgError

# For each setting that names a component, those that have been registered.
REGISTERED: dict[str, dict[str, Any]] = {
    "model.scorer": {},
    "graph.encoder": {},
    "train.loss": {},
}


def register_scorer(name: str, scorer: type) -> None:
    """Makes `model.scorer=name` mean this `jaxkg.Scorer`, in training and loading."""
    _register("model.scorer", name, scorer)


def register_layer(name: str, layer: type) -> None:
    """Makes `graph.encoder=name` mean a stack of this `jaxkg.nn.Layer`."""
    _register("graph.encoder", name, layer)


def register_loss(name: str, loss: Callable[..., Any]) -> None:
    """Makes `train.loss=name` mean this function.

    It takes the answers' scores (batch), the negatives' (batch, negatives) and a mask
    of the negatives that count, and returns a loss for each query.
    """
    _register("train.loss", name, loss)


def _register(setting: str, name: str, component: Any) -> None:
    REGISTERED[setting][name] = component


def own_settings() -> dict[str, Any]:
    """`NAME.option` for each keyword-only argument that has a default, with it."""
    return {
        f"{name}.{option}": declared.default
        for components in REGISTERED.values()
        for name, component in components.items()
        for option, declared in _parameters(component).items()
        if declared.kind is declared.KEYWORD_ONLY
        and isinstance(declared.default, bool | int | float | str)
    }


def parameter_names(component: Any) -> set[str]:
    return set(_parameters(component))


def _parameters(component: Any) -> dict[str, inspect.Parameter]:
    function = component.__init__ if inspect.isclass(component) else component
    return dict(inspect.signature(function).parameters)


@functools.cache
def load_plugins() -> None:
    """Imports the modules that packages list under the entry point `jaxkg.plugins`."""
    for entry in metadata.entry_points(group="jaxkg.plugins"):
        try:
            entry.load()
        except Exception as error:
            raise JaxkgError(
                f"The plugin {entry.name} ({entry.value}) failed to load: {error!r}"
            ) from error
