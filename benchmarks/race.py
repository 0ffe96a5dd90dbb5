"""Seconds from launch to a validation MRR, against compiled PyTorch and PyKEEN.

    python benchmarks/race.py [--data=wn18rr] [--plot=race.png]

jaxkg is the command with `configs/DATA/quick.toml`, and its clock includes its own
validations. A peer trains that recipe's ComplEx against all entities, and jaxkg ranks
its weights afterwards, off its clock. Nothing is compiled beforehand.

A falling rate gains most at its end. So each peer gets a course whose rate reaches zero
just as its time is up, at a multiple of jaxkg's.
"""

import math
import os
import re
import subprocess
import sys
import tempfile
import time

from absl import app, flags
from harness import JAXKG, ROOT, figure, markdown, on_side, uncached

from jaxkg.config.files import read_config, read_preset
from jaxkg.config.settings import Settings

TARGETS = {"fb15k-237": 0.305, "wn18rr": 0.45}
WHOLE_SPLIT = {"eval.sample": 10**9}

DATA = flags.DEFINE_list("data", list(TARGETS), "The datasets.")
ROUNDS = flags.DEFINE_integer("rounds", 3, "jaxkg's runs, each with another seed.")
_LIMIT = "Its time, as a multiple of jaxkg's. 0 leaves it out."
PEERS = {
    "Compiled PyTorch": ("compiled_torch.race", flags.DEFINE_float("torch", 4, _LIMIT)),
    "PyKEEN": ("pykeen_loops.race", flags.DEFINE_float("pykeen", 20, _LIMIT)),
}
PLOT = flags.DEFINE_string("plot", None, "A picture to draw the curves in.")

Curve = list[tuple[float, float]]  # Seconds from launch, and validation MRR.


def our_curve(data: str, seed: int) -> Curve:
    options = {"config": recipe(data), "seed": seed, **WHOLE_SPLIT}
    with tempfile.TemporaryDirectory() as scratch:
        command = [*JAXKG, "train", data, f"--out={scratch}/run"]
        command += [f"--{name}={value}" for name, value in options.items()]
        cold, launched = os.environ | uncached(f"{scratch}/compiled"), time.time()
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        with subprocess.Popen(command, env=cold, text=True, **pipes) as process:
            found = (re.search(r"validation MRR (\S+)", x) for x in process.stderr)
            curve = [(time.time() - launched, float(m[1])) for m in found if m]
    assert not process.returncode, command
    return curve


def their_curve(data: str, side: str, seconds: float) -> Curve:
    preset, given = read_config(recipe(data))
    settings = Settings().updated(read_preset(preset) | given | WHOLE_SPLIT)
    precision = on_side("ours.fastest_precision")[0]
    settings = settings.updated({"train.precision": precision})
    snapshots = on_side(side, data, settings, time.time(), seconds)[0]
    times, tables = zip(*snapshots, strict=True)
    scores = on_side("ours.validate", data, settings, tables)[0]
    return list(zip(times, scores, strict=True))


def recipe(data: str) -> str:
    return str(ROOT / "configs" / data / "quick.toml")


def reached(curve: Curve, target: float) -> float:
    return min((when for when, score in curve if score >= target), default=math.inf)


def draw(curves: dict[str, dict[str, Curve]], path: str) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator

    picture = Figure(figsize=(9, 3.2), dpi=120, layout="constrained")
    panels = picture.subplots(1, len(curves), squeeze=False)[0]
    for panel, (data, own) in zip(panels, curves.items(), strict=True):
        for name, curve in own.items():
            panel.plot(*zip(*curve, strict=True), "o-", markersize=3, label=name)
        panel.axhline(TARGETS[data], color="gray", linewidth=0.8, linestyle=":")
        panel.set(title=data, xscale="log", xlabel="Seconds from launch", ylim=0)
        panel.xaxis.set_major_formatter("{x:,g}")
        panel.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        panel.set_xticks([], minor=True)
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("Validation MRR")
    panels[0].legend(frameon=False, fontsize="small", loc="lower left")
    picture.savefig(path)


def median_curve(data: str) -> Curve:
    tries = [our_curve(data, seed) for seed in range(ROUNDS.value)]
    print(data, tries, file=sys.stderr, flush=True)
    curve = sorted(tries, key=lambda c: reached(c, TARGETS[data]))[len(tries) // 2]
    if math.isinf(reached(curve, TARGETS[data])):
        sys.exit(f"jaxkg did not reach {TARGETS[data]} on {data}.")
    return curve


def main(_: list[str]) -> None:
    curves, rows = {data: {"jaxkg": median_curve(data)} for data in DATA.value}, []
    for data, own in curves.items():
        target = TARGETS[data]
        ours = reached(own["jaxkg"], target)
        for name, (side, multiple) in PEERS.items():
            if multiple.value:
                own[name] = their_curve(data, side, multiple.value * ours)
                print(data, name, own[name], file=sys.stderr, flush=True)
        for name, curve in own.items():
            seconds, (end, _) = reached(curve, target), curve[-1]
            outcome = "Not reached in " if math.isinf(seconds) else "Reached by "
            seconds, best = min(seconds, end), max(score for _, score in curve)
            result = f"{outcome}{figure(seconds)} s", seconds / ours, f"{best:.3f}"
            rows.append([f"{data}, {target}", name, *result])
    print(markdown(["Graph and MRR", "", "Result", "Times jaxkg's", "Best MRR"], rows))
    if PLOT.value:
        draw(curves, PLOT.value)


if __name__ == "__main__":
    app.run(main)
