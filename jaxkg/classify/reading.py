"""Reading the classification job's data, and choosing its preset."""

from typing import Any

import numpy as np

from jaxkg.config.files import read_preset
from jaxkg.config.settings import Settings
from jaxkg.data.labelled_graph import LabelledGraph
from jaxkg.data.labelled_loading import labelled_files, load_labelled_graph
from jaxkg.errors import JaxkgError
from jaxkg.progress import say

LABEL_SETTINGS = ("data.label_columns", "data.drop_relations", "data.keep_relations")
_CLASS_SETTINGS = ("data.labels", "data.test_labels", "classifier.method")


def wants_classes(data: Any, preset: str | None, given: dict[str, Any]) -> bool:
    """Whether this command trains a classifier rather than a link predictor."""
    asked = [name for name in _CLASS_SETTINGS if given.get(name)]
    if preset is None:
        return bool(asked or labelled_files(data))
    classifies = "classifier.method" in read_preset(preset)
    if asked and not classifies:
        raise JaxkgError(
            f"The preset {preset} predicts links, and has no use for {asked[0]}. Leave "
            "the preset out, or choose a classifier such as wl or rgcn-classifier."
        )
    return classifies


def read_class_data(
    data: Any, preset: str | None, given: dict[str, Any]
) -> tuple[str, Settings, LabelledGraph]:
    name, reason = (preset, None) if preset else choose_class_preset(given)
    settings = Settings().updated(read_preset(name) | given)
    labelled = load_labelled_graph(data, settings.data, seed=settings.seed)
    graph = labelled.graph
    for note in graph.notes:
        say(note)
    say(
        f"{len(graph.entities):,} entities, {len(np.unique(graph.train[:, 1])):,} "
        f"relations, {len(graph.train):,} triples; {len(labelled.classes):,} classes, "
        f"{len(labelled.train):,} training and {len(labelled.test):,} test labels."
    )
    if reason:
        say(f"Preset {name}: {reason}.")
    return name, settings, labelled


def choose_class_preset(given: dict[str, Any]) -> tuple[str, str]:
    method = given.get("classifier.method")
    if method and method != "network":
        return method, "it goes with that classifier.method"
    # WL has nothing to train, so it would ignore these.
    trained = ("symcl.", "graph.", "model.", "train.epochs", "train.learning_rate")
    if named := [name for name in given if name.startswith(trained)] or method:
        is_rgcn = given.get("graph.encoder", "rgcn") == "rgcn"
        cause = "classifier.method" if method else named[0]
        return (
            "rgcn-classifier" if is_rgcn else "compgcn-classifier",
            f"there are labels, and {cause} asks for a network",
        )
    return "wl", (
        "there are labels, and it is the most accurate classifier on the benchmarks "
        "and tunes itself by cross-validation"
    )
