"""A sweep file: datasets, recipes, a grid and seeds, so that a table is one command."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from jaxkg.config.files import reading_toml
from jaxkg.config.settings import checked
from jaxkg.errors import JaxkgError
from jaxkg.store.inputs import fetched
from jaxkg.sweeps.grid import Grid, checked_grids

_OPTIONS = {"preset": str, "metric": str, "seeds": int, "search": int}


class Source(NamedTuple):
    data: Any
    config: Path | None = None


class SweepFile(NamedTuple):
    sources: dict[str, Source]  # By the name of their group.
    grids: list[Grid]
    settings: dict[str, Any]
    options: dict[str, Any]


def read_sweep(data: Any) -> SweepFile:
    """Anything but a .toml file is data, and so a sweep of one group."""
    if not isinstance(data, str | os.PathLike) or Path(data).suffix.lower() != ".toml":
        return SweepFile({"": Source(data)}, [{}], {}, {})
    path = Path(fetched(data)).expanduser()
    with reading_toml(path) as document:
        datasets, configs = (_names(document, key) for key in ("datasets", "configs"))
        if not datasets:
            raise JaxkgError(
                'A sweep file lists its data, as in datasets = ["umls"]. To sweep over '
                "a config, give the data and then --config."
            )
        options = {key: document.pop(key) for key in _OPTIONS if key in document}
        for key, value in options.items():
            if type(value) is not _OPTIONS[key]:
                wanted = "a whole number" if _OPTIONS[key] is int else "in quotes"
                raise JaxkgError(f"{key} must be {wanted}, not {value!r}.")
        grids = checked_grids(document.pop("grid", {}))
        sources = _sources(datasets, configs, path.parent)
        return SweepFile(sources, grids, checked(document), options)


def _sources(
    datasets: list[str], configs: list[str], folder: Path
) -> dict[str, Source]:
    sources = {}
    for data in datasets:
        short = Path(data).resolve().name
        paths = [folder / config.replace("{data}", short) for config in configs]
        groups = [(f"{short}/{path.stem}", Source(data, path)) for path in paths]
        for name, source in groups or [(short, Source(data))]:
            if name in sources:
                raise JaxkgError(f"Two groups would be called {name}. Rename one file.")
            sources[name] = source
    return sources


def _names(document: dict[str, Any], key: str) -> list[str]:
    names = document.pop(key, [])
    if not isinstance(names, list) or not all(isinstance(n, str) for n in names):
        raise JaxkgError(f"{key} must be a list of names in quotes, not {names!r}.")
    return names
