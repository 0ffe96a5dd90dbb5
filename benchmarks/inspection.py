"""Measures `inspect` on a large graph with skewed degrees, against only reading it.

    python benchmarks/inspection.py [--triples=10000000] [--entities=1000000]

Entities and relations follow Zipf's law, so the largest hubs have hundreds of
thousands of facts, and there are far too many walks to list. Each job runs in a
fresh process.
"""

import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from absl import app
from reading import ENTITIES, RELATIONS, TRIPLES, load, measure, write_graph

import jaxkg


def inspect(path: Path) -> None:
    found = jaxkg.inspect(path)
    print(f"{found['triples']:,} distinct triples, {found['entities']:,} entities")
    print(f"The largest degree is {found['degrees']['max']:,}")
    for row in found["symmetric_structures"]:
        error = row["standard_error"] / row["count"]
        print(f"{row['hops']}-hop structures: {row['count']:.3g} ± {error:.1%}")
    print(f"{time.process_time():.0f} s of CPU time", flush=True)


def main(argv: list[str]) -> None:
    context = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool,
    ):
        path = Path(folder, "facts.tsv")
        sizes = (TRIPLES.value, ENTITIES.value, RELATIONS.value)
        pool.submit(write_graph, path, *sizes, zipf=True).result()
        seconds = {}
        for name, job in (("reading", load), ("inspect", inspect)):
            seconds[name], peak = pool.submit(measure, job, path).result()
            print(f"{name:8} {seconds[name]:6.1f} s {peak:5.2f} GiB", flush=True)
    print(f"inspect takes {seconds['inspect'] / seconds['reading']:.1f} times as long")


if __name__ == "__main__":
    app.run(main)
