"""A `LinkSetup` for SimKGC, whose model reads text in every step."""

import functools
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Float, Int

from jaxkg import cluster, sharding
from jaxkg.families.embeddings.family import LinkSetup
from jaxkg.families.embeddings.model import Candidates, Encoded
from jaxkg.families.embeddings.objective import link_knobs
from jaxkg.families.towers.batches import TowerBatches
from jaxkg.families.towers.model import HOP_BONUS, Edges, HopTerm, Reading, Towers
from jaxkg.families.towers.objective import TowerObjective
from jaxkg.families.towers.texts import GraphTexts, Padded
from jaxkg.graph.signed import with_inverses
from jaxkg.nn.dropout import Dropout
from jaxkg.nn.scorers.base import Scorer
from jaxkg.nn.tables import Features
from jaxkg.progress import say
from jaxkg.ranking.rescored import Rescored
from jaxkg.text.bert import Bert
from jaxkg.text.encoding import encode
from jaxkg.text.tokens import Tokens
from jaxkg.training.loop import Feed, Task
from jaxkg.training.room import device_bytes


@dataclass(frozen=True)
class TowerSetup(LinkSetup):
    text: Any = None  # The `TextFeatures` that both towers start from.

    @functools.cached_property
    def texts(self) -> GraphTexts:
        return GraphTexts(
            self.dataset,
            self.text.pretrained.tokenizer,
            self.text.max_tokens,
            neighbours=self.settings.text.neighbour_names,
        )

    @property
    def slowdown(self) -> float:
        config = self.text.bert.config
        # A tower reads the query, and then the reverse of each of ten answers.
        reading = 12 * config.hidden_size * config.num_hidden_layers
        return 1 + 11 * reading * self.texts.longest_query / len(self.dataset.entities)

    def new_model(self) -> Any:
        return sharding.placed(self._towers(self.text.bert))

    def abstract_model(self) -> Any:
        return jax.eval_shape(
            lambda bert: sharding.placed(self._towers(bert)), self.text.bert
        )

    def _towers(self, bert: Bert) -> Towers:
        size = self.settings.train.batch_size or 0
        return Towers(
            bert,
            len(self.dataset.entities),
            len(self.dataset.relations),
            earlier=self.settings.text.earlier_batches * (size + size % 2),
            rngs=nnx.Rngs(self.settings.seed),
        )

    def task(self) -> Task:
        settings = self.settings
        if self.texts.cut:
            say(f"Texts cut to fit text.max_tokens: {self.texts.cut:,}.")
        batches = TowerBatches(self.dataset, self.texts, settings)
        chunks = _chunks(self.text.bert, batches.tokens_a_step)
        batches.in_chunks(chunks)
        return Task(
            TowerObjective(settings.text.pooling, settings.train.margin, chunks),
            batches.steps_per_epoch,
            lambda model: Feed(batches.batch),
            link_knobs(settings),
            validate=self.validate if len(self._validation) else None,
        )

    def finish(self, model: Any) -> None:
        model.vectors = _table(self._read(model, self._tokens))
        opening = self._tokens[:1, :1].repeat(len(self.texts.relations), axis=0)
        relations = self._read(model, np.hstack([opening, self.texts.relations]))
        model.relations = nnx.Variable(sharding.fed(relations))

    def settle(self, model: Any) -> None:
        self.finish(model)  # Another graph gives even a known entity other neighbours.

    def welcome(self, model: Any, old: Any, new: Int[np.ndarray, " new"]) -> None:
        vectors = np.array(model.vectors[...])
        vectors[new] = self._read(model, self._tokens[new])
        model.vectors = _table(vectors)

    def outputs(self, model: Any) -> Encoded:
        vectors, scale = model.vectors[...], jnp.exp(model.log_scale[...])
        entity_tokens, relation_tokens = sharding.fed(
            (self._tokens, self.texts.relations)
        )
        reading = Reading(
            Candidates(vectors, None),
            model.relations[...],
            Scorer(vectors.shape[1], rngs=nnx.Rngs(0)),
            Dropout(0),
            True,
            model.query_tower,
            scale,
            entity_tokens,
            relation_tokens,
            self.settings.text.pooling,
        )
        if not (hops := self.settings.text.rerank_hops):
            return reading
        ends = with_inverses(self.dataset.train, 0)[:, ::2].T
        edges = Edges(*sharding.fed(list(ends)))
        return Rescored.of(
            reading, HopTerm(edges, scale * HOP_BONUS, len(vectors), hops)
        )

    def validate(self, model: Any) -> dict[str, float]:
        self.finish(model)
        return super().validate(model)

    @functools.cached_property
    def _tokens(self) -> Padded:
        return self.texts.entities(np.arange(len(self.dataset.entities)))

    def _read(self, model: Towers, tokens: Padded) -> Float[np.ndarray, "texts width"]:
        pooling = self.settings.text.pooling
        vectors = encode(model.entity_tower, Tokens.from_padded(tokens), pooling)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _table(vectors: np.ndarray) -> Features:
    return Features(jax.tree.map(jnp.asarray, sharding.split(vectors)))


def _chunks(bert: Bert, tokens: int) -> int:
    """How many parts a step runs in. One part's activations fit a third of memory."""
    config = bert.config
    # Numbers that the gradient keeps of a token in a layer, from the compiler's count.
    kept = 18 * config.hidden_size + 4 * config.intermediate_size
    needed = 4 * kept * config.num_hidden_layers * tokens / jax.device_count()
    return cluster.from_first(1 + int(3 * needed / device_bytes()))
