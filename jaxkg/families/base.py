"""What a kind of link predictor is. Each kind is one `Family`, in its own folder."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import jax
import numpy as np
from flax import nnx

from jaxkg import sharding
from jaxkg.config.settings import Settings
from jaxkg.data.dataset import Dataset, Triples
from jaxkg.errors import JaxkgError
from jaxkg.evaluation.evaluator import Evaluator
from jaxkg.graph.ragged import Ids
from jaxkg.nn.tables import has_entity_rows
from jaxkg.ranking.ranker import Ranker
from jaxkg.store.folder import RunFolder
from jaxkg.store.history import History
from jaxkg.store.stages import load_model
from jaxkg.training.hardware import fastest_precision
from jaxkg.training.loop import Plan, Task, fit


@dataclass
class Family:
    """A kind of model, for one dataset. Only validation reads a held-out split.

    A family holds no weights. It makes them, trains them, and binds them to its graph,
    which gives the `Ranker` that everything else uses.
    """

    settings: Settings
    dataset: Dataset

    can_update: ClassVar[bool] = True

    # Settings.

    @classmethod
    def applies(cls, settings: Settings) -> bool:
        """Whether these settings ask for this family."""
        raise NotImplementedError

    @classmethod
    def check(cls, settings: Settings) -> None:
        """Refuses settings that cannot work together."""

    @classmethod
    def unread(cls, settings: Settings) -> dict[str, str]:
        """Each setting that will have no effect, and the cause."""
        raise NotImplementedError

    @classmethod
    def choose(cls, settings: Settings, dataset: Dataset) -> Settings:
        """Fills the settings that are left open, from the graph and the device."""
        facts = len(dataset.train)
        batch_size = settings.train.batch_size or batch_size_for(facts, 1024)
        steps = 7_500 if jax.default_backend() == "cpu" else 10_000
        epochs = int(np.clip(steps * batch_size / (2 * facts), 7, 50))
        return settings.defaulted(
            {
                "train.batch_size": batch_size,
                "train.epochs": epochs,
                "train.precision": fastest_precision(),
                "eval.every": max(1, (settings.train.epochs or epochs) // 10),
            }
        )

    @classmethod
    def shortened(cls, settings: Settings, dataset: Dataset) -> Settings:
        """Fills open settings for a first stage, where short training loses little."""
        return settings

    # Training.

    def prepare(self, folder: RunFolder) -> None:
        """Makes and stores what training needs first, such as text features."""

    def open(self, folder: RunFolder) -> None:
        """Reads what `prepare` stored."""

    def load(self, folder: RunFolder) -> Any:
        """A finished run's weights."""
        return load_model(folder / "weights", self.abstract())

    def summary(self) -> str:
        """The model in a few words, for the log."""
        raise NotImplementedError

    def init(self) -> Any:
        """New weights, as an NNX module."""
        raise NotImplementedError

    def abstract(self) -> Any:
        """The shapes of the weights that `fit` returns."""
        raise NotImplementedError

    def task(self) -> Task:
        """The objective and its batches, for the trainer."""
        raise NotImplementedError

    def plan(self, task: Task) -> Plan:
        every = self.settings.eval.every or 1
        return Plan.of(self.settings.train, task.steps_per_epoch, every)

    def fit(
        self, replay: tuple[float, ...] = (), **options: Any
    ) -> tuple[Any, History]:
        """Trains new weights. `options` are for the trainer, and `replay` its plan."""
        task = self.task()
        plan = replace(self.plan(task), replay=replay)
        model, history = fit(self.init, task, plan, **options)
        self.finish(model)
        return model, history

    def finish(self, model: Any) -> None:
        """Stores in trained weights whatever they derive from the graph."""

    def validate(self, model: Any) -> dict[str, float]:
        self.finish(model)
        return self.evaluator.validate(self.bind(model))

    def for_refit(self, model: Any) -> Self:
        """The family that trains again on all facts, after `model` was measured."""
        return self.over(self.dataset.pooled())

    @functools.cached_property
    def evaluator(self) -> Evaluator:
        return Evaluator(self.dataset, self.settings.eval)

    # Answering.

    def bind(self, model: Any) -> Ranker:
        raise NotImplementedError

    @property
    def reads_text(self) -> bool:
        """Whether any phrase can serve as an entity."""
        return False

    def text_vectors(self, model: Any) -> Any:
        """If it reads text: a vector of each entity's text."""
        return self.bind(model).vectors[0]

    def rules(self, model: Any, relations: Ids, top: int) -> list[dict[str, Any]]:
        """The surest rules for these relations, in words."""
        raise JaxkgError(
            "This model has no rules. Train with --model.paths=true or --preset=rules."
        )

    def generate(self, model: Any, entity: int, relation: int, count: int) -> list[str]:
        """The likeliest answers to a query that are not among the entities."""
        raise JaxkgError(
            "This model ranks entities, and cannot write new ones. For that, train "
            "with --preset=comet."
        )

    # Other graphs. Their relations are numbered as this one's are.

    def over(self, dataset: Dataset) -> Self:
        """The same family for another dataset."""
        return replace(self, dataset=dataset)

    def adopt(self, model: Any, old: Self) -> Any:
        """A copy of `old`'s weights that answers over this graph, with no training."""
        raise NotImplementedError

    def adopt_phrases(self, model: Any, old: Self) -> Any:
        """As `adopt`, for appended entities without facts. No old score changes."""
        return self.adopt(model, old)

    def update(
        self,
        model: Any,
        old: Self,
        facts: Triples,
        given: Mapping[str, Any],
        freeze: bool,
        minor: bool,
        **options: Any,
    ) -> tuple[Any, History]:
        """Teaches `old`'s weights the `facts` that this dataset has gained.

        A `minor` update may keep statistics of the whole graph as they were.
        """
        raise NotImplementedError

    def save(self, folder: RunFolder) -> None:
        """Stores what `open` reads, for an update's new run."""

    def old_ids(self, old: "Family") -> Ids:
        """Each entity's id in `old`, or -1 for a new one, which needs a text model."""
        ids = old.dataset.entities.ids(self.dataset.entities.labels)
        if not self.reads_text and len(new := np.flatnonzero(ids < 0)):
            raise JaxkgError(
                "This model learned a vector for each entity that it trained on, and "
                f"has none for {self.dataset.entities.take(new[:1])[0]!r}. A model "
                "that reads text can embed new entities: train with --preset=text."
            )
        return ids


def with_entity_rows(model: Any, ids: Ids) -> Any:
    """A copy whose tables have these rows; an id of -1 gives a row of zeros."""
    new = np.flatnonzero(ids < 0)

    def rows(node: Any) -> Any:
        if not has_entity_rows(node):
            return node
        return sharding.map_arrays(lambda old: old[ids].at[new].set(0), node)

    graphdef, state = nnx.split(model)
    state = jax.tree.map(rows, state, is_leaf=has_entity_rows)
    return nnx.merge(graphdef, state, copy=True)


def batch_size_for(facts: int, largest: int) -> int:
    return 2 ** int(math.log2(np.clip(facts / 16, 32, largest)))
