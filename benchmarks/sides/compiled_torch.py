"""ComplEx against all entities, written by hand for `torch.compile`.

The facts live on the device, and on a GPU each step replays one CUDA graph.
"""

import itertools
import time
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

from jaxkg.data.dataset import Dataset
from jaxkg.pipeline.inverses import with_inverses
from sides.timing import Timing, Trials, summarised

DIM, BATCH, N3, RATE = 512, 1024, 0.05, 0.1
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def describe() -> str:
    device = torch.cuda.get_device_name() if DEVICE == "cuda" else "cpu"
    return f"PyTorch {torch.__version__}, on {device}"


def trials(dataset: Dataset, rounds: int) -> Trials:
    torch.backends.cuda.matmul.allow_tf32 = True
    full = "TF32" if DEVICE == "cuda" else "float32"
    yield "complex", full, partial(time_steps, dataset, rounds, False)
    yield "complex", "bfloat16", partial(time_steps, dataset, rounds, True)


@torch.compile(dynamic=False)
def loss(entities: Tensor, relations: Tensor, batch: Tensor, narrow: bool) -> Tensor:
    heads, rows, tails = batch.unbind(1)
    factors = [entities[heads], relations[rows], entities[tails]]
    (a, b), (c, d), _ = parts = [factor.chunk(2, dim=1) for factor in factors]
    queries = torch.cat([a * c - b * d, a * d + b * c], dim=1)
    with torch.autocast(DEVICE, torch.bfloat16, enabled=narrow):
        misses = torch.nn.functional.cross_entropy(queries @ entities.T, tails)
    squares = [real * real + imaginary * imaginary for real, imaginary in parts]
    cubes = sum((square * (square + 1e-18).sqrt()).sum() for square in squares)
    return misses + N3 * cubes / BATCH


@torch.compile(dynamic=False)
def adagrad(tables: list[Tensor], grads: list[Tensor], sums: list[Tensor]) -> None:
    for table, grad, total in zip(tables, grads, sums, strict=True):
        total += grad * grad
        table -= RATE * grad * (total + 1e-20).rsqrt()


def graphed(step: Callable[[], None]) -> Callable[[], None]:
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph, stream=stream):
        step()
    return graph.replay


def shuffled(facts: Tensor) -> Iterator[Tensor]:
    while True:
        order = torch.randperm(len(facts), device=DEVICE)
        yield from facts[order[: len(facts) // BATCH * BATCH]].split(BATCH)


def time_steps(dataset: Dataset, rounds: int, narrow: bool) -> Timing:
    signed = with_inverses(dataset.train, len(dataset.relations))
    batches = shuffled(torch.tensor(signed, dtype=torch.int64, device=DEVICE))
    tables = [
        (1e-3 * torch.randn(count, DIM, device=DEVICE)).requires_grad_()
        for count in (len(dataset.entities), 2 * len(dataset.relations))
    ]
    sums, batch = [torch.zeros_like(table) for table in tables], next(batches).clone()

    def step() -> None:
        grads = torch.autograd.grad(loss(*tables, batch, narrow), tables)
        with torch.no_grad():
            adagrad(tables, list(grads), sums)

    ends = [time.perf_counter()]
    run, steps = (graphed(step), 512) if DEVICE == "cuda" else (step, 8)
    for _ in range(rounds + 1):
        for rows in itertools.islice(batches, steps):
            batch.copy_(rows)
            run()
        assert tables[1].isfinite().all()  # This also waits for the device.
        ends.append(time.perf_counter())
    return summarised([b - a for a, b in itertools.pairwise(ends)], steps)
