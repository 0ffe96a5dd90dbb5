"""Peak memory of ranking, as the model gets dearer and the queries more.

    python benchmarks/evaluation_memory.py

Each row opens a run on a generated graph and ranks triples in one call, in a fresh
process. A triple is two queries.
"""

import tempfile
import time
from pathlib import Path

from absl import app
from harness import in_fresh_process, peak_gib, write_graph
from tabulate import tabulate

import jaxkg

# A preset, its dim, the entities, and each count of queries.
CASES = [
    ("rotate", 200, 200_000, [64]),
    ("complex", 32, 300_000, [1000, 10_000, 60_000]),
]


def train(folder: Path, preset: str, dim: int, entities: int) -> float:
    write_graph(folder / "data", entities, test=32, valid=32)
    settings = {"model.dim": dim, "train.max_steps": 2}
    jaxkg.train(folder / "data", folder / "run", preset=preset, settings=settings)
    return peak_gib()


def rank(folder: Path, queries: int) -> tuple[float, float]:
    with (folder / "data" / "train.tsv").open() as file:
        triples = [next(file).split() for _ in range(queries // 2)]
    run, start = jaxkg.load(folder / "run"), time.process_time()
    assert run.evaluate(triples=triples)["test"]["count"] == queries
    return time.process_time() - start, peak_gib()


def main(_: list[str]) -> None:
    rows = []
    for *model, counts in CASES:
        with tempfile.TemporaryDirectory() as scratch:
            training = in_fresh_process(train, Path(scratch), *model)
            for queries in counts:
                ranking = in_fresh_process(rank, Path(scratch), queries)
                rows.append((*model, queries, *ranking, training))
    headers = [
        "",
        "dim",
        "entities",
        "queries",
        "CPU s",
        "peak, GiB",
        "training's peak",
    ]
    print(tabulate(rows, headers, floatfmt=".2f", intfmt=","))


if __name__ == "__main__":
    app.run(main)
