"""Test accuracy, time and memory of presets, each run as a user runs it.

    python -m benchmarks presets --data=umls,codex-s --presets=rotate,hake
    python -m benchmarks presets --data=cn-82k -- --symcl.weight=0.1

Every run is a new `jaxkg train` process with no compiled programs cached. Flags after
`--` go to it. The output is a Markdown table.
"""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from absl import flags

import jaxkg
from benchmarks.harness import JAXKG, run_cold

_DATA = flags.DEFINE_list("data", ["umls"], "Datasets.")
_PRESETS = flags.DEFINE_list("presets", ["default"], "Presets; default names none.")
_KEEP = flags.DEFINE_string("keep", None, "A folder to keep the runs in.")
_RESPLIT = flags.DEFINE_bool("resplit", False, "Draw the splits again, uniformly.")


def resplit(data: str, folder: Path) -> str:
    """Splits of the same sizes, with no regard for which pairs are linked."""
    dataset = jaxkg.load_dataset(data)
    pooled = np.vstack([dataset.test, dataset.valid, dataset.train])
    sizes = np.cumsum([len(dataset.test), len(dataset.valid)])
    parts = np.split(np.random.default_rng(0).permutation(pooled), sizes)
    for name, triples in zip(("test", "valid", "train"), parts, strict=True):
        np.savetxt(folder / f"{name}.tsv", triples, "e%d\tr%d\te%d")
    return str(folder)


def measure(data: str, preset: str, extra: list[str]) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(_KEEP.value or scratch, f"{Path(data).name}-{preset}")
        (splits := Path(scratch, "splits")).mkdir()
        source = resplit(data, splits) if _RESPLIT.value else data
        command = [*JAXKG, "train", source, f"--out={out}"]
        command += ["--json", "--overwrite", *extra]
        command += [] if preset == "default" else [f"--preset={preset}"]
        before = sum(os.times()[2:4])
        try:
            seconds, gib, printed = run_cold(*command)
        except subprocess.CalledProcessError:
            return [data, preset, "failed"]
    cpu, metrics = sum(os.times()[2:4]) - before, json.loads(printed)
    test = metrics["test"]
    figures = [metrics["valid"]["mrr"], test["mrr"], test["hits@1"], test["hits@10"]]
    figures += [test.get(x, {}).get("mrr") for x in ("vectors", "unseen", "baseline")]
    shown = ["" if figure is None else f"{figure:.4f}" for figure in figures]
    return [data, preset, *shown, f"{seconds:.0f}", f"{cpu:.0f}", f"{gib:.1f}"]


def main(argv: list[str]) -> None:
    header = "Data|Preset|Valid MRR|MRR|Hits@1|Hits@10|Vectors|Unseen|Baseline|Seconds"
    header += "|CPU seconds|GiB"
    print("|", header.replace("|", " | "), "|\n" + "|---" * 12 + "|")
    for data in _DATA.value:
        for preset in _PRESETS.value:
            print("|", " | ".join(measure(data, preset, argv[1:])), "|", flush=True)
