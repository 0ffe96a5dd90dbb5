"""Trains the CPU recipes, and fills the link tables of docs/results.md.

    python -m benchmarks papers results/ [--only=wn18rr/hake,*/rgcn] [--seeds=3]

The folder keeps each run's test ranks, so a repeated command trains only what is new.
Table 5's models are trained with and without SymCL, from the same seeds.
"""

import time
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
from absl import app, flags
from scipy import stats

import jaxkg
from benchmarks.harness import ROOT, fill, markdown
from jaxkg.config.files import read_config, read_preset, read_published
from jaxkg.config.settings import Settings
from jaxkg.families.embeddings.family import Embeddings

DATASETS = {"wn18rr": "WN18RR", "fb15k-237": "FB15k-237"}
TABLE_5 = ("transe", "hake", "distmult", "complex-dura", "rgcn", "compgcn")
TABLE_6 = ("rotate", "quate", "duale", "rescal", "complex", "conve", "sacn", "kbgat")
ONLY = flags.DEFINE_list("only", ["*"], "Patterns of the DATASET/MODEL to train.")
SEEDS = flags.DEFINE_integer("seeds", 1, "Runs of each.")
ALPHA = flags.DEFINE_float("alpha", 0.01, "SymCL's weight.")

Record = dict[str, np.ndarray]


def recipe(group: str) -> Path:
    return ROOT / "configs" / f"{group}-cpu.toml"


def train(group: str, alpha: float, seed: int, path: Path) -> None:
    preset, given = read_config(recipe(group))
    changes = {"symcl.weight": alpha, "seed": seed}
    settings = Settings().updated(read_preset(preset) | given | changes)
    data, started = jaxkg.load_dataset(group.partition("/")[0]), time.process_time()
    family = Embeddings(Embeddings.choose(settings, data), data)
    ranker = family.bind(family.fit()[0])
    valid, test = (
        1 / family.evaluator.of_split(split).ranks(ranker, getattr(data, split)).mean
        for split in ("valid", "test")
    )
    seconds = time.process_time() - started
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, reciprocal_ranks=test, valid=valid.mean(), seconds=seconds)


def records(folder: Path, group: str, alpha: float) -> dict[str, Record]:
    """The finished runs, by seed."""
    paths = folder.glob(f"{group}-{alpha:g}-*.npz")
    return {path.stem.rpartition("-")[2]: dict(np.load(path)) for path in paths}


def shown(value: float, form: str = ".3f") -> str:
    return format(value, form).replace("0.", ".", 1).replace("-", "−")


def accuracy(folder: Path, group: str) -> list[str]:
    paper, runs = read_published(recipe(group))["mrr"], records(folder, group, 0)
    if not runs:
        return [shown(paper), "not measured", "", ""]
    mrr = np.mean([run["reciprocal_ranks"].mean() for run in runs.values()])
    minutes = np.mean([run["seconds"] for run in runs.values()]) / 60
    return [shown(paper), shown(mrr), f"{mrr / paper:.1%}", f"{minutes:.1f}"]


def gain(folder: Path, group: str) -> list[object]:
    """Its 95% interval is over seeds or, with under three, over the test triples."""
    paper = read_published(recipe(group))
    row: list[object] = [group, shown(paper["symcl"]["mrr"] - paper["mrr"], "+.3f")]
    off, on = (records(folder, group, alpha) for alpha in (0, ALPHA.value))
    if not (seeds := sorted(off.keys() & on.keys())):
        return [*row, "not measured", "", "", ""]
    gains = np.array(
        [on[s]["reciprocal_ranks"] - off[s]["reciprocal_ranks"] for s in seeds]
    )
    if len(seeds) >= 3:
        low, high = stats.ttest_1samp(gains.mean(axis=1), 0).confidence_interval()
    else:
        by_triple = gains.reshape(2 * len(seeds), -1).mean(axis=0)  # Over both sides.
        rng = np.random.default_rng(0)
        means = [rng.choice(by_triple, len(by_triple)).mean() for _ in range(2000)]
        low, high = np.quantile(means, [0.025, 0.975])
    verdict = "holds" if low > 0 else "fails" if high < 0 else "within noise"
    interval = " to ".join(shown(end, "+.4f") for end in (low, high))
    return [*row, shown(gains.mean(), "+.4f"), interval, len(seeds), verdict]


def main(argv: list[str]) -> None:
    if len(argv) != 2:
        raise app.UsageError("Give the folder that keeps the runs' ranks.")
    folder, models = Path(argv[1]), TABLE_5 + TABLE_6
    paired = [f"{data}/{model}" for data in DATASETS for model in TABLE_5]
    for group in (f"{data}/{model}" for data in DATASETS for model in models):
        if any(fnmatch(group, pattern) for pattern in ONLY.value):
            for seed in range(SEEDS.value):
                for alpha in (0, ALPHA.value) if group in paired else (0,):
                    if not (path := folder / f"{group}-{alpha:g}-{seed}.npz").exists():
                        train(group, alpha, seed, path)

    page, headers = ROOT / "docs" / "results.md", ["Model"]
    for name in DATASETS.values():
        headers += [f"{name}, paper", "Ours", "Share", "Minutes"]
    rows = [
        [model, *(c for data in DATASETS for c in accuracy(folder, f"{data}/{model}"))]
        for model in models
    ]
    fill(page, "accuracy", markdown(headers, rows))
    headers = ["", "Paper's gain", "Ours", "95% interval", "Seeds", "Claim of a gain"]
    fill(page, "symcl", markdown(headers, [gain(folder, group) for group in paired]))
