"""Times jaxkg beside its peers, on a GPU if there is one, for docs/speed.md.

    python benchmarks/speed.py [--parts=steps,race] [--write]

Each part is a script here, which also runs alone and takes flags of its own. Use a
quiet machine, and `make benchmark-setup` for the peers.
"""

import platform
import subprocess
import sys
from importlib import metadata

from absl import app, flags
from harness import ROOT, fill, on_side

SCRIPTS = {
    "race": ["race.py"],
    "steps": ["steps.py"],
    "start": ["cold_start.py"],
    "operations": ["operations.py"],
    "encoding": ["text_encoding.py"],
    "towers": ["tower_step.py", "--batch_size=128"],
    "classes": ["classification_speed.py"],
}
PEERS = {
    "race": ["torch", "pykeen"],
    "steps": ["torch", "pykeen"],
    "encoding": ["torch", "transformers"],
    "towers": ["torch", "transformers"],
    "classes": ["torch", "torch-geometric"],
}

PARTS = flags.DEFINE_list("parts", list(SCRIPTS), "The parts to run.")
WRITE = flags.DEFINE_bool("write", False, "Put their tables into docs/speed.md.")
flags.register_validator("parts", set(SCRIPTS).issuperset, f"Choose from {[*SCRIPTS]}.")


def main(_: list[str]) -> None:
    hardware = on_side("ours.hardware")[0]
    for part in PARTS.value:
        packages = ["jax", "flax", *PEERS.get(part, [])]
        versions = ", ".join(f"{name} {metadata.version(name)}" for name in packages)
        script, *options = SCRIPTS[part]
        command = [sys.executable, ROOT / "benchmarks" / script, *options]
        command += [f"--plot={ROOT}/docs/race.png"] * (part == "race" and WRITE.value)
        tables = subprocess.check_output(command, text=True).strip()
        python = f"Python {platform.python_version()}"
        text = f"{tables}\n\nOn {hardware}; {python}, {versions}."
        print(f"\n{part}\n\n{text}", flush=True)
        if WRITE.value:
            fill(ROOT / "docs" / "speed.md", part, text)


if __name__ == "__main__":
    app.run(main)
