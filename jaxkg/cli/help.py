"""Help text."""

import textwrap
from collections.abc import Mapping

from jaxkg.cli.flags import JOINING, Command
from jaxkg.config.files import preset_names
from jaxkg.config.settings import declarations


def overview(commands: Mapping[str, Command]) -> str:
    lines = [f"  {name:<10}{command.run.__doc__}" for name, command in commands.items()]
    return "\n".join(
        [
            "jaxkg completes knowledge graphs.\n",
            "Usage: jaxkg COMMAND ...\n",
            *lines,
            "\nStart with `jaxkg train demo`. `jaxkg COMMAND --help` lists its flags.",
        ]
    )


def usage(name: str, command: Command) -> str:
    return f"Usage: jaxkg {name} {command.arguments} [--flag=value ...]"


def command_help(name: str, command: Command) -> str:
    options = {**command.options, **JOINING}
    entries = {f"--{flag}": option.help for flag, option in options.items()}
    if "preset" in command.options:
        entries["--preset"] += f" One of {', '.join(preset_names())}."
    for setting in command.setting_names():
        declared = declarations()[setting]
        value = "|".join(declared.choices) or declared.default
        flag = f"--{setting}" if value is None else f"--{setting}={value}"
        entries[flag] = declared.metadata["help"]
    entries["--flagfile"] = "A file of further flags, one a line."
    indent = " " * 6
    lines = [
        f"  {flag}\n"
        + textwrap.fill(text, 88, initial_indent=indent, subsequent_indent=indent)
        for flag, text in entries.items()
    ]
    return "\n".join([f"{usage(name, command)}\n\n{command.run.__doc__}\n", *lines])
