"""Updates a run with a held-back tenth of the entities, against a full retraining.

    python -m benchmarks update --work=FOLDER [--data=fb15k-237] [--full=RUN]

It needs three runs: on the graph without those entities, its update, and on the whole
graph. They are kept in FOLDER, and the two trainings are reused if they are there.
With `--only=old` or `--only=full` it stops after that one. Times are of whole commands,
from start-up to the saved run with its metrics. Other flags after `--` go to `train`.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from absl import flags

import jaxkg
from jaxkg.answers.labels import labelled
from jaxkg.config.data import DataSettings
from jaxkg.data.dataset import SPLITS
from jaxkg.data.loading import load_dataset
from jaxkg.results.files import write_tables
from jaxkg.results.rows import table_of

WORK = flags.DEFINE_string("work", None, "A folder for data and runs.", required=True)
DATA = flags.DEFINE_string("data", "fb15k-237", "A dataset with three splits.")
FULL = flags.DEFINE_string("full", None, "A finished run on the whole dataset.")
FULL_SECONDS = flags.DEFINE_float("full_seconds", None, "How long that run took.")
ONLY = flags.DEFINE_enum("only", None, ["old", "full"], "Train this run and stop.")
FREEZE = flags.DEFINE_bool("freeze", False, "Freeze the old weights.")
SPLIT = flags.DEFINE_enum("split", "test", ["test", "valid"], "For the new entities.")


def write_parts(work: Path) -> None:
    """`new` gets every triple that names a held-back entity, and `old` the rest."""
    dataset = load_dataset(DATA.value, DataSettings(), seed=0)
    entities = np.unique(dataset.train[:, ::2])
    held = np.random.default_rng(0).permutation(entities)[: len(entities) // 10]
    for split in SPLITS:
        triples = getattr(dataset, split)
        is_new = np.isin(triples[:, ::2], held).any(axis=1)
        for part, rows in (("old", triples[~is_new]), ("new", triples[is_new])):
            table = table_of(labelled(dataset, rows))
            table = table.select(["head", "relation", "tail"])
            write_tables([table], work / "data" / part / f"{split}.tsv")


def timed(*arguments: object) -> float:
    start = time.perf_counter()
    command = [sys.executable, "-m", "jaxkg", *map(str, arguments)]
    subprocess.run(command, check=True, stdout=sys.stderr)
    return time.perf_counter() - start


def trained(data: object, out: Path, options: list[str]) -> float:
    """The seconds that a run took, which it notes for a later call."""
    note = out.with_suffix(".json")
    if not note.exists():
        seconds = timed("train", data, f"--out={out}", "--overwrite", *options)
        note.write_text(json.dumps(seconds))
    return json.loads(note.read_text())


def main(argv: list[str]) -> None:
    work = Path(WORK.value)
    write_parts(work)
    if ONLY.value != "full":
        trained(work / "data" / "old", work / "old", argv[1:])
    full, full_seconds = FULL.value, FULL_SECONDS.value
    if ONLY.value != "old" and not full:
        full = work / "full"
        full_seconds = trained(DATA.value, full, argv[1:])
    if ONLY.value:
        return

    new, out = work / "data" / "new", work / "updated"
    options = f"--out={out}", "--overwrite", f"--freeze={FREEZE.value}"
    seconds = timed("update", work / "old", new, *options)
    ours, theirs = (
        jaxkg.load(run).evaluate(triples=new / f"{SPLIT.value}.tsv")["test"]["mrr"]
        for run in (out, full)
    )
    print(f"New entities' MRR: {ours:.4f}, retrained {theirs:.4f}: {ours / theirs:.1%}")
    old = jaxkg.load(out).last_update["old_test"]
    print(f"Old test MRR: {old['mrr_before']:.4f} before, {old['mrr_after']:.4f} after")
    print(f"The update took {seconds:.1f} s")
    if full_seconds:
        print(f"Retraining took {full_seconds:.1f} s: {seconds / full_seconds:.1%}")
