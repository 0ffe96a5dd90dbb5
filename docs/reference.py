"""Writes reference.md from the commands, the settings and the docstrings.

python docs/reference.py
"""

import functools
import inspect
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jaxkg
from jaxkg import cluster, graph, nn, ranking, training
from jaxkg.cli.flags import JOINING, Command, Option
from jaxkg.cli.main import COMMANDS
from jaxkg.config.files import preset_names
from jaxkg.config.settings import Declaration, declarations
from jaxkg.reports.inspection_tables import Inspection
from jaxkg.reports.page import Page
from jaxkg.results.metrics import Metrics, Result
from jaxkg.results.rows import Rows
from jaxkg.runs.class_run import ClassRun
from jaxkg.runs.link_run import LinkRun
from jaxkg.runs.run import Run
from jaxkg.server.serving import Server
from jaxkg.sweeps.results import SweepResults

PAGE = Path(__file__).with_suffix(".md")
RETURNED = (
    Run,
    LinkRun,
    ClassRun,
    Rows,
    Result,
    Metrics,
    Inspection,
    SweepResults,
    Page,
    Server,
)
_VALUES = {str: "=TEXT", int: "=N", float: "=X", bool: "", list: "=TEXT"}
_KINDS = {int: "integer", float: "number", bool: "true, false", str: "text"}
_BOUNDS = {"least": "≥", "above": ">", "most": "≤", "below": "<"}
_USES = Counter(flag for c in COMMANDS.values() for flag in c.options.items())
_SHARED = [flag for flag, uses in _USES.items() if uses > 1]
# Arguments whose docstrings say more than the flags of the same name do.
_BEYOND_FLAGS = {"candidates", "graph", "grid", "only", "out", "queries"}


def page() -> str:
    parts = [
        "# Reference",
        "[Commands](#commands) · [Settings](#settings) · [Python](#python)",
        "`python docs/reference.py` writes this page from the code.",
        "## Commands",
        "Every command takes `--help`, `--flagfile=FILE` with one flag a line, and "
        "these flags for [many processes](cloud.md#many-processes):",
        _flags(JOINING.items()),
        "These flags are shared by the commands that name them:",
        _flags(_SHARED),
        *(_command(name, command) for name, command in COMMANDS.items()),
        "## Settings",
        "A setting is a flag (`--model.dim=256`), a key of a `--config` file, or an "
        "entry of `settings` in Python. `auto` means that jaxkg chooses, or that the "
        "feature is unused. A list is written with commas. A preset goes over these "
        "defaults; each is a file in [`jaxkg/presets/`](../jaxkg/presets):",
        f"{_listed(preset_names())}.",
        *_settings(),
        "## Python",
        "`train` and `load` return a [`LinkRun`](#linkrun) or a "
        "[`ClassRun`](#classrun). Either has the attributes `preset`, `settings`, "
        "`metrics`, `dataset` and `refitted`. An argument that is not described "
        "means what the command's flag of that name does.",
        *(_entry(f"jaxkg.{name}", getattr(jaxkg, name)) for name in _functions_first()),
        _entry("jaxkg.cluster.join", cluster.join),
        *(_entry(cls.__name__, cls) for cls in RETURNED),
        "## Library",
        *(
            _entry(f"{package.__name__}.{name}", getattr(package, name))
            for package in (graph, nn, training, ranking)
            for name in package.__all__
            if not name.isupper() and (package, name) != (nn, "Scorer")
        ),
    ]
    return "\n\n".join(parts) + "\n"


def _command(name: str, command: Command) -> str:
    parts = [f"### `jaxkg {name} {command.arguments}`", _doc(command.run)]
    if own := [flag for flag in command.options.items() if flag not in _SHARED]:
        parts.append(_flags(own))
    shared = [f"--{flag[0]}" for flag in command.options.items() if flag in _SHARED]
    notes = [f"Shared flags: {_listed(shared)}."] if shared else []
    if command.settings == ("",):
        notes.append("It takes every [setting](#settings).")
    elif command.settings:
        names = (start + "*" * start.endswith(".") for start in command.settings)
        notes.append(f"[Settings](#settings): {_listed(names)}.")
    return "\n\n".join(filter(None, [*parts, " ".join(notes)]))


def _flags(flags: Iterable[tuple[str, Option]]) -> str:
    rows = ([f"`--{name}{_VALUES[o.kind]}`", o.help] for name, o in flags)
    return _table(["Flag", "Meaning"], rows)


def _settings() -> Iterable[str]:
    sections: dict[str, list[list[str]]] = {}
    for name, setting in declarations().items():
        default = "auto" if setting.default is None else str(setting.default).lower()
        row = [f"`{name}`", default, _values(setting), setting.metadata["help"]]
        sections.setdefault(name.partition(".")[0], []).append(row)
    for section, rows in sections.items():
        yield f"### `{section}`"
        yield _table(["Setting", "Default", "Values", "Meaning"], rows)


def _values(setting: Declaration) -> str:
    bounds = (
        f"{sign} {setting.metadata[name]}"
        for name, sign in _BOUNDS.items()
        if name in setting.metadata
    )
    kind = _KINDS.get(setting.kind, "list")
    return _listed(setting.choices) or f"{kind} {', '.join(bounds)}".strip()


def _functions_first() -> list[str]:
    return sorted(jaxkg.__all__, key=lambda name: name[0].isupper())


def _entry(name: str, value: Any) -> str:
    if not inspect.isclass(value):
        return f"### `{_signature(name, value)}`\n\n{_doc(value)}"
    bases = [base.__name__ for base in value.__bases__ if base in RETURNED]
    if name.startswith("jaxkg.graph"):
        name = _signature(name, value.__init__)
    parts = [f"### `{name}`", _doc(value)]
    parts += [f"It also has all of [`{base}`](#{base.lower()})." for base in bases]
    for member, found in vars(value).items():
        if member[0] != "_" and _is_offered(value, found):
            signature = _signature(f".{member}", found)
            parts.append(f"**`{signature}`**\n\n{_doc(found)}".strip())
    return "\n\n".join(filter(None, parts))


def _is_offered(owner: type, member: Any) -> bool:
    """Without a docstring, most methods only refuse, override or serve jaxkg itself."""
    if inspect.isfunction(member):
        is_run = issubclass(owner, Run | Rows | Page) and owner is not Run
        return bool(member.__doc__) or is_run or owner is jaxkg.Scorer
    is_property = isinstance(member, property | functools.cached_property)
    return is_property and (bool(member.__doc__) or owner in RETURNED)


def _signature(name: str, value: Any) -> str:
    if inspect.isfunction(value):
        signature = inspect.signature(value)
        bare = [
            parameter.replace(annotation=parameter.empty)
            for parameter in signature.parameters.values()
            if parameter.name != "self"
        ]
        name += str(inspect.Signature(bare))
        if signature.return_annotation in RETURNED:
            name += f" -> {signature.return_annotation.__name__}"
    return name


def _doc(value: Any) -> str:
    """Its own docstring, with a list of the `Args:` that no flag describes."""
    text, _, arguments = inspect.cleandoc(value.__doc__ or "").partition("Args:\n")
    command = COMMANDS.get(getattr(value, "__name__", ""))
    flags = set(command.options if command else ()) - _BEYOND_FLAGS
    arguments = re.sub(r"\n {8}", " ", arguments)
    listed = (
        f"- `{names}`:{meaning}"
        for names, meaning in re.findall(r"^ {4}([\w, ]+):(.*)", arguments, re.M)
        if not flags.issuperset(names.split(", "))
    )
    return (text + "\n".join(listed)).strip()


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
