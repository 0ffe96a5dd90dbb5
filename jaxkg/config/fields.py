"""How a setting is declared: its default, its help and its bounds, once."""

import dataclasses
from typing import Any


def setting(
    default: Any,
    help: str,
    *,
    least: float | None = None,
    most: float | None = None,
    above: float | None = None,
    below: float | None = None,
) -> Any:
    """A dataclass field from which the flag, its help and its checks are made.

    A default of None means that jaxkg chooses, or that the feature is unused.
    """
    bounds = {"least": least, "most": most, "above": above, "below": below}
    metadata = {name: bound for name, bound in bounds.items() if bound is not None}
    return dataclasses.field(default=default, metadata={"help": help, **metadata})
