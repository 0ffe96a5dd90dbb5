"""Test accuracy, time and memory of presets, each run as a user runs it.

    python benchmarks/accuracy.py --data=umls,codex-s --presets=rotate,hake
    python benchmarks/accuracy.py --data=cn-82k -- --symcl.weight=0.1

Every run is a new `jaxkg train` process with no compiled programs cached. Flags after
`--` go to it. The output is a Markdown table.
"""

import json
import subprocess
import tempfile
from pathlib import Path

from absl import app, flags
from harness import JAXKG, run_cold

_DATA = flags.DEFINE_list("data", ["umls"], "Datasets.")
_PRESETS = flags.DEFINE_list("presets", ["default"], "Presets; default names none.")
_KEEP = flags.DEFINE_string("keep", None, "A folder to keep the runs in.")


def measure(data: str, preset: str, extra: list[str]) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(_KEEP.value or scratch, f"{Path(data).name}-{preset}")
        command = [*JAXKG, "train", data, f"--out={out}"]
        command += ["--json", "--overwrite", *extra]
        command += [] if preset == "default" else [f"--preset={preset}"]
        try:
            seconds, gib, printed = run_cold(*command)
        except subprocess.CalledProcessError:
            return [data, preset, "failed"]
    metrics = json.loads(printed)
    test = metrics["test"]
    figures = [metrics["valid"]["mrr"], test["mrr"], test["hits@1"], test["hits@10"]]
    figures += [test["unseen"]["mrr"], test["baseline"]["mrr"]]
    shown = ["" if figure is None else f"{figure:.4f}" for figure in figures]
    return [data, preset, *shown, f"{seconds:.0f}", f"{gib:.1f}"]


def main(argv: list[str]) -> None:
    header = "Data|Preset|Valid MRR|MRR|Hits@1|Hits@10|Unseen|Baseline|Seconds|GiB"
    print("|", header.replace("|", " | "), "|\n" + "|---" * 10 + "|")
    for data in _DATA.value:
        for preset in _PRESETS.value:
            print("|", " | ".join(measure(data, preset, argv[1:])), "|", flush=True)


if __name__ == "__main__":
    app.run(main)
