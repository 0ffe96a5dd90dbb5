"""Settings in TOML files: presets, a user's `--config`, and a run's own record."""

import os
import tomllib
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


def read_config(path: str | os.PathLike[str]) -> tuple[str | None, dict[str, Any]]:
    """The preset that a file names at its top, if any, and its settings."""
    try:
        document = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
        preset = document.pop("preset", None)
        if not isinstance(preset, str | None):
            raise JaxkgError(f"preset must be a name in quotes, not {preset!r}.")
        return preset, checked(document)
    except OSError as error:
        raise JaxkgError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError as error:
        raise JaxkgError(f"{path}: {error}") from None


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
