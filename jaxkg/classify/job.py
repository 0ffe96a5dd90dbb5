"""The classification job: its settings, its fit, its evaluation and the refit."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxkg.classify.counts import DegreeCounts, SubtreeCounts
from jaxkg.classify.method import Method
from jaxkg.classify.metrics import best_classes, class_metrics
from jaxkg.classify.networks import Network, RandomNetwork
from jaxkg.classify.rdf2vec import Rdf2Vec
from jaxkg.config.settings import SHARED, Settings, unread_outside
from jaxkg.data.labelled_graph import LabelledGraph
from jaxkg.errors import JaxkgError
from jaxkg.progress import say
from jaxkg.store.folder import RunFolder
from jaxkg.store.history import History
from jaxkg.training.memory import require_room

METHODS: dict[str | None, type[Method]] = {
    "network": Network,
    "rdf2vec": Rdf2Vec,
    "rrgcn": RandomNetwork,
    "wl": SubtreeCounts,
    "feat": DegreeCounts,
}


_READS = (
    *(*SHARED, "classifier.", "model.dim", "train.penalty", "graph.encoder"),
    *("graph.layers", "graph.dropout", "graph.residual", "graph.bases", "graph.blocks"),
    *("graph.composition", "graph.heads", "graph.gate"),
)


@dataclass
class ClassTraining:
    method: Method
    data: LabelledGraph
    folder: RunFolder
    stage: str = "fit"

    @staticmethod
    def check(settings: Settings) -> None:
        name = settings.classifier.method
        if name is None:
            raise JaxkgError(
                "classifier.method cannot be auto. Leave it to the preset."
            )
        if settings.symcl.weight and not METHODS[name].is_trained:
            raise JaxkgError(
                f"{name} trains no vectors for SymCL to align. Set symcl.weight to 0, "
                "or use the preset rgcn-classifier, compgcn-classifier or rdf2vec."
            )
        if name == "network" and settings.graph.encoder in ("none", "mlp"):
            raise JaxkgError(
                f"With graph.encoder={settings.graph.encoder} no edge is read, so "
                "nothing carries over to an entity without a label. Set it to rgcn or "
                "compgcn."
            )
        if settings.train.penalty not in ("none", "l2"):
            raise JaxkgError("A classifier's train.penalty is l2 or none.")
        if settings.text.model:
            raise JaxkgError("Classifiers read the graph alone. Leave text.model out.")

    @staticmethod
    def unread(settings: Settings) -> dict[str, str]:
        causes = unread_outside(_READS, "a classifier")
        return causes | dict.fromkeys(
            ("data.split", "data.train_share"), "a classifier"
        )

    @staticmethod
    def choose(settings: Settings, data: LabelledGraph) -> Settings:
        """Fills what a preset of another method, or the user's `auto`, left open."""
        chosen = {"model.dim": 32, "train.epochs": 50}
        if settings.classifier.method == "rdf2vec":
            chosen |= {"classifier.depth": 3, "train.batch_size": 256}
        return settings.defaulted(chosen)

    @classmethod
    def start(
        cls, data: LabelledGraph, settings: Settings, folder: RunFolder
    ) -> "ClassTraining":
        method = METHODS[settings.classifier.method](data, settings)
        if method.has_vectors:
            require_room(settings, len(data.train))
        return cls(method, data, folder)

    @property
    def settings(self) -> Settings:
        return self.method.settings

    def abstract(self) -> Any:
        return self.method.abstract_model(self.folder.manifest()[f"{self.stage}_keys"])

    def fit(self, **options: Any) -> tuple[Any, History]:
        data = self.data
        examples = data.with_edges(data.train)
        if self.stage == "refit":
            examples = data.with_edges(np.concatenate([data.train, data.test]))
            say(f"Refitting on all {len(examples):,} labels.")
        model, history = self.method.train(examples, **options)
        # The one size of a model that its settings and graph do not give.
        self.folder.note(**{f"{self.stage}_keys": len(model.keys())})
        return model, history

    def measure(self, model: Any) -> dict[str, Any]:
        data = self.data
        return {"test": measure(self.method, model, data)} if len(data.test) else {}

    def refit(self, model: Any, history: History) -> "ClassTraining | None":
        refits = self.data.was_split and self.settings.train.refit
        return replace(self, stage="refit") if refits else None

    def finish(self, model: Any) -> None:
        pass


def measure(method: Method, model: Any, data: LabelledGraph) -> dict[str, Any]:
    probabilities = method.probabilities(model, data.test[:, 0])
    return class_metrics(data, best_classes(probabilities))
