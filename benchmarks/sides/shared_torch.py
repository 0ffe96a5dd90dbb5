"""jaxkg's own method for ComplEx, written by hand for `torch.compile`.

A batch shares its negatives, of which some are drawn by frequency, and Adagrad updates
only the rows that were read. A repeated row's gradients are not summed first, which
saves this side a sort.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks.harness import Timing, seconds_of, summarised
from benchmarks.sides import Course, Tables, read
from benchmarks.sides.compiled_torch import DEVICE, adagrad, shuffled
from jaxkg.config.settings import Settings


@torch.compile(dynamic=False)
def loss(
    rows: Tensor,
    relations: Tensor,
    asked: Tensor,
    offsets: Tensor,
    is_answer: Tensor,
    penalty: float,
    narrow: bool,
) -> Tensor:
    """`rows` are the facts' heads, their tails, and the negatives."""
    size = len(asked)
    ends, negatives = rows[:size], rows[size:]
    factors = [ends, relations[asked]]
    (a, b), (c, d) = parts = [factor.chunk(2, dim=1) for factor in factors]
    queries = torch.cat([a * c - b * d, a * d + b * c], dim=1)
    own = (queries * ends.roll(size // 2, 0)).sum(1)
    with torch.autocast(DEVICE, torch.bfloat16, enabled=narrow):
        logits = queries @ negatives.T
    logits = (logits.float() + offsets).masked_fill(is_answer, -1e9)
    totals = torch.logaddexp(own, logits.logsumexp(1))
    squares = [real * real + other * other for real, other in parts]
    entity, relation = ((x * (x + 1e-18).sqrt()).sum() for x in squares)
    return (totals - own).mean() + penalty * (2 * entity + relation) / size


@torch.compile(dynamic=False)
def row_adagrad(
    table: Tensor, sums: Tensor, ids: Tensor, grads: Tensor, rate: Tensor
) -> None:
    totals = sums[ids] + grads * grads
    sums[ids] = totals
    table.index_put_((ids,), -rate * grads * (totals + 1e-20).rsqrt(), accumulate=True)


def trainer(data: str, settings: Settings) -> Callable[[int, float], Any]:
    """Takes some steps at a share of the rate, and gives both tables."""
    torch.manual_seed(settings.seed)
    dataset, train, dim = read(data), settings.train, settings.model.dim
    count, inverse = len(dataset.entities), len(dataset.relations)
    facts = torch.tensor(dataset.train, dtype=torch.int64, device=DEVICE)
    degrees, popular = np.array(dataset.graph.degrees), train.popular_negatives
    chances = popular * degrees / degrees.sum() + (1 - popular) / count
    chances = torch.tensor(chances, dtype=torch.float32, device=DEVICE)
    cumulative, offsets = chances.cumsum(0)[:-1], -(train.negatives * chances).log()
    entities, relations = (
        1e-3 * torch.randn(size, dim, device=DEVICE) for size in (count, 2 * inverse)
    )
    sums = torch.zeros_like(entities), torch.zeros_like(relations.requires_grad_())
    batches = shuffled(len(facts), train.batch_size // 2)
    rate = torch.tensor(train.learning_rate, device=DEVICE)
    options = train.penalty_weight, train.precision == "bfloat16"

    def train_for(steps: int, share: float) -> Any:
        rate.fill_(share * train.learning_rate)
        for _ in range(steps):
            heads, links, tails = facts[next(batches)].unbind(1)
            draws = torch.rand(train.negatives, device=DEVICE)
            drawn = torch.searchsorted(cumulative, draws)
            ids = torch.cat([heads, tails, drawn])
            rows = entities[ids].requires_grad_()
            asked = torch.cat([links, links + inverse])
            is_answer = torch.cat([tails, heads])[:, None] == drawn
            total = loss(rows, relations, asked, offsets[drawn], is_answer, *options)
            by_row, by_relation = torch.autograd.grad(total, [rows, relations])
            with torch.no_grad():
                row_adagrad(entities, sums[0], ids, by_row, rate)
                adagrad([relations], [by_relation], [sums[1]], rate)
        assert relations.isfinite().all()  # This also waits for the device.
        return entities, relations.detach()

    return train_for


def time_steps(data: str, settings: Settings, rounds: int) -> Timing:
    train_for, steps = trainer(data, settings), 512 if DEVICE == "cuda" else 16
    seconds = [seconds_of(lambda: train_for(steps, 1)) for _ in range(rounds + 1)]
    return summarised(seconds, steps)


def race(
    data: str, tries: list[Settings], launched: float | None, seconds: float
) -> list[Tables]:
    found = []
    for settings in tries:
        train_for = trainer(data, settings)
        course, left = Course(launched, seconds), 1.0
        while left:
            entities, relations = train_for(8, left)
            left = course.stepped()
        found.append((entities.cpu().numpy(), relations.cpu().numpy()))
    return found
