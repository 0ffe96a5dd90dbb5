"""jaxkg's own method for ComplEx, written by hand for `torch.compile`.

A batch shares its negatives, of which some are drawn by frequency, and Adagrad updates
only the rows that were read. A repeated row's gradients are not summed first, which
saves this side a sort.
"""

import numpy as np
import torch
from harness import Timing, seconds_of, summarised
from torch import Tensor

from jaxkg.config.settings import Settings
from sides import read
from sides.compiled_torch import DEVICE, adagrad, shuffled


@torch.compile(dynamic=False)
def loss(
    rows: Tensor,
    relations: Tensor,
    asked: Tensor,
    offsets: Tensor,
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
    totals = torch.logaddexp(own, (logits.float() + offsets).logsumexp(1))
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


def time_steps(data: str, settings: Settings, rounds: int) -> Timing:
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
    steps = 512 if DEVICE == "cuda" else 16

    def one_round() -> None:
        for _ in range(steps):
            heads, links, tails = facts[next(batches)].unbind(1)
            draws = torch.rand(train.negatives, device=DEVICE)
            drawn = torch.searchsorted(cumulative, draws)
            ids = torch.cat([heads, tails, drawn])
            rows = entities[ids].requires_grad_()
            asked = torch.cat([links, links + inverse])
            total = loss(rows, relations, asked, offsets[drawn], *options)
            by_row, by_relation = torch.autograd.grad(total, [rows, relations])
            with torch.no_grad():
                row_adagrad(entities, sums[0], ids, by_row, rate)
                adagrad([relations], [by_relation], [sums[1]], rate)
        assert relations.isfinite().all()  # This also waits for the device.

    return summarised([seconds_of(one_round) for _ in range(rounds + 1)], steps)
