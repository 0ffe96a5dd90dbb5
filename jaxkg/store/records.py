"""Reading a run's small text files, with a message for each kind of damage."""

import json
from typing import Any, NoReturn

from jaxkg.errors import JaxkgError
from jaxkg.store import migrations
from jaxkg.store.layout import FORMAT
from jaxkg.store.locations import Location

_RANKS = dict.fromkeys(("mrr", "hits@1", "hits@3", "hits@10", "mean_rank", "count"))
_SIDED = _RANKS | {"head": _RANKS, "tail": _RANKS}
_SCORES = dict.fromkeys(("accuracy", "macro_f1", "count"))
# The keys of each split's metrics, by the kind of run. "*" stands for every key.
METRIC_KEYS: dict[str, dict[str, Any]] = {
    "links": _SIDED
    | dict.fromkeys(("protocol", "filtered", "before_refit"))
    | {"unseen": _SIDED, "baseline": _RANKS}
    | {"relations": {"*": _SIDED}, "degrees": {"*": _RANKS}},
    "classes": _SCORES
    | dict.fromkeys(("unknown", "classes", "confusion", "before_refit"))
    | {"baseline": _SCORES | {"class": None}},
}
EPOCH_KEYS = {"*": dict.fromkeys(("epoch", "loss", "seconds"))}


class Damaged(JaxkgError):
    """What is stored cannot be read, now or later."""

    @classmethod
    def at(cls, path: Location, cause: object) -> "Damaged":
        return cls(f"{path} is damaged: {str(cause).rstrip('.')}.")


class Manifest(dict[str, Any]):
    """The content of run.json. Asking for a key that it lacks names the damage."""

    def __init__(self, path: Location, content: bytes) -> None:
        self._path = path
        super().__init__(parsed(path, content))
        for key, kind in {"format": int, "preset": str, "finished": bool}.items():
            if not isinstance(self.get(key), kind):
                self.__missing__(key)
            if self["format"] > FORMAT:
                raise JaxkgError(
                    f"{path.parent} has run format {self['format']}, from a newer "
                    f"jaxkg; this one reads up to {FORMAT}. Upgrade jaxkg."
                )
        if self["format"] == 1:
            self.update(migrations.manifest(self))

    def __missing__(self, key: str) -> NoReturn:
        raise Damaged.at(self._path, f"it has no {key}")


def parsed(path: Location, content: bytes | None, suffix: str = "") -> Any:
    """A .json file's dict, a .jsonl file's list of them, or any other file's text."""
    if content is None:
        raise Damaged.at(path, "it is missing")
    try:
        if (suffix or path.suffix) == ".json":
            return dict(json.loads(content))
        if path.suffix == ".jsonl":
            return [dict(json.loads(line)) for line in content.splitlines() if line]
        return content.decode().replace("\r\n", "\n")
    except (ValueError, TypeError) as error:
        raise Damaged.at(path, error) from None


def require_keys(path: Location, stored: Any, wanted: dict[str, Any]) -> None:
    stored = stored if isinstance(stored, dict) else {}
    keys = dict.fromkeys(stored, wanted["*"]) if "*" in wanted else wanted
    for key, inner in keys.items():
        if key not in stored:
            raise Damaged.at(path, f"{key} is missing")
        require_keys(path, stored[key], inner or {})
