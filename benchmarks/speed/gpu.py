"""Runs the figures that want a GPU, the most useful first, in resumable pieces.

    python -m benchmarks gpu FOLDER [--minutes=9] [--shrunk]

Each call stops when its time is up, and the next goes on from there, within the run
that was interrupted. FOLDER keeps each finished piece's output as NAME.txt. A timed
piece that is interrupted starts again. `--shrunk` tries every piece on any machine.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
from absl import app, flags

from benchmarks.harness import JAXKG, ROOT

MINUTES = flags.DEFINE_float("minutes", 9, "This call's time.")
SHRUNK = flags.DEFINE_bool("shrunk", False, "A tiny graph, and a step for each run.")
ONLY = flags.DEFINE_list("only", None, "The pieces to run. Default: all.")
SWEEPS = (
    *("symcl-simkgc", "inductive-all", "symcl-links"),
    *("link-baselines", "inductive-ablations"),
)
_SAVING_SECONDS = 30


def pieces(folder: Path, shrunk: bool) -> dict[str, list]:
    benchmark = [sys.executable, "-m", "benchmarks"]
    data = "nations" if shrunk else "fb15k-237"
    short = ["--train.max_steps=1", "--model.dim=8"] * shrunk
    run = folder / "default"
    found = {
        "default": [*benchmark, "race", f"--data={data}", "--sides="],
        "peers": [*benchmark, "race", f"--data={data}", "--sides=torch"],
        "steps": [*benchmark, "steps", f"--data={data}", "--only=shared,floor"],
        "saved": [*JAXKG, "train", data, f"--out={run}", *short],
        "loaded-on-cpu": ["env", "JAX_PLATFORMS=cpu", *JAXKG, "evaluate", run],
    }
    for name in SWEEPS[2:3] if shrunk else SWEEPS:
        file = ROOT / "configs" / "sweeps" / f"{name}.toml"
        found[name] = [*JAXKG, "sweep", file, f"--out={folder / name}", *short]
        found[name] += ["--only=wn18rr/distmult", "--seeds=1"] * shrunk
        found[name] += ["--grid=symcl.weight=0"] * shrunk
    return found


def finished(command: list, output: Path, seconds: float) -> bool:
    """Stops it as a preemption would, so that a training run saves first."""
    cache = {"JAXKG_CACHE": os.environ.get("JAXKG_CACHE", str(output.parent / "cache"))}
    options = {"stdout": subprocess.PIPE, "cwd": ROOT, "env": os.environ | cache}
    with psutil.Popen(list(map(str, command)), **options) as process:
        try:
            printed = process.communicate(timeout=seconds)[0]
        except subprocess.TimeoutExpired:
            family = [process, *process.children(recursive=True)]
            for member in family:
                member.terminate()
            for member in psutil.wait_procs(family, _SAVING_SECONDS)[1]:
                member.kill()
            return False
    if process.returncode:
        sys.exit(f"{output.stem} failed. To skip it, name the others with --only.")
    output.write_bytes(printed)
    print(output.stem, printed.decode(), sep="\n", flush=True)
    return True


def main(argv: list[str]) -> None:
    if len(argv) != 2:
        raise app.UsageError("Give the folder that keeps the results.")
    (folder := Path(argv[1]).resolve()).mkdir(parents=True, exist_ok=True)
    end = time.monotonic() + 60 * MINUTES.value
    for name, command in pieces(folder, SHRUNK.value).items():
        output = folder / f"{name}.txt"
        is_due = not output.exists() and name in (ONLY.value or [name])
        if is_due and not finished(command, output, end - time.monotonic()):
            print(f"Stopped in {name}. Repeat the command to go on.")
            return
    print("All pieces are done.")
