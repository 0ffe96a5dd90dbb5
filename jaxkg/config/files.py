"""Settings in TOML files: presets, a user's `--config`, and a run's own record."""

import contextlib
import os
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tomli_w

from jaxkg.config.settings import Settings, checked
from jaxkg.errors import JaxkgError, suggestion

_PRESETS = Path(__file__).parent.parent / "presets"


def preset_names() -> list[str]:
    return sorted(path.stem for path in _PRESETS.glob("*.toml"))


def read_preset(name: str) -> dict[str, Any]:
    names = preset_names()
    if name not in names:
        raise JaxkgError(
            f"There is no preset {name!r}.{suggestion(name, names)} "
            f"The presets are {', '.join(names)}."
        )
    return read_config(_PRESETS / f"{name}.toml")[1]


def read_config(
    path: str | os.PathLike[str], _extending: tuple[Path, ...] = ()
) -> tuple[str | None, dict[str, Any]]:
    """The preset that a file names, if any, and its settings.

    Both go over those of the file that it `extends`.
    """
    with reading_toml(path) as document:
        preset, parent = (_name(document, key) for key in ("preset", "extends"))
        document.pop("published", None)
        settings = checked(document)
        if parent is None:
            return preset, settings
        chain = (*_extending, Path(path).resolve())
        if (base := Path(path).parent / parent).resolve() in chain:
            raise JaxkgError(f"extends = {parent!r} leads in a circle.")
        base_preset, inherited = read_config(base, chain)
        return preset or base_preset, inherited | settings


def read_published(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The figures that a recipe states for itself; they are never inherited."""
    with reading_toml(path) as document:
        published = document.get("published", {})
        tables = isinstance(published, dict) and [published, published.get("symcl", {})]
        if not tables or not all(isinstance(table, dict) for table in tables):
            raise JaxkgError("published and its symcl are tables, such as {mrr = 0.3}.")
        return published


@contextlib.contextmanager
def reading_toml(path: str | os.PathLike[str]) -> Iterator[dict[str, Any]]:
    """Yields a file's content, and names the file in any refusal of it."""
    try:
        yield tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise JaxkgError(f"Cannot read {path}: {error.strerror}.") from None
    except RecursionError:
        raise JaxkgError(f"{path} is nested too deeply to be settings.") from None
    except ValueError as error:
        raise JaxkgError(f"{path}: {error}") from None


def _name(document: dict[str, Any], key: str) -> str | None:
    name = document.pop(key, None)
    if not isinstance(name, str | None):
        raise JaxkgError(f"{key} must be a name in quotes, not {name!r}.")
    return name


def as_toml(preset: str, settings: Settings) -> str:
    """A file that `read_config` reads back to the same settings."""
    document: dict[str, Any] = {"preset": preset}
    overridden = read_preset(preset)
    for name, value in settings.flat().items():
        # TOML has no null, and leaving a key out would restore the preset's value.
        if value is not None or name in overridden:
            section, _, leaf = name.rpartition(".")
            table = document.setdefault(section, {}) if section else document
            table[leaf] = "auto" if value is None else value
    return tomli_w.dumps(document)
