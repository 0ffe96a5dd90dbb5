"""MRR on a graph of new entities, as ULTRA tests the GraIL splits.

    python -m benchmarks new_entities $JAXKG_DATA/grail-{fb237,wn18rr,nell}-v{1,2}

A run trains on each folder. It then ranks the validation and test triples of the folder
whose name ends in `-ind`, together, with ties counted against it.
"""

import contextlib
import io
import time
from pathlib import Path

import numpy as np
from absl import flags, logging

import jaxkg

_PRESET = flags.DEFINE_string("preset", "rules", "The model.")


def measure(folder: str) -> float:
    run, new = jaxkg.train(folder, preset=_PRESET.value), f"{folder}-ind"
    graph = jaxkg.load_dataset(new)
    heads, relations, tails = np.vstack([graph.valid, graph.test]).T
    labels = graph.entities.take
    rows = zip(
        labels(heads), graph.relations.take(relations), labels(tails), strict=True
    )
    facts = next(Path(new).glob("train.*"))
    return run.evaluate(graph=facts, triples=list(rows))["test"]["pessimistic"]["mrr"]


def main(argv: list[str]) -> None:
    logging.set_verbosity(logging.WARNING)
    print("| Graph | MRR | CPU seconds |\n|---|---|---|")
    figures = []
    for folder in argv[1:]:
        started = time.process_time()
        with contextlib.redirect_stderr(io.StringIO()):
            figures.append(measure(folder))
        seconds = time.process_time() - started
        print(f"| {folder.rpartition('/')[2]} | {figures[-1]:.3f} | {seconds:.0f} |")
    print(f"| Mean | {np.mean(figures):.3f} | |")
