"""absl flags, generated from the settings and from each command's options."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from absl import flags

from jaxkg.config.plugins import load_plugins
from jaxkg.config.settings import declarations, nearest_setting
from jaxkg.errors import JaxkgError, suggestion


class Option(NamedTuple):
    kind: type  # str, int, float, bool, or list for a flag that may be repeated.
    help: str


@dataclass(frozen=True)
class Command:
    """`run` takes the positional arguments, then each flag that was given, by name."""

    run: Callable[..., None]
    # As in the usage line. The last may be [OPTIONAL], or "..." to repeat one.
    arguments: str
    options: Mapping[str, Option] = field(default_factory=dict)
    # The prefixes of the settings that it takes, which arrive together as `settings`.
    settings: tuple[str, ...] = ()

    def setting_names(self) -> list[str]:
        if "" in self.settings:
            load_plugins()
        return [name for name in declarations() if name.startswith(self.settings)]


# Every command takes these.
JOINING = {
    "coordinator": Option(str, "For a job of many processes: process 0's HOST:PORT."),
    "processes": Option(int, "How many processes the job has."),
    "process_id": Option(int, "This one's number, from 0."),
    "cluster": Option(bool, "Take those three from Slurm, Kubernetes, MPI or a TPU."),
}
_DEFINERS: dict[type, Any] = {
    str: flags.DEFINE_string,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    bool: flags.DEFINE_boolean,
    list: flags.DEFINE_multi_string,
}


def parse(command: Command, argv: list[str]) -> tuple[list[str], dict, dict]:
    """The positional and keyword arguments for `command.run`; those of `JOINING`."""
    values = flags.FlagValues()
    kinds = {
        name: option.kind for name, option in {**command.options, **JOINING}.items()
    }
    for name in command.setting_names():
        # Settings convert and check their own text, with their own messages.
        kinds[name] = bool if declarations()[name].kind is bool else str
    for name, kind in kinds.items():
        _DEFINERS[kind](name, None, "", flag_values=values)
    try:
        arguments = values(["jaxkg", *argv])[1:]
    except flags.UnrecognizedFlagError as error:
        wrong = error.flagname
        takes_all = command.settings == ("",)
        hint = nearest_setting(wrong, *kinds) if takes_all else suggestion(wrong, kinds)
        raise JaxkgError(f"There is no flag --{wrong} here.{hint}") from None
    except flags.Error as error:
        raise JaxkgError(str(error)) from None
    given = {name: values[name].value for name in kinds if values[name].present}
    options = {name: given.pop(name) for name in command.options if name in given}
    joining = {name: given.pop(name) for name in JOINING if name in given}
    return (
        arguments,
        options | ({"settings": given} if command.settings else {}),
        joining,
    )
