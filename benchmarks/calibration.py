"""Tells true triples from CoDEx-S's hard negatives, and measures the calibration.

    python benchmarks/calibration.py [--run=RUN] [--split=test]

A triple counts as true if its probability is above a half. The first row is the run as
it is, calibrated on the published validation negatives. The second is the same model
calibrated as for a plain file of facts, on negatives that jaxkg generates.
"""

import dataclasses

import numpy as np
from absl import app, flags

import jaxkg
from jaxkg.answers.labels import labelled
from jaxkg.evaluation.calibration import calibrate
from jaxkg.ranking.platt import judged
from jaxkg.results.rows import table_of

RUN = flags.DEFINE_string("run", None, "A finished run on codex-s. Default: train one.")
SPLIT = flags.DEFINE_enum("split", "test", ["test", "valid"], "What to measure on.")


def main(argv: list[str]) -> None:
    run = jaxkg.load(RUN.value) if RUN.value else jaxkg.train("codex-s")
    dataset, split = run.dataset, SPLIT.value
    true, false = getattr(dataset, split), dataset.negatives[split]
    triples = table_of(labelled(dataset, np.concatenate([true, false])))
    truths = np.arange(len(triples)) < len(true)

    plain = dataclasses.replace(dataset, negatives={})
    print(
        f"{len(true):,} true, {len(false):,} false; MRR {run.metrics[split]['mrr']:.3f}"
    )
    for calibration in (run.calibration, calibrate(run.answerer.ranker, plain)):
        run.answerer = dataclasses.replace(run.answerer, calibration=calibration)
        rows = run.score(triples.select(["head", "relation", "tail"]))
        error, accuracy = judged(rows.to_arrow()["probability"].to_numpy(), truths)
        print(
            f"{calibration.quality.negatives:9} negatives: accuracy {accuracy:.3f}, "
            f"calibration error {error:.3f}"
        )


if __name__ == "__main__":
    app.run(main)
