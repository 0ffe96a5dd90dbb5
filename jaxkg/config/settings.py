"""All settings in one tree, and its flat form with dotted names."""

import dataclasses
import functools
import math
import numbers
import operator
import os
import typing
from collections.abc import Mapping
from dataclasses import dataclass, field
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple

from jaxkg.config.classes import ClassifierSettings
from jaxkg.config.data import DataSettings
from jaxkg.config.fields import setting
from jaxkg.config.graph import GraphSettings
from jaxkg.config.model import ModelSettings
from jaxkg.config.plugins import REGISTERED, load_plugins, own_settings
from jaxkg.config.text import TextSettings
from jaxkg.config.training import EvalSettings, SymclSettings, TrainSettings
from jaxkg.errors import JaxkgError, suggestion

# The settings that say how a file is read, and those that an update may change.
READING = (
    "data.columns",
    "data.header",
    "data.delimiter",
    "data.decimal",
    "data.dates",
)
UPDATABLE = (
    *READING,
    *("data.entities", "data.relations", "train.epochs", "train.max_steps"),
    *("train.batch_size", "train.learning_rate", "train.checkpoint_seconds"),
)
# How the names start of the settings that every kind of model reads.
SHARED = (
    *("seed", "data.", "symcl.", "train.epochs", "train.max_steps", "train.batch_size"),
    *("train.optimizer", "train.learning_rate", "train.schedule", "train.warmup_steps"),
    *("train.weight_decay", "train.clip_norm", "train.precision", "train.refit"),
    *("train.checkpoint_seconds", "train.tensorboard"),
)


@dataclass(frozen=True)
class Settings:
    seed: int = setting(0, "Seeds everything random.", least=0, below=2**31)
    data: DataSettings = field(default_factory=DataSettings)
    model: ModelSettings = field(default_factory=ModelSettings)
    graph: GraphSettings = field(default_factory=GraphSettings)
    text: TextSettings = field(default_factory=TextSettings)
    classifier: ClassifierSettings = field(default_factory=ClassifierSettings)
    train: TrainSettings = field(default_factory=TrainSettings)
    symcl: SymclSettings = field(default_factory=SymclSettings)
    eval: EvalSettings = field(default_factory=EvalSettings)
    # The (name, value) of each setting that a registered component brought.
    own: tuple[tuple[str, Any], ...] = ()

    def flat(self) -> dict[str, Any]:
        built_in = {name: operator.attrgetter(name)(self) for name in _built_in()}
        return built_in | dict(self.own)

    def updated(self, values: Mapping[str, Any]) -> "Settings":
        """A copy with `{"section.field": value}` applied, each value checked."""
        settings = self
        for name, value in checked(values).items():
            section, _, leaf = name.rpartition(".")
            if name not in _built_in():
                own = dict(settings.own) | {name: value}
                section, value = "own", tuple(sorted(own.items()))
            elif section:
                value = dataclasses.replace(getattr(settings, section), **{leaf: value})
            settings = dataclasses.replace(settings, **{section or leaf: value})
        return settings

    def options_of(self, component: str) -> dict[str, Any]:
        """The settings that were given for a registered component, by its keywords."""
        given = ((*name.rsplit(".", 1), value) for name, value in self.own)
        return {key: value for owner, key, value in given if owner == component}

    def encoder_options(self) -> dict[str, Any]:
        """The arguments for `jaxkg.nn.build_encoder`, but for its sizes."""
        return dataclasses.asdict(self.graph) | self.options_of(self.graph.encoder)

    def defaulted(self, values: Mapping[str, Any]) -> "Settings":
        """Like `updated`, but only for the settings that were left open."""
        current = self.flat()
        return self.updated({n: v for n, v in values.items() if current[n] is None})


_BOUNDS = {
    "least": (operator.ge, "at least"),
    "most": (operator.le, "at most"),
    "above": (operator.gt, "above"),
    "below": (operator.lt, "below"),
}
_TRUTHS = {
    "true": True,
    "yes": True,
    "1": True,
    "false": False,
    "no": False,
    "0": False,
}
_KINDS = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}


class Declaration(NamedTuple):
    """One setting, as its dataclass field declares it."""

    name: str
    kind: Any
    default: Any
    metadata: Mapping[str, Any]

    @property
    def choices(self) -> tuple[str, ...]:
        is_literal = typing.get_origin(self.kind) is Literal
        added = REGISTERED.get(self.name, ())
        return (*typing.get_args(self.kind), *added) if is_literal else ()

    def check(self, value: Any) -> Any:
        """Converts a flag's text or a Python value, or says what is wrong with it."""
        word = value if isinstance(value, str) else None  # A table has no plain ==.
        if self.default is None and (value is None or word == "auto"):
            return None
        if self.choices:
            if word not in self.choices:
                load_plugins()
            if word in self.choices:
                return word
            hint = suggestion(str(value), self.choices)
            raise self._refusal(value, f"one of {', '.join(self.choices)}", hint)
        try:
            converted = _convert(value, self.kind)
        except (ValueError, TypeError, KeyError):
            raise self._refusal(value, _KINDS.get(self.kind, "a list")) from None
        for bound, (holds, words) in _BOUNDS.items():
            if bound in self.metadata and not holds(converted, self.metadata[bound]):
                raise self._refusal(converted, f"{words} {self.metadata[bound]}")
        return converted

    def _refusal(self, value: Any, wanted: str, hint: str = "") -> JaxkgError:
        shown = f"a {type(value).__name__}" if "\n" in repr(value) else repr(value)
        return JaxkgError(f"{self.name} must be {wanted}, not {shown}.{hint}")


def _convert(value: Any, kind: Any) -> Any:
    if kind is bool:
        return _TRUTHS[str(value).lower()]
    if kind is str:
        return os.fspath(value)
    if kind in (int, float):
        if isinstance(value, bool) or not isinstance(value, str | numbers.Real):
            raise TypeError
        number = float(value)
        if not math.isfinite(number) or kind(number) != number:
            raise ValueError
        return kind(number)
    items = value.split(",") if isinstance(value, str) else value
    return tuple(str(item).strip() for item in items)


def declarations() -> dict[str, Declaration]:
    """Every setting, by its dotted name."""
    about = {"help": "A setting of that registered component."}
    return _built_in() | {
        name: Declaration(name, type(default), default, about)
        for name, default in own_settings().items()
        if name not in _built_in()
    }


def named(*starts: str) -> set[str]:
    """The built-in settings whose names start in one of these ways."""
    return {name for name in _built_in() if name.startswith(starts)}


def unread_outside(reads: tuple[str, ...], cause: str) -> dict[str, str]:
    """`cause`, for each built-in setting that is not among `named(*reads)`."""
    return dict.fromkeys(named("") - named(*reads), cause)


@functools.cache
def _built_in() -> dict[str, Declaration]:
    def declared(cls: Any, prefix: str) -> dict[str, Declaration]:
        found: dict[str, Declaration] = {}
        for entry in dataclasses.fields(cls):
            name, kind = prefix + entry.name, entry.type
            if dataclasses.is_dataclass(kind):
                found |= declared(kind, f"{name}.")
                continue
            if typing.get_origin(kind) in (UnionType, typing.Union):
                (kind,) = set(typing.get_args(kind)) - {NoneType}
            if entry.metadata:
                found[name] = Declaration(name, kind, entry.default, entry.metadata)
        return found

    return declared(Settings, "")


def checked(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Flattens nested or dotted settings, and checks each name and value."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        name = f"{prefix}{key}"
        if isinstance(value, Mapping):
            flat |= checked(value, f"{name}.")
            continue
        if name not in _built_in():
            load_plugins()
        if not (declared := _built_in().get(name) or declarations().get(name)):
            raise JaxkgError(f"There is no setting {name!r}.{nearest_setting(name)}")
        flat[name] = declared.check(value)
    return flat


def nearest_setting(wrong: str, *others: str) -> str:
    """A suggestion for a mistyped setting, or for one that lacks its section."""
    names = [name for name in declarations() if name.endswith(f".{wrong}")]
    if names:
        return f" Did you mean {' or '.join(map(repr, names))}?"
    return suggestion(wrong, [*declarations(), *others])
