"""Times training steps and test ranking against PyKEEN and compiled PyTorch.

    python -m benchmarks steps [--only=complex,symcl] [--data=fb15k-237]

Each side of each row runs alone in a fresh process, from the same settings; but PyKEEN
has only float32. A step's time includes making its batch. It is the median of several
rounds, after a first round whose extra time, mostly compilation, is the warm-up.
"""

import functools
import statistics
import sys
from typing import NamedTuple

from absl import flags

from benchmarks.harness import Timing, figure, markdown, on_side
from jaxkg.config.files import read_preset
from jaxkg.config.settings import Settings

COMPLEX = {
    "model.scorer": "complex",
    "model.dim": 512,
    "train.batch_size": 1024,
    "train.regime": "1vsall",
    "train.penalty": "n3",
    "train.penalty_weight": 0.05,
}
ADAM = {"model.dim": 200, "train.optimizer": "adam", "train.learning_rate": 0.001}
SAMPLED = ADAM | {
    "model.dim": 400,
    "model.reciprocal": False,
    "train.batch_size": 512,
    "train.regime": "sampled",
    "train.negatives": 64,
    "train.loss": "adversarial",
}
KVSALL = ADAM | {
    "train.batch_size": 128,
    "train.regime": "kvsall",
    "train.loss": "bce",
    "train.label_smoothing": 0.1,
}
WHOLE = {"model.scorer": "distmult", "graph.sampling": "whole"}
MODELS = {
    "ComplEx": COMPLEX,
    "DistMult": KVSALL | {"model.scorer": "distmult"},
    "RESCAL": KVSALL | {"model.scorer": "rescal"},
    "ConvE": KVSALL | {"model.scorer": "conve", "model.entity_bias": True},
    "TransE": SAMPLED | {"model.scorer": "transe"},
    "RotatE": SAMPLED | {"model.scorer": "rotate"},
    "QuatE": SAMPLED | {"model.scorer": "quate", "train.loss": "softplus"},
    "R-GCN": SAMPLED
    | WHOLE
    | {"graph.encoder": "rgcn", "model.dim": 100, "graph.blocks": 20},
    "CompGCN": KVSALL | WHOLE | {"graph.encoder": "compgcn"},
}
# The vectors that `hybrid` chooses for FB15k-237 on a CPU.
DEFAULT = read_preset("hybrid") | {
    "model.paths": False,
    "model.dim": 256,
    "train.batch_size": 1024,
    "train.regime": "shared",
    "train.negatives": 1024,
    "train.penalty_weight": 0.05,
}
SYMCL = {"symcl.weight": 0.01, "symcl.hops": 3, "symcl.positives": 100}


class Row(NamedTuple):
    case: str
    title: str
    values: dict
    rival: str
    theirs: str  # The rival's function in sides/.
    their_values: dict | None = None
    ours: str = "ours.time_steps"


_PLAIN = "ours.time_steps"
ROWS = [
    *(
        Row(name.lower(), name, values, "PyKEEN", "pykeen_loops.time_steps")
        for name, values in MODELS.items()
    ),
    Row(
        "ranking",
        "Filtered ranks of the test set",
        COMPLEX,
        "PyKEEN",
        "pykeen_loops.time_ranking",
        ours="ours.time_ranking",
    ),
    Row("torch", "ComplEx", COMPLEX, "Compiled PyTorch", "compiled_torch.time_steps"),
    Row(
        "shared", "The default", DEFAULT, "Compiled PyTorch", "shared_torch.time_steps"
    ),
    Row("floor", "ComplEx", COMPLEX, "Its bare products", "ours.time_products"),
    Row(
        "floor",
        "Filtered ranks of the test set",
        COMPLEX,
        "Its bare products",
        "ours.time_ranking_products",
        ours="ours.time_ranking",
    ),
    Row("floor", "The default", DEFAULT, "Its bare products", "ours.time_products"),
    *(
        Row("symcl", f"{title}, SymCL", base | SYMCL | more, "No SymCL", _PLAIN, base)
        for title, base, more in [
            ("The default", DEFAULT, {}),
            ("ComplEx", COMPLEX, {}),
            ("ComplEx, all anchors", COMPLEX, {"symcl.pairs": 0}),
        ]
    ),
]
CASES = list(dict.fromkeys(row.case for row in ROWS))
LONG_RUN = 1000  # Steps over which the warm-up is spread.

ONLY = flags.DEFINE_list("only", CASES, "The rows to time.")
DATA = flags.DEFINE_string("data", "fb15k-237", "The dataset.")
ROUNDS = flags.DEFINE_integer("rounds", 5, "Most timed rounds.", lower_bound=1)
flags.register_validator("only", set(CASES).issuperset, f"Choose from {CASES}.")


@functools.cache
def measured(function: str, settings: Settings) -> tuple[Timing, float]:
    result = on_side(function, DATA.value, settings, ROUNDS.value)
    print(function, settings.model.scorer, *result, file=sys.stderr, flush=True)
    return result


def main(_: list[str]) -> None:
    lines, ratios = [], []
    base = Settings().updated({"train.precision": on_side("ours.fastest_precision")[0]})
    for row in (row for row in ROWS if row.case in ONLY.value):
        sides = [
            measured(row.ours, base.updated(row.values)),
            measured(row.theirs, base.updated(row.their_values or row.values)),
        ]
        calls = 1 if row.ours == "ours.time_ranking" else LONG_RUN
        (ours, _), (theirs, _) = sides
        whole = [calls * side.seconds + side.warm_up for side in (ours, theirs)]
        ratio = theirs.seconds / ours.seconds
        ratios += [ratio] * (row.theirs == "pykeen_loops.time_steps")
        own, other = ([1e3 * t.seconds, f"{t.warm_up:.1f}", gib] for t, gib in sides)
        lines.append([row.title, *own, row.rival, *other, ratio, whole[1] / whole[0]])
    costs = ["ms", "Warm-up, s", "GiB"]
    speeds = ["Times as fast", "With warm-up"]
    print(markdown(["jaxkg", *costs, "Against", *costs, *speeds], lines))
    if ratios:
        mean, least = map(figure, (statistics.geometric_mean(ratios), min(ratios)))
        print(f"\nPyKEEN's {len(ratios)} steps: geometric mean {mean}, least {least}.")
