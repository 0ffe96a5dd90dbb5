"""Times the top 10 for many queries, against the bare matrix products.

    python benchmarks/bulk_prediction.py [--run=RUN] [--queries=100000]

Without a run, it trains ComplEx on FB15k-237 for one epoch. The floor multiplies each
batch of queries by the whole entity table, in float32, and keeps nothing. jaxkg reads
a file of queries, leaves out known facts, ranks, calibrates and writes Parquet. The
peak memory after a tenth of the queries and after all of them shows that it is flat.
"""

import tempfile
import time
from pathlib import Path

import jax
import numpy as np
from absl import app, flags
from harness import peak_gib

import jaxkg
from jaxkg.runs.link_run import LinkRun

RUN = flags.DEFINE_string("run", None, "A finished run with a dot-product scorer.")
QUERIES = flags.DEFINE_integer("queries", 100_000, "Half for heads, half for tails.")
FORMAT = flags.DEFINE_enum("format", "parquet", ["parquet", "tsv"], "Of the output.")


def write_queries(run: LinkRun, count: int, path: Path) -> Path:
    dataset = run.dataset
    heads, relations, tails = np.random.default_rng(0).choice(dataset.known, count).T
    labels = dataset.entities.take, dataset.relations.take
    rows = zip(labels[0](heads), labels[1](relations), labels[0](tails), strict=True)
    with path.open("w") as file:
        for number, (head, relation, tail) in enumerate(rows):
            row = (head, relation, "?") if number % 2 else ("?", relation, tail)
            print(*row, sep="\t", file=file)
    return path


@jax.jit
@jax.default_matmul_precision("highest")
def product(queries: jax.Array, vectors: jax.Array) -> jax.Array:
    return queries @ vectors.T


def floor(vectors: jax.Array, count: int, size: int) -> float:
    queries = vectors[np.arange(size) % len(vectors)]
    product(queries, vectors).block_until_ready()
    start, batches = time.perf_counter(), -(-count // size)
    for _ in range(batches):
        product(queries, vectors).block_until_ready()
    return (time.perf_counter() - start) * count / (batches * size)


def main(argv: list[str]) -> None:
    quick = {"train.epochs": 1, "train.penalty_weight": 0.05}
    if RUN.value:
        run = jaxkg.load(RUN.value)
    else:
        run = jaxkg.train("fb15k-237", preset="complex", settings=quick)
    with tempfile.TemporaryDirectory() as folder:
        for count in (QUERIES.value // 10, QUERIES.value):  # The first also compiles.
            queries = write_queries(run, count, Path(folder, "queries.tsv"))
            start = time.perf_counter()
            run.predict(queries=queries).save(Path(folder, f"top.{FORMAT.value}"))
            seconds = time.perf_counter() - start
            print(f"{count:9,} queries {seconds:6.2f} s, peak {peak_gib():.2f} GiB")
    vectors = run.answerer.ranker.vectors[0]
    size = min((256, 512, 2048), key=lambda size: floor(vectors, 4096, size))
    bare = floor(vectors, QUERIES.value, size)
    print(f"bare products, {size} at a time, of {vectors.shape}: {bare:.2f} s")
    print(f"jaxkg takes {seconds / bare:.2f} times as long")


if __name__ == "__main__":
    app.run(main)
