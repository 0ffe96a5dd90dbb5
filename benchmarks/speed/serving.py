"""Times `jaxkg serve` against the warm Python call and the cold command, then loads it.

    python -m benchmarks serving RUN [--clients=32] [--seconds=60]

Queries are distinct, with a mixed `top`. Every answer over HTTP is
checked against the Python call's. The clients share the machine with the server.
"""

import asyncio
import contextlib
import itertools
import json
import math
import os
import subprocess
import time
import urllib.parse
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import psutil
from absl import app, flags, logging

import jaxkg
from benchmarks.harness import JAXKG, markdown, run_cold
from jaxkg.data.columns import ROLES
from jaxkg.server.warming import warm_up

QUERIES = flags.DEFINE_integer("queries", 1000, "Timed one by one.", lower_bound=1)
TOPS = flags.DEFINE_list("tops", "1,3,5,10,20,50,100", "The values of `top`.")
CLIENTS = flags.DEFINE_integer("clients", 32, "Clients at once.", lower_bound=1)
SECONDS = flags.DEFINE_float("seconds", 60, "Of load. One client gets a third of it.")
Query = dict[str, Any]


def random_queries(dataset: Any) -> Iterator[Query]:
    """Those of the known facts, from either end. None comes twice, while they last."""
    rng, count = np.random.default_rng(0), len(dataset.relations)
    keys = rng.permutation(dataset.known_graph.groups().keys)
    entities, links = (
        v.labels.to_pylist() for v in (dataset.entities, dataset.relations)
    )
    for key in itertools.cycle(keys.tolist()):
        entity, signed = divmod(key, 2 * count)
        role = "head" if signed < count else "tail"
        top = int(rng.choice(TOPS.value))
        yield {role: entities[entity], "relation": links[signed % count], "top": top}


@contextlib.asynccontextmanager
async def client(port: int) -> AsyncIterator[Callable[[Query], Awaitable[bytes]]]:
    """One kept connection, with as little work on this side as HTTP allows."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)

    async def ask(query: Query) -> bytes:
        path = f"/api/predict?{urllib.parse.urlencode(query)}"
        writer.write(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        head = await reader.readuntil(b"\r\n\r\n")
        return await reader.readexactly(
            int(head.split(b"content-length:")[1].split()[0])
        )

    with contextlib.closing(writer):
        yield ask


def is_right(body: bytes, expected: list[dict]) -> bool:
    """A batch sums in another order, so rows that nearly tie may change places."""

    def near(one: dict, other: dict, column: str) -> bool:
        return math.isclose(one.get(column, 0), other.get(column, 0), abs_tol=1e-3)

    rows = json.loads(body)
    if not isinstance(rows, list) or len(rows) != len(expected):
        return False
    by_ends = {(row["head"], row["tail"]): row for row in expected}
    return all(
        near(row, wanted, "score")
        and (
            near(row, own, "score") and near(row, own, "probability")
            if (own := by_ends.get((row["head"], row["tail"])))
            else near(row, expected[-1], "score")
        )
        for row, wanted in zip(rows, expected, strict=True)
    )


def wrong_answers(run: Any, answers: list[tuple[Query, bytes]]) -> int:
    wrong = 0
    for top in {query["top"] for query, _ in answers}:
        own = [(query, body) for query, body in answers if query["top"] == top]
        asked = [[query.get(role, "?") for role in ROLES] for query, _ in own]
        expected = defaultdict(list)
        for row in run.predict(queries=asked, top=top):
            expected[row["query"] - 1].append(row)
        wrong += sum(not is_right(body, expected[n]) for n, (_, body) in enumerate(own))
    return wrong


async def latencies(run: Any, port: int, queries: Iterator[Query]) -> np.ndarray:
    """Milliseconds in Python and over HTTP, which take turns."""
    times = []
    async with client(port) as ask:
        for query in itertools.islice(queries, QUERIES.value):
            started = time.perf_counter()
            expected = list(run.predict(**query))
            between = time.perf_counter()
            body = await ask(query)
            times.append((between - started, time.perf_counter() - between))
            assert is_right(body, expected), query
    return 1000 * np.array(times).T


async def load(
    server: Any, port: int, queries: Iterator[Query], clients: int, seconds: float
) -> tuple[list[tuple[Query, bytes]], float, float, list[int]]:
    """Each query with its answer, the seconds, and the server's CPU seconds and MiB."""
    process = psutil.Process(server.pid)
    before = sum(process.cpu_times()[:2])
    answers, started = [], time.perf_counter()

    async def keep_asking() -> None:
        async with client(port) as ask:
            while time.perf_counter() < started + seconds:
                query = next(queries)
                answers.append((query, await ask(query)))

    async def memory(after: float) -> int:
        await asyncio.sleep(after * seconds)
        return process.memory_info().rss // 2**20

    watching = asyncio.gather(*map(memory, (0.25, 0.5, 0.75, 1)))
    await asyncio.gather(*(keep_asking() for _ in range(clients)))
    used = sum(process.cpu_times()[:2]) - before
    return answers, time.perf_counter() - started, used, await watching


def main(argv: list[str]) -> None:
    if len(argv) != 2:
        raise app.UsageError("Give the folder of one run.")
    logging.set_verbosity(logging.WARNING)
    run = jaxkg.load(argv[1])
    queries = random_queries(run.dataset)
    options = [f"--{name}={value}" for name, value in next(queries).items()]
    cold = 1000 * run_cold(*JAXKG, "predict", argv[1], *options).seconds

    command = [*JAXKG, "serve", argv[1], "--port=0"]
    logs = os.environ | {"JAX_LOG_COMPILES": "1"}
    with (
        subprocess.Popen(
            command, stderr=subprocess.PIPE, text=True, env=logs
        ) as server,
        ThreadPoolExecutor(1) as reader,
    ):
        try:
            said = next(line for line in server.stderr if line.startswith("Serving"))
            later = reader.submit(server.stderr.read)
            warm_up(run)
            port = int(said.rpartition(":")[2])
            python, http = asyncio.run(latencies(run, port, queries))
            loads = {
                clients: asyncio.run(load(server, port, queries, clients, seconds))
                for clients, seconds in [
                    (1, SECONDS.value / 3),
                    (CLIENTS.value, SECONDS.value),
                ]
            }
        finally:
            server.terminate()

    rows = [["`jaxkg predict`, cold", cold, None, cold / np.median(http)]]
    for name, times in {"`run.predict`, warm": python, "HTTP": http}.items():
        middle, slow = np.percentile(times, [50, 99])
        rows.append([name, middle, slow, middle / np.median(http)])
    print(markdown(["", "Median, ms", "99th percentile", "Times HTTP's median"], rows))
    rows = []
    for clients, (answers, seconds, used, memory) in loads.items():
        wrong, sizes = wrong_answers(run, answers), ", ".join(map(str, memory))
        rows.append(
            [
                clients,
                len(answers),
                wrong,
                len(answers) / seconds,
                len(answers) / used,
                sizes,
            ]
        )
    headers = [
        "Clients",
        "Answers",
        "Wrong or failed",
        "A second",
        "A CPU second",
        "MiB, by quarter",
    ]
    print(f"\n{markdown(headers, rows)}")
    print(f"\nCompiled once ready: {later.result().count('Finished XLA compilation')}")
