"""The reasoner's CPU milliseconds a query, to count and weigh the vectors' candidates.

    python -m benchmarks hub runs/fb15k-237

It first trains the default at dim 16 on a graph with a hub of 200,000 facts.
"""

import tempfile
import time

import numpy as np
from absl import logging

import jaxkg
from benchmarks.harness import JAXKG, run_cold
from jaxkg.families.reasoner.counting import POOL
from jaxkg.families.reasoner.network import FEATURES, members_of, weigh
from jaxkg.graph import with_inverses
from jaxkg.ranking.ranker import Filter
from jaxkg.runs.link_run import LinkRun

HUB = 200_000


def milliseconds(run: LinkRun) -> float:
    dataset, ranker = run.dataset, run.answerer.ranker
    asked = with_inverses(dataset.test[:1000], len(dataset.relations))
    asked[:, 2] = -1
    listed = ranker.first_stage.top(asked[:, :2], POOL, Filter(dataset.graph))[1]
    features = np.zeros((len(asked), POOL, FEATURES), np.float32)
    for _ in range(2):  # The first round compiles.
        started = time.process_time()
        ranker.describer.counter.count(asked, listed, POOL // 2)
        weigh(members_of(ranker.network), features, asked[:, 1])
    return 1000 * (time.process_time() - started) / len(asked)


def write_hub(folder: str) -> None:
    """Everyone is a member of one hub. A tenth of them also know each other."""
    rng = np.random.default_rng(0)
    pairs = rng.integers(HUB // 10, size=(HUB // 5, 2))
    facts = [f"e{i}\tmember of\thub" for i in range(HUB)]
    facts += [f"e{a}\tknows\te{b}" for a, b in [*pairs, *pairs[:, ::-1]]]
    parts = np.split(rng.permutation(facts), [1000, 2000])
    for name, part in zip(("test", "valid", "train"), parts, strict=True):
        np.savetxt(f"{folder}/{name}.tsv", part, "%s")


def main(argv: list[str]) -> None:
    logging.set_verbosity(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        write_hub(folder)
        small = "--model.dim=16", "--train.epochs=1", f"--out={folder}/run"
        gib = run_cold(*JAXKG, "train", folder, *small).gib
        run = jaxkg.load(f"{folder}/run")
        print(f"The hub: {milliseconds(run):.2f} ms. Its training took {gib:.2f} GiB.")
    for path in argv[1:]:
        print(f"{path}: {milliseconds(jaxkg.load(path)):.2f} ms")
