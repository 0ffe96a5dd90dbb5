"""Knowledge-graph completion on JAX.

run = jaxkg.train("facts.tsv", out="runs/facts")
run.predict(head="aspirin", relation="treats")
"""

import gc
import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxkg.config.plugins import register_layer, register_loss, register_scorer
    from jaxkg.errors import JaxkgError
    from jaxkg.nn.scorers import Scorer
    from jaxkg.reports.inspection import inspect
    from jaxkg.reports.page import report
    from jaxkg.runs.link_data import load_dataset
    from jaxkg.runs.loading import load, update
    from jaxkg.runs.train import train
    from jaxkg.server.serving import serve
    from jaxkg.sweeps.sweep import sweep

__all__ = [
    "JaxkgError",
    "Scorer",
    "inspect",
    "load",
    "load_dataset",
    "register_layer",
    "register_loss",
    "register_scorer",
    "report",
    "serve",
    "sweep",
    "train",
    "update",
]

# Imported on first use, so that `import jaxkg` loads no JAX.
_HOMES = {
    "JaxkgError": "errors",
    "Scorer": "nn.scorers",
    "inspect": "reports.inspection",
    "load": "runs.loading",
    "load_dataset": "runs.link_data",
    "register_layer": "config.plugins",
    "register_loss": "config.plugins",
    "register_scorer": "config.plugins",
    "report": "reports.page",
    "serve": "server.serving",
    "sweep": "sweeps.sweep",
    "train": "runs.train",
    "update": "runs.loading",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'jaxkg' has no attribute {name!r}")
    # Importing JAX makes many objects and no garbage, so collecting is wasted time.
    collects = gc.isenabled()
    gc.disable()
    try:
        return getattr(importlib.import_module(f"jaxkg.{_HOMES[name]}"), name)
    finally:
        if collects:
            gc.enable()


def __dir__() -> list[str]:
    return __all__
