"""What the benchmarks share: clocks, fresh processes, generated graphs, and tables."""

import importlib
import multiprocessing
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).parent.parent
JAXKG = (sys.executable, "-m", "jaxkg")
_PER_GIB = 2 ** (30 if sys.platform == "darwin" else 20)  # Of `ru_maxrss`.


class Timing(NamedTuple):
    seconds: float  # Of one step, or one call.
    warm_up: float = 0.0  # What compiling and the first call add, once.


def summarised(rounds: Sequence[float], steps: int = 1) -> Timing:
    """The median of all rounds but the first, which compiles."""
    first, *rest = rounds
    median = statistics.median(rest)
    return Timing(median / steps, max(0.0, first - median))


def seconds_of(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def timed(work: Callable[[], object], rounds: int) -> Timing:
    return summarised([seconds_of(work) for _ in range(rounds + 1)])


def peak_gib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / _PER_GIB


def in_fresh_process(job: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(job, *arguments).result()


def on_side(name: str, *arguments: Any) -> tuple[Any, float]:
    """Calls "module.function" of `sides/` in a fresh process; also its peak GiB."""
    return in_fresh_process(_call_side, name, *arguments)


def _call_side(name: str, *arguments: Any) -> tuple[Any, float]:
    module, function = name.split(".")
    with tempfile.TemporaryDirectory() as empty:
        os.environ |= uncached(empty)
        side = importlib.import_module(f"benchmarks.sides.{module}")
        return getattr(side, function)(*arguments), peak_gib()


def uncached(folder: str) -> dict[str, str]:
    """Variables under which JAX, Numba and PyTorch find nothing compiled."""
    names = "JAX_COMPILATION_CACHE_DIR", "NUMBA_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"
    return dict.fromkeys(names, folder)


class Finished(NamedTuple):
    seconds: float
    gib: float
    printed: bytes


def run_cold(*command: object, source: Path = ROOT) -> Finished:
    """Runs a command with nothing compiled beforehand, on the jaxkg in `source`."""
    arguments = list(map(str, command))
    paths = filter(None, [str(source), os.environ.get("PYTHONPATH")])
    with tempfile.TemporaryDirectory() as empty:
        started, cold = time.perf_counter(), os.environ | uncached(empty)
        cold |= {"PYTHONPATH": os.pathsep.join(paths), "PYTHONSAFEPATH": "1"}
        with subprocess.Popen(arguments, stdout=subprocess.PIPE, env=cold) as process:
            printed = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    return Finished(seconds, usage.ru_maxrss / _PER_GIB, printed)


def write_graph(
    folder: Path, entities: int, *, each: int = 4, test: int = 1000, valid: int = 100
) -> None:
    """Every entity is a head `each` times. Tails and the 200 relations have hubs."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv

    rng, facts = np.random.default_rng(0), each * entities
    count = facts + test + valid
    ids = [np.arange(count) % entities]
    ids += [(n * rng.random(count) ** 3).astype(int) for n in (200, entities)]
    columns = [
        pc.binary_join_element_wise(prefix, pa.array(column).cast("string"), "_")
        for prefix, column in zip(("entity", "relation", "entity"), ids, strict=True)
    ]
    table = pa.table(columns, names=["h", "r", "t"])
    held = table[facts:]
    splits = {"train": table[:facts], "test": held[:test], "valid": held[test:]}
    options = pyarrow.csv.WriteOptions(
        include_header=False, delimiter="\t", quoting_style="none"
    )
    folder.mkdir()
    for name, rows in splits.items():
        pyarrow.csv.write_csv(rows, folder / f"{name}.tsv", options)


def figure(value: float) -> str:
    """Two significant digits, or all those before the point."""
    return f"{value:,.0f}" if value >= 9.95 else f"{value:#.2g}"


def line(cells: Sequence[object]) -> str:
    """A table's row, in which a float is a `figure` and None is empty."""
    shown = (figure(c) if isinstance(c, float) else c for c in cells)
    return f"| {' | '.join('' if c is None else str(c) for c in shown)} |"


def markdown(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join([line(headers), "|---" * len(headers) + "|", *map(line, rows)])


def fill(page: Path, name: str, text: str) -> None:
    """Replaces what stands between a page's `<!-- name -->` and `<!-- end -->`."""
    start, end = f"<!-- {name} -->\n", "<!-- end -->"
    before, rest = page.read_text("utf-8").split(start)
    page.write_text(
        f"{before}{start}{text.strip()}\n{rest[rest.index(end) :]}", "utf-8"
    )
