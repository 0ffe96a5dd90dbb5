"""Runs one benchmark, from the repository's root. With no name, lists them all.

    python -m benchmarks NAME [--help] [its flags]

Time things on a quiet machine. `make benchmark-setup` installs the peers.
"""

import ast
import importlib
import sys
from pathlib import Path

from absl import app

GROUPS = "accuracy", "speed", "scale"
FILES = {
    path.stem: path
    for group in GROUPS
    for path in sorted((Path(__file__).parent / group).glob("[!_]*.py"))
}


def listing() -> str:
    """From the files' own first lines, since importing some needs PyTorch."""
    lines = [__doc__]
    for name, path in FILES.items():
        text = ast.get_docstring(ast.parse(path.read_text("utf-8"))) or ""
        lines.append(f"{path.parent.name:9} {name:15} {text.splitlines()[0]}")
    return "\n".join(lines)


if __name__ == "__main__":
    name = sys.argv.pop(1) if len(sys.argv) > 1 else ""
    if name not in FILES:
        sys.exit(listing())
    module = importlib.import_module(f"benchmarks.{FILES[name].parent.name}.{name}")
    if "--help" in sys.argv:
        print(module.__doc__, app.FLAGS.module_help(module), sep="\n")
    else:
        app.run(module.main)
