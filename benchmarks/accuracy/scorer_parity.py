"""Checks jaxkg's scores against PyKEEN's interactions on the same weights.

    python -m benchmarks scorer_parity

Prints each scorer's largest difference, relative to the spread of its scores, and
exits with status 1 if one is above the tolerance. PyKEEN has no HAKE, DualE or
Conv-TransE.
"""

import sys
from collections.abc import Callable

import jax
import numpy as np
import torch
from flax import nnx
from pykeen.nn import modules
from tabulate import tabulate
from torch import Tensor

from jaxkg.nn.scorers import SCORERS

DIM, QUERIES, ENTITIES = 200, 32, 50
TOLERANCE = 1e-4


def as_complex(vectors: Tensor) -> Tensor:
    return torch.complex(*vectors.chunk(2, dim=-1))


def as_quaternions(vectors: Tensor) -> Tensor:
    return torch.stack(vectors.chunk(4, dim=-1), dim=-1)


def transe(scorer: nnx.Module, h: Tensor, r: Tensor, t: Tensor) -> Tensor:
    return scorer.margin + modules.TransEInteraction(p=scorer.norm)(h, r, t)


def rotate(scorer: nnx.Module, h: Tensor, r: Tensor, t: Tensor) -> Tensor:
    # PyKEEN takes the L2 norm of the moduli where the paper sums them, so it is
    # asked for one coordinate at a time.
    rotations = torch.exp(1j * r * torch.pi * (DIM // 2) / (scorer.margin + 2))
    triple = as_complex(h), rotations, as_complex(t)
    by_coordinate = modules.RotatEInteraction()(*(x[..., None] for x in triple))
    return scorer.margin + by_coordinate.sum(-1)


def distmult(scorer: nnx.Module, h: Tensor, r: Tensor, t: Tensor) -> Tensor:
    return modules.DistMultInteraction()(h, r, t)


def complex_(scorer: nnx.Module, h: Tensor, r: Tensor, t: Tensor) -> Tensor:
    return modules.ComplExInteraction()(*map(as_complex, (h, r, t)))


def rescal(scorer: nnx.Module, h: Tensor, r: Tensor, t: Tensor) -> Tensor:
    return modules.RESCALInteraction()(h, r.unflatten(-1, (DIM, DIM)), t)


def quate(scorer: nnx.Module, h: Tensor, r: Tensor, t: Tensor) -> Tensor:
    # PyKEEN normalises relations outside the interaction, and negates the score.
    h, r, t = map(as_quaternions, (h, r, t))
    return -modules.QuatEInteraction()(h, r / r.norm(dim=-1, keepdim=True), t)


def conve(scorer: nnx.Module, h: Tensor, r: Tensor, t: Tensor) -> Tensor:
    peer = modules.ConvEInteraction(
        embedding_height=20, embedding_width=10, embedding_dim=DIM
    ).eval()
    input_norm, _, convolution, feature_norm, *_ = peer.hr2d
    dense, _, hidden_norm, _ = peer.hr1d
    network = scorer.network

    def tensor(variable: nnx.Variable) -> Tensor:
        return torch.tensor(np.asarray(variable[...]))

    for theirs, ours in [
        (input_norm, network.input_norm),
        (feature_norm, network.filters),
        (hidden_norm, network.hidden_norm),
    ]:
        theirs.weight.copy_(tensor(ours.scale))
        theirs.bias.copy_(tensor(ours.bias))
        theirs.running_mean.copy_(tensor(ours.mean))
        theirs.running_var.copy_(tensor(ours.var))
    convolution.weight.copy_(tensor(network.filters.kernel).T.reshape(-1, 1, 3, 3))
    convolution.bias.zero_()
    # jaxkg flattens the feature maps by place, PyKEEN by channel.
    by_place = tensor(network.dense.kernel).unflatten(0, (-1, convolution.out_channels))
    dense.weight.copy_(by_place.permute(2, 1, 0).flatten(1))
    dense.bias.copy_(tensor(network.dense.bias))
    return peer(h, r, (t, torch.zeros(())))


CASES = [
    ("transe", {"norm": 1}, transe),
    ("transe", {"norm": 2}, transe),
    ("rotate", {}, rotate),
    ("distmult", {}, distmult),
    ("complex", {}, complex_),
    ("rescal", {}, rescal),
    ("quate", {}, quate),
    ("conve", {}, conve),
]


def largest_difference(name: str, settings: dict, peer: Callable[..., Tensor]) -> float:
    rng = np.random.default_rng(0)
    scorer = SCORERS[name](DIM, rngs=nnx.Rngs(0), **settings)
    scorer.eval()
    # Batch norms start as the identity, which would hide a weight in the wrong place.
    weights = nnx.state(scorer, (nnx.Param, nnx.BatchStat))
    nnx.update(
        scorer, jax.tree.map(lambda w: w + rng.normal(0, 0.05, w.shape), weights)
    )
    heads = rng.standard_normal((QUERIES, DIM), np.float32)
    relations = rng.standard_normal((QUERIES, scorer.relation_dim), np.float32)
    entities = rng.standard_normal((ENTITIES, DIM), np.float32)

    with jax.default_matmul_precision("highest"):
        ours = np.asarray(scorer.compare(scorer.query(heads, relations), entities))
    with torch.no_grad():
        triple = heads[:, None], relations[:, None], entities[None]
        theirs = peer(scorer, *map(torch.tensor, triple)).numpy()
    return float(abs(ours - theirs).max() / theirs.std())


def main(_: list[str]) -> None:
    rows = [(*case[:2], largest_difference(*case)) for case in CASES]
    shown = [(name, settings or "", gap) for name, settings, gap in rows]
    print(tabulate(shown, ["scorer", "settings", "difference"], floatfmt=".1e"))
    if not all(gap <= TOLERANCE for *_, gap in rows):
        sys.exit(f"A difference is above {TOLERANCE}.")
