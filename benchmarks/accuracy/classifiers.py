"""Accuracy of every classifier, with and without SymCL, over several seeds.

    python -m benchmarks classifiers [--datasets=aifb,mutag] [--presets=wl,feat]
    python -m benchmarks classifiers --folds=5 --seeds=1 --set=model.dim=32

It runs in one process, so seeds share their compilations. With --folds it
cross-validates on the training labels and never looks at the test labels; choose
settings that way.
"""

import contextlib
import io
import time

import numpy as np
from absl import flags
from sklearn.model_selection import StratifiedKFold
from tabulate import tabulate

from jaxkg.classify.job import METHODS, ClassTraining
from jaxkg.classify.metrics import best_classes
from jaxkg.config.data import DataSettings
from jaxkg.config.files import read_config, read_preset
from jaxkg.config.settings import Settings
from jaxkg.data.labelled_graph import LabelledGraph
from jaxkg.data.labelled_loading import load_labelled_graph

ALL = ["wl", "feat", "rrgcn", "rdf2vec", "rgcn-classifier", "compgcn-classifier"]
DATASETS = flags.DEFINE_list("datasets", ["aifb", "mutag"], "Names or folders.")
PRESETS = flags.DEFINE_list("presets", ALL, "Presets, or configs that may have {data}.")
WEIGHTS = flags.DEFINE_list("symcl", ["0", "0.01"], "SymCL's weights.")
SEEDS = flags.DEFINE_integer("seeds", 10, "Runs of each.")
FOLDS = flags.DEFINE_integer("folds", 0, "Cross-validate instead of testing.")
SET = flags.DEFINE_multi_string("set", [], "A setting, as NAME=VALUE.")


def accuracy(data: LabelledGraph, settings: Settings) -> float:
    method = METHODS[settings.classifier.method](data, settings)
    labels = data.with_edges(data.train)
    splits = [(labels, data.test)]
    if FOLDS.value:
        folds = StratifiedKFold(FOLDS.value, shuffle=True, random_state=0)
        splits = [(labels[a], labels[b]) for a, b in folds.split(labels, labels[:, 1])]
    right = []
    for train, held_out in splits:
        with contextlib.redirect_stderr(io.StringIO()):
            model, _ = method.train(train)
        answers = best_classes(method.probabilities(model, held_out[:, 0]))
        right.extend(answers == held_out[:, 1])
    return float(np.mean(right))


def cell(data: LabelledGraph, settings: Settings) -> str:
    settings = ClassTraining.choose(settings, data)
    # Counting features draws nothing at random.
    seeds = SEEDS.value if METHODS[settings.classifier.method].has_vectors else 1
    scores = [accuracy(data, settings.updated({"seed": s})) for s in range(seeds)]
    if seeds == 1:
        return f"{scores[0]:.3f}"
    return f"{np.mean(scores):.3f} ± {np.std(scores, ddof=1):.3f}"


def settings_of(name: str, data: str, given: dict[str, str]) -> Settings:
    is_config = name.endswith(".toml")
    preset, values = read_config(name.format(data=data)) if is_config else (name, {})
    return Settings().updated(read_preset(preset) | values | given)


def main(argv: list[str]) -> None:
    graphs = [load_labelled_graph(n, DataSettings(), seed=0) for n in DATASETS.value]
    given = dict(setting.split("=", 1) for setting in SET.value)
    rows = []
    for preset in PRESETS.value:
        bases = [settings_of(preset, name, given) for name in DATASETS.value]
        takes_symcl = METHODS[bases[0].classifier.method].is_trained
        for weight in WEIGHTS.value if takes_symcl else ["0"]:
            started = time.process_time()
            each = (base.updated({"symcl.weight": weight}) for base in bases)
            rows.append([preset, weight, *map(cell, graphs, each)])
            print(*rows[-1], f"({time.process_time() - started:.0f} CPU s)", flush=True)
    headers = ["Preset", "SymCL", *DATASETS.value]
    print(f"\n{tabulate(rows, headers, 'github', disable_numparse=True)}")
