"""The default, from launch to exit, against the last release and against peers.

    python -m benchmarks race [--data=wn18rr] [--sides=rules,release,torch,pykeen]

Every side starts with nothing compiled. jaxkg's clock includes its validation, its
calibration and the ranking of both held-out splits.

A peer trains the default's ComplEx at twice the width, for as long as the default took
in all. Off its clock, shorter trials choose its rate on validation, and jaxkg ranks its
weights. PyTorch has jaxkg's own method, and PyKEEN scores against all entities.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from absl import flags

from benchmarks.harness import JAXKG, ROOT, line, markdown, on_side, run_cold

RELEASE = "d77309c"
PEERS = {
    "torch": ("Compiled PyTorch, same method", "shared_torch.race"),
    "pykeen": ("PyKEEN", "pykeen_loops.race"),
}
RATES, TRIAL_SHARE = (0.1, 0.3, 0.9), 0.1

DATA = flags.DEFINE_list("data", ["fb15k-237", "wn18rr", "codex-s", "demo"], "Graphs.")
SIDES = flags.DEFINE_list("sides", ["rules", "release", *PEERS], "Beside the default.")


def command(data: str, *options: str, source: Path = ROOT) -> tuple[float, float]:
    """Its seconds and test MRR."""
    with tempfile.TemporaryDirectory() as scratch:
        options = f"--out={scratch}/run", "--json", *options
        seconds, _, printed = run_cold(*JAXKG, "train", data, *options, source=source)
    return seconds, json.loads(printed)["test"]["mrr"]


def release(data: str) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        files = subprocess.check_output(["git", "archive", RELEASE, "jaxkg"], cwd=ROOT)
        subprocess.run(["tar", "x", "-C", folder], input=files, check=True)
        subprocess.run([sys.executable, "-m", "compileall", "-q", folder], check=True)
        return command(data, source=Path(folder))


def peer(data: str, side: str, seconds: float) -> tuple[float, float]:
    base = on_side("ours.settings_for_peer", data, side.startswith("pykeen"))[0]
    tries = [base.updated({"train.learning_rate": rate}) for rate in RATES]
    # A trial's clock starts at its first step.
    tables = on_side(side, data, tries, None, TRIAL_SHARE * seconds)[0]
    scores = on_side("ours.mrrs", data, base, "valid", tables)[0]
    print(data, side, dict(zip(RATES, scores, strict=True)), file=sys.stderr)
    best = tries[scores.index(max(scores))]
    tables = on_side(side, data, [best], time.time(), seconds)[0]
    return seconds, on_side("ours.mrrs", data, base, "test", tables)[0][0]


def main(_: list[str]) -> None:
    print(markdown(["Graph", "Side", "Seconds", "Times the default's", "Test MRR"], []))
    for data in DATA.value:
        own = command(data)
        for side in ["default", *SIDES.value]:
            if side == "default":
                name, (seconds, mrr) = "The default", own
            elif side == "release":
                name, (seconds, mrr) = f"The default of {RELEASE}", release(data)
            elif side in PEERS:
                name, (seconds, mrr) = (
                    PEERS[side][0],
                    peer(data, PEERS[side][1], own[0]),
                )
            else:
                name = f"`--preset={side}`"
                seconds, mrr = command(data, f"--preset={side}")
            row = [data, name, seconds, seconds / own[0], f"{mrr:.3f}"]
            print(line(row), flush=True)
