"""Runs that must come out the same on any devices, and a script that makes them.

    python -m tests.cloud.cases FOLDER DEVICES [COORDINATOR PROCESSES PROCESS_ID]

No size divides by two or four: there are 49 entities, and a step has 31 facts and
7 negatives.
"""

import json
import signal
import sys
from pathlib import Path
from unittest import mock

import jax
import numpy as np

import jaxkg
from benchmarks.scale.sharded_memory import analysed
from jaxkg import cluster, sharding
from jaxkg.store.history import History
from tests import small_graph as cube

COMMON = {
    "model.dim": 8,
    "train.epochs": 2,
    "train.batch_size": 62,
    "train.regime": "shared",
    "train.negatives": 7,
    "train.penalty_weight": 0.01,
    "train.precision": "float32",
    # Adaptive optimisers magnify the rounding of a gradient that should be zero.
    "train.optimizer": "sgd",
    "train.learning_rate": 0.1,
    "eval.every": 1,
}
MANY = 100_000_003  # Entities of a model that is compiled and never run.
GRAPH = {"model.channels": 2, "graph.layers": 1}
# A name, then a preset and its settings. "bert" stands for a tiny BERT.
CASES = {
    "table": (
        "complex",
        {
            "model.entity_bias": True,
            "train.optimizer": "adagrad",
            "symcl.positives": 1,
            "symcl.pairs": 3,
        },
    ),
    "encoder": (
        "compgcn",
        GRAPH | {"model.scorer": "distmult", "train.regime": "1vsall"},
    ),
    "text": (
        "inductive",
        GRAPH | {"text.model": "bert", "graph.sampling": "neighbours"},
    ),
    "towers": ("simkgc", {"text.model": "bert", "text.max_tokens": 24}),
}


def write_inputs(folder):
    from tests.tiny_bert import write_tiny_bert

    cube.write_folder(folder / "data", train=cube.TRAIN[:150])
    with (folder / "data" / "train.tsv").open("a") as file:
        file.write("odd\tup\tg0m0\n")
    write_tiny_bert(folder / "bert")
    return folder


# Rows are drawn as for a large table.
@mock.patch("jaxkg.families.embeddings.build.MOST_DRAWN_AT_ONCE", 1)
def train(folder, case, out):
    preset, settings = CASES[case]
    text = {"text.model": folder / "bert"} if "text.model" in settings else {}
    return jaxkg.train(
        folder / "data", folder / out, preset=preset, settings=COMMON | settings | text
    )


def outcome(run):
    answers = run.predict(head="odd", relation="up", top=5)
    return {
        "losses": [row["loss"] for row in run.history],
        "ranks": [[row["head_rank"], row["tail_rank"]] for row in run.ranks()],
        "answers": [row["tail"] for row in answers],
        "scores": [row["score"] for row in answers],
        "vectors": run.embed(["odd", "g0m0", "g7m5"]).tolist(),
    }


def rows_around_the_end():
    """Of a table whose row i holds i, made as a large one is."""
    table = jax.jit(lambda key: sharding.built(lambda _, ids: ids, key, 49))
    return table(jax.random.key(0))[np.array([48, 49])].tolist()


def interrupted(folder, case, out):
    """Trains until the last process alone gets Ctrl-C, in the first epoch."""
    add = History.add

    def adding(history, *measured):
        add(history, *measured)
        if jax.process_index() == jax.process_count() - 1:
            signal.raise_signal(signal.SIGINT)

    with mock.patch.object(History, "add", adding):
        try:
            train(folder, case, out)
        except KeyboardInterrupt:
            return
    raise AssertionError("It was not interrupted.")


def main(folder, devices, coordinator=None, *numbers):
    jax.config.update("jax_num_cpu_devices", int(devices))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if coordinator:
        cluster.join(coordinator, *map(int, numbers))
    sharding.LEAST_ROWS = 1
    folder, results = Path(folder), {}
    name = f"{jax.process_count()}x{devices}"
    for case in CASES:
        run = train(folder, case, f"{name}/{case}")
        results[case] = outcome(run)
        model = getattr(run.answerer.model, "first", run.answerer.model)
        source = jax.tree.leaves(model.vectors if case == "towers" else model.source)[0]
        results[case]["rows_a_device"] = len(source.addressable_data(0))
    interrupted(folder, "table", f"{name}/stopped")
    results["resumed"] = outcome(
        run := train(folder, "table", f"{name}/begun-elsewhere")
    )
    results["similar"] = [row["entity"] for row in run.similar("odd")]
    results["around_the_end"] = rows_around_the_end()
    if not coordinator:
        results["compiled"] = analysed(MANY)
    run.export(folder / name / "vectors.npz")
    if cluster.is_first():
        results["exported"] = np.load(folder / name / "vectors.npz")[
            "entity_vectors"
        ].tolist()
        (folder / name / "results.json").write_text(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
