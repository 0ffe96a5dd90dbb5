"""The values that a sweep tries, and the variants that they make."""

import hashlib
import itertools
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from jaxkg.config.files import read_preset
from jaxkg.config.settings import declarations, nearest_setting
from jaxkg.errors import JaxkgError

BASE = "base"  # The variant that changes nothing.
SPLIT = "data.seed"  # Results are pooled over its values, and never compared.
_LONGEST_NAME = 120

Values = dict[str, Any]  # A variant's value for each field that it changes.


class Range(NamedTuple):
    """Numbers for a search to draw from, written `low..high`."""

    low: Any
    high: Any


Grid = dict[str, list[Any] | Range]


def checked_grids(grids: Any) -> list[Grid]:
    """From one mapping of fields to values, or from a list of them."""
    listed = grids if isinstance(grids, list | tuple) else [grids]
    if not listed or not all(isinstance(grid, Mapping) for grid in listed):
        raise JaxkgError(
            "A grid gives fields their values, as in {'symcl.weight': [0, 0.01]}."
        )
    return [_checked(grid) for grid in listed]


def _checked(grid: Mapping[str, Any], prefix: str = "") -> Grid:
    axes: Grid = {}
    for key, values in grid.items():
        field = f"{prefix}{key}"
        if isinstance(values, Mapping):
            axes |= _checked(values, f"{field}.")
        else:
            axes[field] = _axis(field, values)
    return axes


def _axis(field: str, given: Any) -> list[Any] | Range:
    if isinstance(given, str):
        given = [value.strip() for value in given.split(",")]
    values = list(given) if isinstance(given, Iterable) else [given]
    if not values or "" in values:
        raise JaxkgError(f"The grid lacks a value for {field}. Write {field}=V1,V2.")
    if field == "seed":
        raise JaxkgError("Seeds are not part of the grid. Use --seeds=N.")
    if field == "preset":
        for name in values:
            read_preset(str(name))
        return list(dict.fromkeys(values))
    if field not in declarations():
        hint = nearest_setting(field, "preset")
        raise JaxkgError(f"The grid names {field!r}, which is not a setting.{hint}")
    declared = declarations()[field]
    low, dots, high = str(values[0]).partition("..")
    if not (dots and len(values) == 1 and declared.kind in (int, float)):
        return list(dict.fromkeys(map(declared.check, values)))
    ends = Range(declared.check(low), declared.check(high))
    if None in ends or ends.low >= ends.high:
        raise JaxkgError(f"{field}={values[0]} must go from a number to a higher one.")
    return ends


def size(grid: Grid) -> float:
    """How many variants it has; infinite with a range."""
    return math.prod(
        math.inf if isinstance(axis, Range) else len(axis) for axis in grid.values()
    )


def variants(grids: Sequence[Grid]) -> dict[str, Values]:
    """Every combination within each grid, once, by a name that suits a folder."""
    combinations = (
        dict(zip(grid, values, strict=True))
        for grid in grids
        for values in itertools.product(*grid.values())
    )
    return {variant_name(values): values for values in combinations}


def spelled(value: Any) -> str:
    """The value as it is written in a flag."""
    if isinstance(value, list | tuple):
        return ",".join(value)
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, bool):
        return str(value).lower()
    return "auto" if value is None else str(value)


def variant_name(values: Values) -> str:
    """Also its folder. Fields are sorted, so it has the same name in any grid."""
    name = ",".join(f"{field}={spelled(values[field])}" for field in sorted(values))
    safe = re.sub(r"[^\w.,=+-]", "_", name, flags=re.ASCII)[:_LONGEST_NAME]
    if safe == name:
        return name or BASE
    return f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
