"""Peak memory of classifying with SymCL on a generated graph of AM's size.

    python -m benchmarks large_classes [--steps=3] [--preset=rgcn-classifier]

The graph has 1.7 million entities, 6 million triples, 133 relations and 1,000 labels
in 11 classes. Its tails follow a power law, so that hubs bring most of it within two
hops of the labels. The receptive field is that of a full run, however few steps are
taken. The peak is of a whole `jaxkg train` process, from reading to testing.
"""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from absl import flags

from benchmarks.harness import JAXKG, run_cold

ENTITIES, TRIPLES, RELATIONS, LABELS, CLASSES = 1_700_000, 6_000_000, 133, 1000, 11
STEPS = flags.DEFINE_integer("steps", 3, "Training steps; 0 for all of them.")
PRESET = flags.DEFINE_string("preset", "rgcn-classifier", "The classifier.")


def generate(folder: Path) -> None:
    rng = np.random.default_rng(0)

    def skewed(count: int) -> np.ndarray:
        return (count ** rng.random(TRIPLES)).astype(int) - 1

    ids = {"head": np.arange(TRIPLES) % ENTITIES, "tail": skewed(ENTITIES + 1)}
    # A tail keeps to a few relations, as a type or a term of a thesaurus does.
    ids["relation"] = (ids["tail"] + rng.integers(4, size=TRIPLES)) % RELATIONS
    columns = {name: pa.array(column).cast(pa.string()) for name, column in ids.items()}
    names = pa.array([f"r{number}" for number in range(RELATIONS)])
    columns["relation"] = names.take(ids["relation"])
    pq.write_table(pa.table(columns), folder / "graph.parquet")
    labelled = rng.choice(ENTITIES, LABELS, replace=False)
    lines = [f"{entity}\tclass{rng.integers(CLASSES)}\n" for entity in labelled]
    (folder / "labels.tsv").write_text("".join(lines))


def main(argv: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        generate(Path(scratch))
        command = [*JAXKG, "train", scratch]
        command += [f"--out={scratch}/run", f"--preset={PRESET.value}"]
        command += ["--symcl.weight=0.01", "--train.refit=false"]
        command += [f"--train.max_steps={STEPS.value}"] if STEPS.value else []
        seconds, gib, _ = run_cold(*command)
        print(Path(scratch, "run", "history.jsonl").read_text(), end="")
    print(f"Peak memory {gib:.1f} GiB; {seconds:.0f} s in all.")
