"""R-GCN's training time against PyG's RGCNConv and FastRGCNConv, in one run.

    python -m benchmarks rgcn [--datasets=aifb,mutag]

Both sides take 50 full-batch Adam steps with two layers of width 16, on the two hops
around the training entities. PyG follows its examples/rgcn.py, with and without 30
bases; its few timed steps are scaled to 50, and its fastest variant is the one
compared. jaxkg's times include pruning the graph and initialising; PyG's do not.
On a busy machine PyTorch's threads wait for each other, so give both sides one core:
`OMP_NUM_THREADS=1 taskset -c 0 python ...`.
"""

import time

import numpy as np
import torch
from absl import flags
from torch_geometric.nn import FastRGCNConv, RGCNConv
from torch_geometric.utils import k_hop_subgraph

from benchmarks.harness import markdown
from jaxkg.classify.networks import Network
from jaxkg.config.data import DataSettings
from jaxkg.config.files import read_preset
from jaxkg.config.settings import Settings
from jaxkg.data.labelled_graph import LabelledGraph
from jaxkg.data.labelled_loading import load_labelled_graph
from jaxkg.graph.signed import with_inverses

STEPS, DIM = 50, 16
DATASETS = flags.DEFINE_list("datasets", ["aifb", "mutag"], "Names or folders.")
TIMED = flags.DEFINE_integer("timed", 2, "PyG's timed steps, after one to warm up.")


def jaxkg_seconds(data: LabelledGraph) -> list[float]:
    """Of a first training, which compiles, and the median of three more."""
    same = {"model.dim": DIM, "train.epochs": STEPS, "graph.dropout": 0}
    same["train.penalty_weight"] = 5e-4  # Given, so that there are no trials.
    settings = Settings().updated(read_preset("rgcn-classifier") | same)
    times = []
    for _ in range(4):
        started = time.perf_counter()
        Network(data, settings).train(data.train)
        times.append(time.perf_counter() - started)
    return [times[0], float(np.median(times[1:]))]


def pyg_seconds(data: LabelledGraph, conv: type, bases: int | None) -> float:
    types = 2 * len(data.graph.relations)
    edges = torch.from_numpy(with_inverses(data.graph.train, types // 2)).long().T
    labelled, classes = torch.from_numpy(data.train).long().T
    nodes, index, labelled, kept = k_hop_subgraph(labelled, 2, edges[::2], True)
    graph = index, edges[1, kept]
    first = conv(len(nodes), DIM, types, num_bases=bases)
    second = conv(DIM, len(data.classes), types, num_bases=bases)
    parameters = [*first.parameters(), *second.parameters()]
    optimizer = torch.optim.Adam(parameters, lr=0.01, weight_decay=5e-4)
    times = []
    for _ in range(TIMED.value + 1):
        started = time.perf_counter()
        optimizer.zero_grad()
        logits = second(first(None, *graph).relu(), *graph)
        torch.nn.functional.cross_entropy(logits[labelled], classes).backward()
        optimizer.step()
        times.append(time.perf_counter() - started)
    return STEPS * float(np.median(times[1:]))


def main(argv: list[str]) -> None:
    rows = []
    for name in DATASETS.value:
        data = load_labelled_graph(name, DataSettings(), seed=0)
        first, again = jaxkg_seconds(data)
        peers = {
            f"{conv.__name__}, {bases or 'no'} bases": pyg_seconds(data, conv, bases)
            for conv in (RGCNConv, FastRGCNConv)
            for bases in (None, 30)
        }
        peer, best = min(peers.items(), key=lambda item: item[1])
        rows.append([name, f"PyG's {peer}", best, None])
        rows.append([name, "jaxkg, with compilation", first, best / first])
        rows.append([name, "jaxkg, compiled", again, best / again])
    headers = ["Dataset", "", f"Seconds for {STEPS} steps", "Times as fast"]
    print(markdown(headers, rows))
