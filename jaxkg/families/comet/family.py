"""COMET as a family: its weights are a language model, and nothing else."""

import functools
from dataclasses import dataclass
from typing import Any, Self

import jax
import numpy as np
from flax import nnx

from jaxkg import sharding
from jaxkg.config.settings import SHARED, Settings, named, unread_outside
from jaxkg.data.dataset import Dataset
from jaxkg.errors import JaxkgError
from jaxkg.families.base import Family, batch_size_for
from jaxkg.families.comet.objective import CometBatches, objective
from jaxkg.families.comet.ranker import CometRanker
from jaxkg.families.comet.texts import CometTexts
from jaxkg.graph.signed import with_inverses
from jaxkg.nn.transformer import Transformer
from jaxkg.progress import say
from jaxkg.store.folder import RunFolder
from jaxkg.text.stored import StoredText
from jaxkg.training.loop import Feed, Task

_CAUSE = "model.text=generator"
_READS = (
    *(*SHARED, "model.text", "train.patience", "eval."),
    *("text.model", "text.max_tokens", "text.exact_ranks"),
)
_LEAST_TOKENS = 24


@dataclass
class Comet(Family):
    text: Any = None  # The `TextFeatures` whose model training starts from.

    can_update = False

    @classmethod
    def applies(cls, settings: Settings) -> bool:
        return settings.model.text == "generator"

    @classmethod
    def check(cls, settings: Settings) -> None:
        if not settings.text.model:
            raise JaxkgError(f"{_CAUSE} needs a GPT-2 to tune: set text.model.")
        if settings.text.max_tokens < _LEAST_TOKENS:
            raise JaxkgError(
                "COMET reads a head, a relation and a tail together, so "
                f"text.max_tokens must be at least {_LEAST_TOKENS}."
            )

    @classmethod
    def unread(cls, settings: Settings) -> dict[str, str]:
        # SymCL aligns entities' vectors, and COMET has none.
        return unread_outside(_READS, _CAUSE) | dict.fromkeys(named("symcl."), _CAUSE)

    @classmethod
    def choose(cls, settings: Settings, dataset: Dataset) -> Settings:
        size = batch_size_for(len(dataset.train), 128)
        return super().choose(settings.defaulted({"train.batch_size": size}), dataset)

    def prepare(self, folder: RunFolder) -> None:
        StoredText(self._loading, folder).make([], np.zeros(0, int), encodes=False)
        self.open(folder)
        if not self.text.transformer.config.causal:
            raise JaxkgError(
                f"COMET writes text, which {self.settings.text.model!r} cannot. Set "
                "text.model to a GPT-2, such as distilbert/distilgpt2."
            )

    def open(self, folder: RunFolder) -> None:
        self.text = StoredText(self._loading, folder).model

    @property
    def _loading(self) -> Settings:
        """Only the settings that COMET reads, so that no other makes features."""
        flat = self.settings.flat()
        return Settings().updated({name: flat[name] for name in named(*_READS)})

    def summary(self) -> str:
        settings = self.settings
        return f"COMET from {settings.text.model}; batch {settings.train.batch_size}"

    @property
    def reads_text(self) -> bool:
        return True

    @functools.cached_property
    def texts(self) -> CometTexts:
        tokenizer = self.text.pretrained.tokenizer
        return CometTexts(self.dataset, tokenizer, self.text.max_tokens)

    def init(self) -> Transformer:
        return self._copy(self.text.transformer)

    def abstract(self) -> Transformer:
        return jax.eval_shape(self._copy, self.text.transformer)

    def _copy(self, model: Transformer) -> Transformer:
        return sharding.placed(model.copied(nnx.Rngs(self.settings.seed)))

    def task(self) -> Task:
        settings, dataset = self.settings, self.dataset
        assert settings.train.batch_size
        if self.texts.cut:
            say(f"Texts cut to fit text.max_tokens: {self.texts.cut:,}.")
        batches = CometBatches(
            with_inverses(dataset.train, len(dataset.relations)),
            self.texts,
            settings.train.batch_size,
            settings.seed,
        )
        return Task(
            objective,
            batches.epochs.steps_per_epoch,
            lambda model: Feed(batches.batch),
            validate=self.validate if len(self.evaluator.validation_sample) else None,
        )

    def bind(self, model: Transformer) -> CometRanker:
        model = nnx.clone(model)
        model.eval()
        return CometRanker(model, self.texts, self.settings.text.exact_ranks)

    def generate(
        self, model: Transformer, entity: int, relation: int, count: int
    ) -> list[str]:
        entities = self.dataset.entities
        held = entities.labels.to_pylist() + entities.shown(np.arange(len(entities)))
        known = {text.strip().casefold() for text in held}
        return self.bind(model).generate(
            entity, relation, count, lambda phrase: phrase.casefold() not in known
        )

    def adopt(self, model: Transformer, old: Self) -> Transformer:
        return model
