"""Times a file of triples becoming a dataset, against pyarrow's bare read of it.

    python -m benchmarks reading [--triples=10000000] [--entities=1000000]

The floor parses the file and dictionary-encodes its three columns. jaxkg also decodes,
trims, checks, numbers, merges and splits. Each runs in a fresh process.
"""

import multiprocessing
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from absl import flags

from benchmarks.harness import peak_gib
from jaxkg.config.data import DataSettings
from jaxkg.data.loading import load_dataset

TRIPLES = flags.DEFINE_integer("triples", 10_000_000, "Rows in the generated file.")
ENTITIES = flags.DEFINE_integer("entities", 1_000_000, "Distinct entities, at most.")
RELATIONS = flags.DEFINE_integer("relations", 200, "Distinct relations.")


def write_graph(path: Path, triples: int, entities: int, relations: int) -> None:
    random = np.random.default_rng(0)

    def column(prefix: str, size: int) -> pa.Array:
        ids = pa.array((size * random.random(triples) ** 2).astype(int))  # With hubs.
        return pc.binary_join_element_wise(prefix, ids.cast("string"), "_")

    sizes = (("entity", entities), ("relation", relations), ("entity", entities))
    table = pa.table([column(*size) for size in sizes], names=["h", "r", "t"])
    options = pyarrow.csv.WriteOptions(
        include_header=False, delimiter="\t", quoting_style="none"
    )
    pyarrow.csv.write_csv(table, path, options)


def floor(path: Path) -> None:
    table = pyarrow.csv.read_csv(
        path,
        pyarrow.csv.ReadOptions(autogenerate_column_names=True),
        pyarrow.csv.ParseOptions(delimiter="\t"),
    )
    for column in table.columns:
        column.dictionary_encode()


def load(path: Path) -> None:
    load_dataset(path, DataSettings(), seed=0)


def measure(job: Callable[..., None], *arguments: object) -> tuple[float, float]:
    """CPU seconds, and the process's peak memory in GiB."""
    start = time.process_time()
    job(*arguments)
    return time.process_time() - start, peak_gib()


def compare(jobs: dict[str, Callable[[Path], None]]) -> None:
    """Runs two jobs on one generated file, each in a fresh process."""
    context = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool,
    ):
        path = Path(folder, "facts.tsv")
        sizes = (TRIPLES.value, ENTITIES.value, RELATIONS.value)
        pool.submit(write_graph, path, *sizes).result()
        print(f"{TRIPLES.value:,} triples, {path.stat().st_size / 2**20:,.0f} MiB")
        seconds = {}
        for name, job in jobs.items():
            seconds[name], peak = pool.submit(measure, job, path).result()
            print(f"{name:8} {seconds[name]:6.2f} s {peak:5.2f} GiB", flush=True)
    first, second = seconds
    print(f"{second} takes {seconds[second] / seconds[first]:.1f} times as long")


def main(argv: list[str]) -> None:
    compare({"pyarrow": floor, "jaxkg": load})
