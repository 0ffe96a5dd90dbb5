"""Kills a training command at random moments, and checks that nothing comes of it.

    python -m benchmarks kills [--kills=20] [--seed=0]

After each SIGKILL the same command runs again. The finished run must have the weights,
history and metrics of an unbroken one, bit for bit. The run has penalty trials, a fit
and a refit, with dropout, SymCL and a schedule, and saves so often that many kills land
in a save.
"""

import hashlib
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
import numpy as np
from absl import flags, logging
from flax import nnx

import jaxkg

SETTINGS = ["--model.dim=64", "--model.dropout=0.1", "--train.epochs=70"]
SETTINGS += ["--train.regime=shared", "--train.negatives=16", "--train.batch_size=32"]
SETTINGS += ["--train.checkpoint_seconds=0.1", "--train.patience=100"]
SETTINGS += ["--symcl.weight=0.01"]
flags.DEFINE_integer("kills", 20, "How many times to kill it.")
flags.DEFINE_integer("seed", 0, "Seeds the moments.")


def outcome(folder: Path) -> str:
    run = jaxkg.load(folder)
    history = [{k: v for k, v in row.items() if k != "seconds"} for row in run.history]
    digest = hashlib.sha256(repr((history, run.metrics, run.settings)).encode())
    for array in jax.tree.leaves(nnx.state(run.answerer.model, nnx.Param)):
        digest.update(np.asarray(array).tobytes())
    return digest.hexdigest()[:16]


def attempt(out: Path, seconds: float | None = None) -> tuple[bool, str]:
    """Whether the command had to be killed, and the last thing that it said."""
    command = [
        sys.executable,
        "-m",
        "jaxkg",
        "train",
        "demo",
        f"--out={out}",
        *SETTINGS,
    ]
    try:
        done = subprocess.run(command, capture_output=True, timeout=seconds)
    except subprocess.TimeoutExpired as killed:  # By SIGKILL.
        return True, ["", *(killed.stderr or b"").decode().splitlines()][-1]
    # A kill may land after the run is finished, but before its process has ended.
    if done.returncode and b"holds a finished run" not in done.stderr:
        sys.exit(done.stderr.decode())
    return False, ""


def timed(out: Path) -> float:
    start = time.monotonic()
    attempt(out)
    return time.monotonic() - start


def main(_: list[str]) -> None:
    logging.set_verbosity(logging.WARNING)  # Orbax logs every read.
    rng, wanted = random.Random(flags.FLAGS.seed), flags.FLAGS.kills
    with tempfile.TemporaryDirectory() as scratch:
        unbroken = Path(scratch, "unbroken")
        whole, start_up = timed(unbroken), timed(unbroken)
        expected, kills, runs = outcome(unbroken), 0, 0
        latest = 2 * start_up + 2 * whole / wanted  # So that kills reach every stage.
        while kills < wanted:
            out, is_killed = Path(scratch, str(runs := runs + 1)), True
            while is_killed:
                seconds = rng.uniform(start_up / 2, latest) if kills < wanted else None
                is_killed, said = attempt(out, seconds)
                if is_killed:
                    kills += 1
                    print(f"Kill {kills} at {seconds:.1f} s: {said[:60]}", flush=True)
            print(f"Run {runs}: {(found := outcome(out))}; unbroken: {expected}.")
            if found != expected:
                sys.exit("They differ.")
    print(f"{kills} kills changed no bit.")
