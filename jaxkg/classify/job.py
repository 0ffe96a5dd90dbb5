"""The classification job: its settings, its fit, its evaluation and the refit."""

from typing import Any

import numpy as np

from jaxkg.classify.counts import DegreeCounts, SubtreeCounts
from jaxkg.classify.method import Method
from jaxkg.classify.metrics import best_classes, class_metrics
from jaxkg.classify.networks import Network, RandomNetwork
from jaxkg.classify.rdf2vec import Rdf2Vec
from jaxkg.config.settings import Settings
from jaxkg.data.labelled_graph import Examples, LabelledGraph
from jaxkg.errors import JaxkgError
from jaxkg.progress import say
from jaxkg.store.folder import RunFolder
from jaxkg.store.history import History
from jaxkg.store.stages import Stage
from jaxkg.training.memory import require_room
from jaxkg.training.tensorboard import tensorboard_log

METHODS: dict[str | None, type[Method]] = {
    "network": Network,
    "rdf2vec": Rdf2Vec,
    "rrgcn": RandomNetwork,
    "wl": SubtreeCounts,
    "feat": DegreeCounts,
}


def check_class_settings(settings: Settings) -> None:
    name = settings.classifier.method
    if name is None:
        raise JaxkgError("classifier.method cannot be auto. Leave it to the preset.")
    if settings.symcl.weight and not METHODS[name].is_trained:
        raise JaxkgError(
            f"{name} trains no vectors for SymCL to align. Set symcl.weight to 0, or "
            "use the preset rgcn-classifier, compgcn-classifier or rdf2vec."
        )
    if name == "network" and settings.graph.encoder in ("none", "mlp"):
        raise JaxkgError(
            f"With graph.encoder={settings.graph.encoder} no edge is read, so nothing "
            "carries over to an entity without a label. Set it to rgcn or compgcn."
        )
    if settings.train.penalty not in ("none", "l2"):
        raise JaxkgError("A classifier's train.penalty is l2 or none.")
    if settings.text.model:
        raise JaxkgError("Classifiers read the graph alone. Leave text.model out.")


def choose_class_settings(settings: Settings, data: LabelledGraph) -> Settings:
    """Fills what a preset of another method, or the user's `auto`, left open."""
    chosen = {"model.dim": 32, "train.epochs": 50}
    if settings.classifier.method == "rdf2vec":
        chosen |= {"classifier.depth": 3, "train.batch_size": 256}
    return settings.defaulted(chosen)


def train_classes(data: LabelledGraph, settings: Settings, folder: RunFolder) -> None:
    method = METHODS[settings.classifier.method](data, settings)
    if method.has_vectors:
        require_room(settings, len(data.train))
    stage, model, history = _stage(method, data.with_edges(data.train), folder, "fit")
    folder.write_history(history.epochs)
    refits = data.was_split and settings.train.refit
    metrics = (
        measure(method, model, data) | {"before_refit": refits}
        if len(data.test)
        else {}
    )
    folder.write_metrics({"test": metrics} if metrics else {})
    if refits:
        del model
        examples = data.with_edges(np.concatenate([data.train, data.test]))
        say(f"Refitting on all {len(examples):,} labels.")
        stage, _, _ = _stage(method, examples, folder, "refit")
    folder.note(refitted=refits)
    stage.publish()


def measure(method: Method, model: Any, data: LabelledGraph) -> dict[str, Any]:
    probabilities = method.probabilities(model, data.test[:, 0])
    return class_metrics(data, best_classes(probabilities))


def abstract_model(method: Method, folder: RunFolder, stage: str) -> Any:
    return method.abstract_model(folder.manifest()[f"{stage}_keys"])


def _stage(
    method: Method, examples: Examples, folder: RunFolder, name: str
) -> tuple[Stage, Any, History]:
    stage = Stage(folder, name)

    def train() -> tuple[Any, History]:
        with tensorboard_log(folder if name == "fit" else None, method.settings) as log:
            model, history = method.train(
                examples, checkpoints=stage.checkpoints, on_epoch=log
            )
        # The one size of a model that its settings and graph do not give.
        folder.note(**{f"{name}_keys": len(model.keys())})
        return model, history

    return stage, *stage.result(lambda: abstract_model(method, folder, name), train)
