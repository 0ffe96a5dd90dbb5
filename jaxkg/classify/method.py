"""What a classification method is, and the parts that several share."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Bool, Float

from jaxkg.classify.linear import Validation, fit_head, validate_head
from jaxkg.classify.models import Classifier
from jaxkg.config.settings import Settings
from jaxkg.data.labelled_graph import Examples, LabelledGraph
from jaxkg.graph.messages import MessageGraph
from jaxkg.graph.ragged import Ids
from jaxkg.progress import say
from jaxkg.store.history import History
from jaxkg.training.loop import Feed, Plan, Task, fit
from jaxkg.training.step import Objective
from jaxkg.training.symcl import Alpha, SymmetricPairs


class HeadInputs(NamedTuple):
    rows: Any  # A dense or sparse matrix with a row for each entity.
    known: Bool[np.ndarray, " entities"]  # Whether a trained input reaches it.


class Method:
    """A way to classify the entities of one graph.

    It reads no labels but those that `train` is given.
    """

    has_vectors: ClassVar[bool] = True
    is_trained: ClassVar[bool] = True  # By gradient descent, so SymCL can join in.

    def __init__(self, data: LabelledGraph, settings: Settings) -> None:
        self.dataset, self.settings = data.graph, settings
        self.class_count = len(data.classes)
        sizes = len(data.graph.entities), len(data.graph.relations)
        self.graph = MessageGraph(data.graph.train, *sizes)

    def blueprint(self, key_count: int) -> tuple[Any, ...]:
        """The model's class, then its arguments, all hashable."""
        raise NotImplementedError

    def train(self, examples: Examples, **options: Any) -> tuple[Any, History]:
        """Every example must have an edge. `options` are for the trainer's `fit`."""
        raise NotImplementedError

    def features(self, model: Any, entities: Ids) -> HeadInputs:
        """What the head reads, for distinct entities."""
        raise NotImplementedError

    def new_model(self, key_count: int = 0) -> Any:
        return _build(self.settings.seed, self.blueprint(key_count))

    def abstract_model(self, key_count: int) -> Any:
        return jax.eval_shape(lambda: self.new_model(key_count))

    def probabilities(
        self, model: Classifier, entities: Ids
    ) -> Float[np.ndarray, "entities classes"]:
        """NaN for an entity that no trained input reaches."""
        from scipy.special import softmax

        rows, known = self.features(model, entities)
        result = softmax(self.logits(model, rows), axis=1)
        result[~known | (self.graph.fact_degrees[entities] == 0)] = np.nan
        return result

    @staticmethod
    def logits(model: Any, rows: Any) -> Float[np.ndarray, "entities classes"]:
        kernel, bias = model.head.kernel[...], model.head.bias[...]
        return rows @ np.asarray(kernel) + np.asarray(bias, float)

    def fit_head(
        self,
        model: Classifier,
        rows: Any,
        examples: Examples,
        chosen: Validation | None = None,
    ) -> None:
        """Fits the model's head to fixed features."""
        task = rows, examples[:, 1], self.class_count
        chosen = chosen or validate_head(*task)
        say(
            f"Linear head with penalty {chosen.penalty:g}: leave-one-out accuracy "
            f"{chosen.accuracy:.3f} on the training labels."
        )
        assert model.head.bias is not None
        kernel, bias = map(jnp.asarray, fit_head(*task, chosen))
        model.head.kernel[...], model.head.bias[...] = kernel, bias

    def descend(
        self,
        model: Any,
        objective: Objective,
        feed: Feed,
        steps_per_epoch: int,
        penalty: float = 0.0,
        **options: Any,
    ) -> tuple[Any, History]:
        hyper = {"penalty": penalty, "symcl": Alpha.of(self.settings.symcl)}
        plan = Plan.of(self.settings.train, steps_per_epoch)
        task: Task = Task(objective, steps_per_epoch, lambda model: feed, hyper)
        return fit(model, task, plan, **options)

    def pairs(self, anchors: Ids) -> Callable[[int], tuple[np.ndarray, ...]]:
        """A step's anchors and their positives, or nothing without SymCL."""
        settings = self.settings
        if not settings.symcl.weight:
            return lambda step: ()
        pairs = SymmetricPairs(self.dataset.graph, settings.symcl)
        return lambda step: pairs.draw(
            anchors, np.random.default_rng([settings.seed, step, 1])
        )


@functools.partial(jax.jit, static_argnums=1)
def _build(seed: int, blueprint: tuple[Any, ...]) -> Classifier:
    """One compiled program for all seeds, where eager code would compile dozens."""
    cls, *arguments = blueprint
    return cls(*arguments, rngs=nnx.Rngs(jax.random.key(seed)))
