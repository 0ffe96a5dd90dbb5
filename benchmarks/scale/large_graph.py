"""Trains, resumes, ranks and predicts on generated graphs of growing size.

    python -m benchmarks large_graph [--entities=50000,500000,5000000]

A graph has four triples an entity. ComplEx trains at dim 128 with SymCL until
Ctrl-C stops it halfway. A fresh process resumes it, ranks 1,000 test triples and
predicts. NumPy checks some of the vectors' ranks. Times are CPU seconds.
"""

import contextlib
import signal
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from absl import flags
from tabulate import tabulate

import jaxkg
from benchmarks.harness import in_fresh_process, peak_gib, write_graph
from jaxkg.evaluation.evaluator import Evaluator
from jaxkg.runs import link_data
from jaxkg.store.history import History

ENTITIES = flags.DEFINE_list("entities", "50000,500000,5000000", "The graphs' sizes.")
STEPS = flags.DEFINE_integer("steps", 320, "Training steps.")
PRESET = flags.DEFINE_string("preset", "hybrid", "hybrid or complex.")
CHECKED = 5


def timed(owner: Any, name: str, seconds: list[float]) -> Any:
    original = getattr(owner, name)

    def timing(*arguments: Any, **options: Any) -> Any:
        start = time.process_time()
        result = original(*arguments, **options)
        seconds.append(time.process_time() - start)
        return result

    return mock.patch.object(owner, name, timing)


def check_tail_ranks(run: Any) -> None:
    """Brute force, allowing only for scores that float32 cannot tell apart."""
    ranker, known = run.answerer.ranker, run.dataset.known
    ranker, triples = getattr(ranker, "first_stage", ranker), run.dataset.test[:CHECKED]
    vectors, relations = map(np.asarray, ranker.vectors)
    ranks = run.answerer.family.evaluator.ranks(ranker, triples).mean
    for (head, relation, tail), rank in zip(triples, ranks, strict=False):
        h, r = (x[:64] + 1j * x[64:] for x in (vectors[head], relations[relation]))
        scores = vectors @ np.concatenate([(h * r).real, (h * r).imag])
        own, blur = scores[tail], 1e-6 * np.abs(h * r).sum() * abs(vectors[tail]).max()
        scores[known[(known[:, 0] == head) & (known[:, 1] == relation), 2]] = -np.inf
        least, most = 1 + np.sum(scores > own + blur), 1 + np.sum(scores >= own - blur)
        print(f"Rank {rank:,}; by NumPy {least:,} to {most:,}.", flush=True)
        assert least <= rank <= most


def train(folder: Path, steps: int, preset: str) -> Any:
    settings = {"model.dim": 128, "train.max_steps": steps, "symcl.weight": 0.01}
    return jaxkg.train(
        folder / "data", folder / "run", preset=preset, settings=settings
    )


def first_half(folder: Path, steps: int, preset: str) -> dict[str, float]:
    add, marks = History.add, []
    loading: list[float] = []

    def adding(history: History, *measured: Any) -> None:
        add(history, *measured)
        marks.append((history.step, time.process_time()))
        if history.step >= steps // 2:
            signal.raise_signal(signal.SIGINT)

    with (
        mock.patch.object(History, "add", adding),
        timed(link_data, "read_as_given", loading),
        timed(link_data, "prepared", loading),
        contextlib.suppress(KeyboardInterrupt),
    ):
        train(folder, steps, preset)
    taken, seconds = np.diff(marks, axis=0).T
    step = 1000 * float(np.median(seconds / taken))
    return {"load, s": sum(loading), "step, ms": step, "peak, GiB": peak_gib()}


def second_half(folder: Path, steps: int, preset: str) -> dict[str, float]:
    ranking: list[float] = []
    with timed(Evaluator, "metrics", ranking):
        run = train(folder, steps, preset)
    start = time.process_time()
    assert len(run.predict(head="entity_1", relation="relation_0")) == 10
    predicting, peak = time.process_time() - start, peak_gib()
    assert run.metrics["test"]["count"] == 2000 and run.settings.symcl.weight
    check_tail_ranks(run)
    return {"test, s": ranking[0], "predict, s": predicting, "resumed, GiB": peak}


def main(_: list[str]) -> None:
    rows = []
    for entities in map(int, ENTITIES.value):
        with tempfile.TemporaryDirectory() as scratch:
            in_fresh_process(write_graph, Path(scratch, "data"), entities)
            options = Path(scratch), STEPS.value, PRESET.value
            measured = in_fresh_process(first_half, *options)
            measured |= in_fresh_process(second_half, *options)
        rows.append({"entities": entities, **measured})
    print(tabulate(rows, "keys", floatfmt=".2f", intfmt=","))
    slower = rows[-1]["step, ms"] / rows[0]["step, ms"]
    print(f"A step on the last graph takes {slower:.2f} times one on the first.")
