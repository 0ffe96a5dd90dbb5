"""SimKGC as a family: its model reads text in every step."""

import functools
from dataclasses import dataclass
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Float

from jaxkg import cluster, sharding
from jaxkg.config.settings import SHARED, Settings, unread_outside
from jaxkg.errors import JaxkgError
from jaxkg.families.base import Family, with_entity_rows
from jaxkg.families.towers.batches import TowerBatches
from jaxkg.families.towers.model import HOP_BONUS, HopTerm, Towers, TowerScoring
from jaxkg.families.towers.objective import TowerObjective
from jaxkg.families.towers.rescored import rescored
from jaxkg.families.towers.texts import GraphTexts, Padded
from jaxkg.nn.tables import Candidates, EntityFeatures
from jaxkg.nn.transformer import Transformer
from jaxkg.progress import say
from jaxkg.ranking.ranker import Ranker
from jaxkg.ranking.scan_ranker import ScanRanker
from jaxkg.store.folder import RunFolder
from jaxkg.text.encoding import encode
from jaxkg.text.stored import StoredText
from jaxkg.text.tokens import Tokens
from jaxkg.training.loop import Feed, Task
from jaxkg.training.room import device_bytes
from jaxkg.training.symcl import Alpha

_READS = (*SHARED, "model.text", "text.", "train.margin", "train.patience", "eval.")
_UNREAD = ("text.prefix", "text.exact_ranks")
_LEAST_TOKENS = 16


@dataclass
class TextTowers(Family):
    text: Any = None  # The `TextFeatures` that both towers start from.

    can_update = False

    @classmethod
    def applies(cls, settings: Settings) -> bool:
        return settings.model.text == "towers"

    @classmethod
    def check(cls, settings: Settings) -> None:
        if not settings.text.model:
            raise JaxkgError("model.text=towers needs a model to tune: set text.model.")
        if settings.text.max_tokens < _LEAST_TOKENS:
            raise JaxkgError(
                "A tower reads an entity and a relation together, so text.max_tokens "
                f"must be at least {_LEAST_TOKENS}."
            )
        others = {
            "graph.encoder": settings.graph.encoder != "none",
            "text.lexical": settings.text.lexical,
            "text.fasttext": settings.text.fasttext,
        }
        for name in filter(others.get, others):
            raise JaxkgError(
                f"With model.text=towers the towers are the whole model, so {name} "
                "cannot be used. Leave it out, or use --preset=text."
            )

    @classmethod
    def unread(cls, settings: Settings) -> dict[str, str]:
        cause = "model.text=towers"
        return unread_outside(_READS, cause) | dict.fromkeys(_UNREAD, cause)

    def prepare(self, folder: RunFolder) -> None:
        seen = np.flatnonzero(self.dataset.graph.degrees)
        stored = StoredText(self.settings, folder)
        stored.make(self.dataset.entities.texts(), seen, encodes=False)
        self.open(folder)

    def open(self, folder: RunFolder) -> None:
        self.text = StoredText(self.settings, folder).model

    def summary(self) -> str:
        settings = self.settings
        return f"two towers of {settings.text.model}; batch {settings.train.batch_size}"

    @property
    def reads_text(self) -> bool:
        return True

    @functools.cached_property
    def texts(self) -> GraphTexts:
        return GraphTexts(
            self.dataset,
            self.text.pretrained.tokenizer,
            self.text.max_tokens,
            neighbours=self.settings.text.neighbour_names,
        )

    def init(self) -> Towers:
        return self._towers(self.text.transformer)

    def abstract(self) -> Towers:
        return jax.eval_shape(self._towers, self.text.transformer)

    def _towers(self, transformer: Transformer) -> Towers:
        size = self.settings.train.batch_size or 0
        towers = Towers(
            transformer,
            len(self.dataset.entities),
            len(self.dataset.relations),
            earlier=self.settings.text.earlier_batches * (size + size % 2),
            rngs=nnx.Rngs(self.settings.seed),
        )
        return sharding.placed(towers)

    def task(self) -> Task:
        settings = self.settings
        if self.texts.cut:
            say(f"Texts cut to fit text.max_tokens: {self.texts.cut:,}.")
        batches = TowerBatches(self.dataset.graph, self.texts, settings)
        chunks = chunk_count(self.text.transformer, batches.tokens_a_step)
        batches.in_chunks(chunks)
        return Task(
            TowerObjective(self.text.pooling, settings.train.margin, chunks),
            batches.steps_per_epoch,
            lambda model: Feed(batches.batch),
            {"symcl": Alpha.of(settings.symcl)},
            validate=self.validate if len(self.evaluator.validation_sample) else None,
        )

    def finish(self, model: Towers) -> None:
        model.vectors = _table(self._read(model, self._tokens))
        opening = self._tokens[:1, :1].repeat(len(self.texts.relations), axis=0)
        relations = self._read(model, np.hstack([opening, self.texts.relations]))
        model.relations = nnx.Variable(sharding.fed(relations))

    def adopt(self, model: Towers, old: Self) -> Towers:
        model = with_entity_rows(model, self.old_ids(old))
        self.finish(model)  # Another graph gives even a known entity other neighbours.
        return model

    def adopt_phrases(self, model: Towers, old: Self) -> Towers:
        new = self._read(model, self._tokens[len(old.dataset.entities) :])
        model = nnx.clone(model)
        model.vectors = _table(np.vstack([np.asarray(model.vectors[...]), new]))
        return model

    def bind(self, model: Towers) -> Ranker:
        scale, config = jnp.exp(model.log_scale[...]), self.text.transformer.config
        scoring = TowerScoring(
            Candidates(model.vectors[...], None),
            model.relations[...],
            model.query_tower,
            scale,
            sharding.fed(self._tokens),
            sharding.fed(self.texts.relations),
            self.text.pooling,
        )
        # A tower reads the query, and then the reverse of each of ten answers.
        reading = 11 * 12 * config.hidden_size * config.num_hidden_layers
        cost = 1 + reading * self.texts.longest_query / len(self.dataset.entities)
        if not (hops := self.settings.text.rerank_hops):
            return ScanRanker(scoring, cost)
        graph = self.dataset.graph
        senders, receivers = sharding.fed((graph.sources, graph.targets))
        term = HopTerm(senders, receivers, scale * HOP_BONUS, graph.entity_count, hops)
        return rescored(scoring, term, cost)

    @functools.cached_property
    def _tokens(self) -> Padded:
        return self.texts.entities(np.arange(len(self.dataset.entities)))

    def _read(self, model: Towers, tokens: Padded) -> Float[np.ndarray, "texts width"]:
        pooling = self.text.pooling
        vectors = encode(model.entity_tower, Tokens.from_padded(tokens), pooling)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _table(vectors: np.ndarray) -> EntityFeatures:
    return EntityFeatures(jax.tree.map(jnp.asarray, sharding.split(vectors)))


def chunk_count(transformer: Transformer, tokens: int) -> int:
    """How many parts a step runs in. One part's activations fit a third of memory."""
    config = transformer.config
    # Numbers that the gradient keeps of a token in a layer, from the compiler's count.
    kept = 18 * config.hidden_size + 4 * config.intermediate_size
    needed = 4 * kept * config.num_hidden_layers * tokens / jax.device_count()
    return cluster.from_first(1 + int(3 * needed / device_bytes()))
