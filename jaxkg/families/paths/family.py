"""A text model with the path term, which is weighed on facts kept from its training."""

import functools
from dataclasses import dataclass, replace
from typing import Any, Self

import jax
import numpy as np
from flax import nnx

from jaxkg import sharding
from jaxkg.config.settings import Settings
from jaxkg.data.dataset import Dataset
from jaxkg.errors import JaxkgError
from jaxkg.families.embeddings.family import Embeddings
from jaxkg.families.paths import graph as paths
from jaxkg.families.paths.term import Paths
from jaxkg.progress import say
from jaxkg.ranking.ranker import Ranker
from jaxkg.ranking.rescored import rescored
from jaxkg.store.history import History


@dataclass
class WithPaths(Embeddings):
    @classmethod
    def applies(cls, settings: Settings) -> bool:
        return settings.model.paths

    @staticmethod
    def check(settings: Settings) -> None:
        Embeddings.check(settings)
        if not settings.text.model:
            raise JaxkgError("model.paths needs text.model, to find similar entities.")

    @classmethod
    def choose(cls, settings: Settings, dataset: Dataset) -> Settings:
        if too_large := paths.why_too_large(dataset):
            say(f"{too_large} Training without it.")
            settings = settings.updated({"model.paths": False})
        return super().choose(settings, dataset)

    def summary(self) -> str:
        return f"{super().summary()}; paths"

    @functools.cached_property
    def vectors(self) -> Embeddings:
        """The family of the vectors, whose dataset lacks the facts set aside."""
        facts = self.dataset.train
        aside = paths.set_aside(len(facts))
        dataset = replace(
            self.dataset,
            train=facts[~aside],
            withheld=np.vstack([self.dataset.withheld, facts[aside]]),
        )
        return Embeddings(self.settings, dataset, self.features, self.text)

    def _with_paths(self, model: Any) -> Any:
        counts = len(self.dataset.entities), len(self.dataset.relations)
        rngs = nnx.Rngs(self.settings.seed)
        model.paths = nnx.data(sharding.placed(Paths(*counts, rngs)))
        return model

    def init(self) -> Any:
        return self._with_paths(super().init())

    def abstract(self) -> Any:
        return jax.eval_shape(lambda x: self._with_paths(self._built(x)), self.features)

    def fit(
        self, replay: tuple[float, ...] = (), **options: Any
    ) -> tuple[Any, History]:
        model, history = self.vectors.fit(replay, **options)
        self.vectors.densifier.renew(model, self.pool)
        encoded = self.vectors.encode(model)
        datasets = self.vectors.dataset, self.dataset
        term = self._with_paths(model).paths
        assert self.features is not None
        paths.weigh(term, encoded, *datasets, self.features, self.settings.seed)
        self.densifier.renew(model)
        return model, history

    def bind(self, model: Any) -> Ranker:
        term = paths.path_term(model.paths, self.dataset)
        return rescored(self.encode(model), term, cost=5)

    def adopt(self, model: Any, old: Self) -> Any:
        return self._admitted(super().adopt(model, old), 0)

    def adopt_phrases(self, model: Any, old: Self) -> Any:
        model, ids = super().adopt_phrases(model, old), np.arange(len(self.degrees))
        known, new = np.split(ids, [len(old.degrees)])
        assert self.features is not None
        paths.add_alike(model.paths, self.features, new, known)
        return model

    def update(self, model: Any, old: Self, *rest: Any, **options: Any) -> Any:
        model, history = super().update(model, old, *rest, **options)
        return self._admitted(model, len(old.degrees)), history

    def _admitted(self, model: Any, first: int) -> Any:
        new = np.arange(first, len(self.degrees))
        assert self.features is not None
        paths.admit(model.paths, self.dataset, self.features, new)
        return model
