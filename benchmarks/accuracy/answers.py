"""Measures whether answers come true: missing facts, planted errors, hard negatives.

    python -m benchmarks answers missing codex-s [--top=100,1000]
    python -m benchmarks answers audit codex-s [--planted=650]
    python -m benchmarks answers negatives codex-s [--nogiven]

`missing` hides a random tenth of all the facts, trains on a file of the rest, and
counts the hidden ones among the top suggestions. `audit` plants the dataset's false
triples among its facts. `negatives` tells its test triples from its false ones at a
base rate of a half. Times are CPU seconds.
"""

import contextlib
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags, logging

import jaxkg
from jaxkg.config.data import DataSettings
from jaxkg.data.loading import load_dataset

TOP = flags.DEFINE_list("top", "100,1000", "The lengths of list to measure.")
PLANTED = flags.DEFINE_integer("planted", 650, "How many false triples to plant.")
GIVEN = flags.DEFINE_boolean("given", True, "Train with the validation negatives.")
PRESET = flags.DEFINE_string("preset", None, "Default: as jaxkg chooses.")
CONFIG = flags.DEFINE_string("config", None, "A file of settings.")
SEED = flags.DEFINE_integer("seed", 0, "Of what is hidden or planted.")
KEEP = flags.DEFINE_string(
    "keep", None, "A folder to keep the run in, or reuse it from."
)

Triple = tuple[str, str, str]


def labelled(dataset: Any, ids: np.ndarray) -> list[Triple]:
    sides = dataset.entities, dataset.relations, dataset.entities
    columns = (side.take(column) for side, column in zip(sides, ids.T, strict=True))
    return list(zip(*columns, strict=True))


@contextlib.contextmanager
def timing(name: str) -> Iterator[None]:
    started = time.process_time()
    yield
    print(f"{name}: {time.process_time() - started:.0f} s")


def trained(folder: Path, **files: list[Triple]) -> Any:
    if (folder / "run/metrics.json").exists():
        return jaxkg.load(folder / "run")
    (data := folder / "data").mkdir(parents=True, exist_ok=True)
    for name, triples in files.items():
        lines = ("\t".join(triple) + "\n" for triple in triples)
        (data / f"{name}.tsv").write_text("".join(lines), encoding="utf-8")
    with timing("train"):
        options = {"preset": PRESET.value, "config": CONFIG.value}
        return jaxkg.train(data, folder / "run", **options)


def compare(rows: Any, wanted: list[Triple], name: str) -> None:
    members = set(wanted)
    found = [(row["head"], row["relation"], row["tail"]) in members for row in rows]
    for top in map(int, TOP.value):
        stated = np.mean([row["probability"] for row in rows[:top]])
        print(f"top {top}: stated {stated:.3f}, {name} {np.mean(found[:top]):.3f}")


def missing(dataset: Any, folder: Path, rng: np.random.Generator) -> None:
    facts = labelled(dataset, rng.permutation(np.unique(dataset.known, axis=0)))
    hidden, kept = facts[: len(facts) // 10], facts[len(facts) // 10 :]
    run = trained(folder, train=kept)
    with timing("predict"):
        rows = run.predict(top=max(map(int, TOP.value)))
    compare(rows, hidden, "hidden")


def audit(dataset: Any, folder: Path, rng: np.random.Generator) -> None:
    false = labelled(dataset, rng.permutation(dataset.known_false)[: PLANTED.value])
    run = trained(folder, train=labelled(dataset, dataset.known) + false)
    with timing("audit"):
        rows = run.audit(top=max(map(int, TOP.value)))
    compare(rows, false, "planted")


def negatives(dataset: Any, folder: Path, rng: np.random.Generator) -> None:
    files = {
        s: labelled(dataset, getattr(dataset, s)) for s in ("train", "valid", "test")
    }
    if GIVEN.value:
        files["valid_negatives"] = labelled(dataset, dataset.negatives["valid"])
    asked = files["test"] + labelled(dataset, dataset.negatives["test"])
    rows = trained(folder, **files).score(asked, base_rate=0.5)
    said = rows.to_arrow()["probability"].to_numpy()
    accuracy = np.mean((said > 0.5) == (np.arange(len(asked)) < len(files["test"])))
    print(f"accuracy {accuracy:.3f}, mean probability {said.mean():.3f}")


def main(argv: list[str]) -> None:
    logging.set_verbosity(logging.WARNING)
    measures = {measure.__name__: measure for measure in (missing, audit, negatives)}
    if len(argv) != 3 or argv[1] not in measures:
        raise app.UsageError(f"Give one of {', '.join(measures)}, and a dataset.")
    dataset = load_dataset(argv[2], DataSettings(), seed=0)
    rng = np.random.default_rng(SEED.value)
    with tempfile.TemporaryDirectory() as scratch:
        measures[argv[1]](dataset, Path(KEEP.value or scratch), rng)
