"""ComplEx against all entities, written by hand for `torch.compile`.

It has jaxkg's N3 penalty. The facts live on the device, and on a GPU each
step replays one CUDA graph.
"""

import itertools
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from benchmarks.harness import Timing, seconds_of, summarised
from benchmarks.sides import read
from jaxkg.config.settings import Settings
from jaxkg.config.training import TrainSettings
from jaxkg.graph.signed import with_inverses

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
torch.backends.cuda.matmul.allow_tf32 = True


@torch.compile(dynamic=False)
def loss(
    entities: Tensor,
    relations: Tensor,
    batch: Tensor,
    penalty: float,
    narrow: bool,
) -> Tensor:
    heads, rows, tails = batch.unbind(1)
    factors = [entities[heads], relations[rows], entities[tails]]
    (a, b), (c, d), _ = parts = [factor.chunk(2, dim=1) for factor in factors]
    queries = torch.cat([a * c - b * d, a * d + b * c], dim=1)
    with torch.autocast(DEVICE, torch.bfloat16, enabled=narrow):
        logits = queries @ entities.T
        miss = torch.nn.functional.cross_entropy(logits, tails)
    squares = [real * real + other * other for real, other in parts]
    sizes = sum((square * (square + 1e-18).sqrt()).sum() for square in squares)
    return miss + penalty * sizes / len(batch)


@torch.compile(dynamic=False)
def adagrad(
    tables: list[Tensor], grads: list[Tensor], sums: list[Tensor], rate: Tensor
) -> None:
    for table, grad, total in zip(tables, grads, sums, strict=True):
        total += grad * grad
        table -= rate * grad * (total + 1e-20).rsqrt()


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


def shuffled(count: int, size: int) -> Iterator[Tensor]:
    while True:
        order = torch.randperm(count, device=DEVICE)
        yield from order[: count // size * size].split(size)


class Trainer:
    def __init__(self, data: str, settings: Settings) -> None:
        torch.manual_seed(settings.seed)
        dataset, self.train = read(data), settings.train
        assert self.train.penalty == "n3" and not self.train.relation_prediction
        facts, relations = dataset.train, len(dataset.relations)
        signed = with_inverses(facts, relations)
        self.facts = torch.tensor(signed, dtype=torch.int64, device=DEVICE)
        self.tables = [
            1e-3 * torch.randn(count, settings.model.dim, device=DEVICE)
            for count in (len(dataset.entities), 2 * relations)
        ]
        self.sums = [torch.zeros_like(table.requires_grad_()) for table in self.tables]
        self.batches = shuffled(len(signed), self.train.batch_size)
        self.rows = next(self.batches).clone()
        self.rate = torch.tensor(self.train.learning_rate, device=DEVICE)
        self.run = graphed(self._step) if DEVICE == "cuda" else self._step

    def _step(self) -> None:
        train: TrainSettings = self.train
        batch, narrow = self.facts[self.rows], train.precision == "bfloat16"
        total = loss(*self.tables, batch, train.penalty_weight, narrow)
        grads = torch.autograd.grad(total, self.tables)
        with torch.no_grad():
            adagrad(self.tables, list(grads), self.sums, self.rate)

    def step(self, count: int = 1) -> None:
        for rows in itertools.islice(self.batches, count):
            self.rows.copy_(rows)
            self.run()


def time_steps(data: str, settings: Settings, rounds: int) -> Timing:
    trainer, steps = Trainer(data, settings), 512 if DEVICE == "cuda" else 8

    def one_round() -> None:
        trainer.step(steps)
        assert trainer.tables[1].isfinite().all()  # This also waits for the device.

    return summarised([seconds_of(one_round) for _ in range(rounds + 1)], steps)
