"""Times training steps and test ranking against PyKEEN and compiled PyTorch.

    python benchmarks/steps.py [--only=complex,symcl] [--sides=jaxkg,PyKEEN]

Each side runs alone in a process of its own, on a GPU if there is one. A step's time
includes making its batch. It is the median of several rounds, after a first round
whose extra time, mostly compilation, is shown as the warm-up.
"""

import importlib
import multiprocessing
import os
import platform
import re
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from absl import app, flags
from sides.timing import Timing
from tabulate import tabulate

from jaxkg.config.data import DataSettings
from jaxkg.data.loading import load_dataset

CASES = {
    "complex": "ComplEx, dim 512, all entities, batch 1,024, N3, Adagrad",
    "symcl": "The same step with SymCL, K = 1, m = 10",
    "ranking": "Filtered ranks of the test set, ComplEx, dim 512",
    "rotate": "RotatE, dim 400, 64 negatives a query, batch 512, Adam",
    "conve": "ConvE, dim 200, KvsAll, batch 128, Adam",
    "compgcn": "CompGCN, dim 200, one layer, correlation, DistMult, batch 128, Adam",
}
SIDES = {"jaxkg": "ours", "PyTorch": "compiled_torch", "PyKEEN": "pykeen_loops"}

ONLY = flags.DEFINE_list("only", list(CASES), "The cases to time.")
CHOSEN_SIDES = flags.DEFINE_list("sides", list(SIDES), "The sides to time.")
DATA = flags.DEFINE_string("data", "fb15k-237", "The dataset.")
ROUNDS = flags.DEFINE_integer("rounds", 5, "Most timed rounds.", lower_bound=1)
flags.register_validator("only", set(CASES).issuperset, f"Choose from {[*CASES]}.")
flags.register_validator("sides", set(SIDES).issuperset, f"Choose from {[*SIDES]}.")

# By (case, side, variant); None for a trial that failed.
Results = dict[tuple[str, str, str], Timing | None]


def measure(side: str, data: str, cases: list[str], rounds: int) -> tuple[str, Results]:
    module = importlib.import_module(f"sides.{SIDES[side]}")
    dataset = load_dataset(data, DataSettings(), seed=0)
    results: Results = {}
    for case, variant, trial in module.trials(dataset, rounds):
        if case in cases:
            key = case, side, variant
            try:
                results[key] = trial()
            except Exception:  # One side running out of memory must not lose the rest.
                traceback.print_exc()
                results[key] = None
            print(*key, results[key], file=sys.stderr, flush=True)
    return module.describe(), results


def case_table(case: str, results: Results) -> str:
    """Each variant's time, also as a multiple of jaxkg's default."""
    timings = {key: timing for key, timing in results.items() if timing}
    against = "complex" if case == "symcl" else case
    ours = [t.seconds for key, t in timings.items() if key[:2] == (against, "jaxkg")]
    shown = {key[1:]: timing for key, timing in timings.items() if key[0] == case}
    rows = []
    for (side, variant), (seconds, warm_up) in shown.items():
        rivals = [t.seconds for key, t in shown.items() if key[0] == side]
        is_best = side != "jaxkg" and len(rivals) > 1 and seconds == min(rivals)
        ratio = seconds / ours[0] if ours else None
        name = f"{side}, {variant}" + " (its faster)" * is_best
        rows.append((name, 1000 * seconds, ratio, warm_up))
    headers = ["", "ms", "× jaxkg", "warm-up, s"]
    return tabulate(rows, headers, floatfmt=("", ",.3f", ".2f", ".1f"))


def processor() -> str:
    description = Path("/proc/cpuinfo")
    text = description.read_text() if description.exists() else ""
    named = re.search(r"model name\s*: (.*)", text)
    return f"{os.cpu_count()} cores of {named[1] if named else platform.machine()}"


def main(_: list[str]) -> None:
    # SymCL's cost is a share of jaxkg's plain step.
    cases = ONLY.value + ["complex"] * ("symcl" in ONLY.value)
    lines = [f"{DATA.value}; {processor()}; Python {platform.python_version()}"]
    results: Results = {}
    for side in CHOSEN_SIDES.value:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            asked = cases if side == "jaxkg" else ONLY.value
            job = process.submit(measure, side, DATA.value, asked, ROUNDS.value)
            versions, timings = job.result()
        lines.append(f"{side}: {versions}")
        results |= timings
    print(*lines, sep="\n")
    for case in dict.fromkeys(case for case, _, _ in results):
        print(f"\n{CASES[case]}\n{case_table(case, results)}")
    if failed := [" ".join(key) for key, timing in results.items() if not timing]:
        sys.exit(f"Failed: {'; '.join(failed)}.")


if __name__ == "__main__":
    app.run(main)
