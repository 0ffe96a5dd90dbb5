"""The objective of link prediction: a task loss, penalties, and SymCL."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxkg.config.plugins import REGISTERED
from jaxkg.config.settings import Settings
from jaxkg.families.embeddings.model import Encoded, LinkPredictor
from jaxkg.nn.layers.edges import hide
from jaxkg.nn.losses import links as losses
from jaxkg.nn.losses.dot_softmax import dot_softmax_loss
from jaxkg.nn.scorers.base import Queries
from jaxkg.training.step import Hyperparameters, Measurements
from jaxkg.training.symcl import Alpha, with_alignment

Losses = Float[Array, " batch"]


def hyperparameters_of(settings: Settings) -> Hyperparameters:
    train = settings.train
    return {
        "penalty": train.penalty_weight or 0.0,
        "relation_prediction": train.relation_prediction,
        "symcl": Alpha.of(settings.symcl),
    }


@dataclass(frozen=True)
class LinkObjective:
    loss: str
    smoothing: float
    sharpness: float
    margin: float
    penalty: str
    predicts_relations: bool
    dtype: str
    # A registered loss, and the settings given for it.
    own_loss: Callable[..., Losses] | None = None
    own_options: tuple[tuple[str, Any], ...] = ()

    @classmethod
    def of(cls, settings: Settings) -> "LinkObjective":
        train = settings.train
        assert train.precision
        return cls(
            train.loss,
            train.label_smoothing,
            train.sharpness,
            train.margin,
            train.penalty,
            train.relation_prediction > 0,
            train.precision,
            REGISTERED["train.loss"].get(train.loss),
            tuple(settings.options_of(train.loss).items()),
        )

    def __call__(
        self, model: LinkPredictor, batch: Any, whole_graph: Any, hyper: Hyperparameters
    ) -> tuple[Float[Array, ""], Measurements]:
        edges = whole_graph if batch.edges is None else batch.edges
        encoded = model(edges if batch.hidden is None else hide(edges, batch.hidden))
        vectors = encoded.candidates.vectors
        asked, answers = encoded.take(batch.heads), encoded.take(batch.tails)
        queries = encoded.query_from(asked.vectors, batch.relations)
        if batch.answers is None:
            positives = encoded.compare_paired(queries, answers)
            own = encoded.compare_paired(queries, asked)
            each = self._against_negatives(encoded, queries, positives, own, batch)
        else:
            each = self._kvsall(encoded, queries, batch)
        task_loss = jnp.sum(each * batch.weights)

        triples = encoded.as_triples(asked.vectors, batch.relations, answers.vectors)
        extras = self._regularisers(encoded, *triples, hyper)
        if self.penalty == "dura" and not hasattr(encoded.scorer, "dura"):
            # DURA's basic form, which suits any dot product of a query and an answer.
            squares = jnp.sum(queries**2 + answers.vectors**2, axis=-1)
            extras += hyper["penalty"] * squares
        loss, measured = with_alignment(task_loss, vectors, batch, hyper)
        return loss + jnp.mean(extras, where=batch.weights > 0), measured

    def _against_negatives(
        self,
        encoded: Encoded,
        queries: Queries,
        positives: Losses,
        own: Losses,
        batch: Any,
    ) -> Losses:
        """`own` is the score of each query's own entity."""
        vectors, bias = encoded.candidates
        ids = jnp.arange(len(vectors)) if batch.negatives is None else batch.negatives
        valid = ids != batch.tails[:, None] if batch.known is None else ~batch.known
        if batch.selves is not None:  # It is counted exactly, so not when drawn.
            valid &= ids != batch.heads[:, None]
        offsets = jnp.zeros(ids.shape) if bias is None else bias[ids]
        if self.loss == "softmax" and batch.offsets is not None:
            offsets += batch.offsets
        # Queries with their own negatives read them from the table, chunk by chunk.
        shared = vectors if batch.negatives is None or ids.ndim == 2 else vectors[ids]
        if ids.ndim == 2:
            scores = encoded.scorer.compare_chosen(queries, vectors, ids) + offsets
        elif self.loss == "softmax" and encoded.scorer.is_dot_product():
            each = dot_softmax_loss(
                queries, shared, positives, offsets, valid, self.dtype
            )
            if batch.selves is None:
                return each
            lead = jnp.where(batch.selves, own - positives, losses.ABSENT)
            return jnp.logaddexp(each, lead)  # One more term of the softmax's sum.
        else:
            scores = encoded.scorer.compare(queries, shared) + offsets
        if batch.selves is not None:
            scores = jnp.column_stack([scores, own])
            valid = jnp.column_stack([valid, batch.selves])
        return self._pairwise(positives, scores, valid)

    def _pairwise(self, positives: Losses, negatives: Array, valid: Array) -> Losses:
        scores = positives, negatives, valid
        if self.own_loss:
            return self.own_loss(*scores, **dict(self.own_options))
        match self.loss:
            case "softmax":
                return losses.softmax_loss(*scores)
            case "adversarial":
                return losses.adversarial_loss(*scores, sharpness=self.sharpness)
            case "margin":
                return losses.margin_loss(*scores, margin=self.margin)
        prior = _log_prior(negatives) if self.loss == "bce" else 0
        scores = positives + prior, negatives + prior, valid
        return losses.binary_loss(*scores, smoothing=self.smoothing)

    def _kvsall(self, encoded: Encoded, queries: Queries, batch: Any) -> Losses:
        listed = batch.negatives is not None
        candidates = encoded.take(batch.negatives) if listed else encoded.candidates
        logits = encoded.compare(queries, candidates)
        logits += _log_prior(logits)
        owners, columns = batch.answers.T
        true_logits = logits.at[owners, columns].get(mode="fill", fill_value=0)
        sums = jax.ops.segment_sum(true_logits, owners, len(logits))
        if self.loss != "softmax":
            return losses.kvsall_binary_loss(logits, sums, smoothing=self.smoothing)
        counts = jnp.bincount(owners, length=len(logits))
        return jax.nn.logsumexp(logits, axis=1) - sums / jnp.maximum(counts, 1)

    def _regularisers(
        self,
        encoded: Encoded,
        heads: Array,
        rows: Array,
        tails: Array,
        hyper: Hyperparameters,
    ) -> Losses:
        scorer: Any = encoded.scorer
        triple = heads, encoded.relations[rows], tails
        total = jnp.zeros(len(rows))
        if self.penalty == "l2":
            total += hyper["penalty"] * sum(jnp.mean(x**2, axis=-1) for x in triple)
        elif hasattr(scorer, self.penalty):
            total += hyper["penalty"] * getattr(scorer, self.penalty)(*triple)
        if self.predicts_relations:
            relations = encoded.relations
            if not encoded.reciprocal:
                relations = relations[: len(relations) // 2]
            queries, count = scorer.relation_query(heads, tails), len(relations)
            true = jnp.sum(queries * triple[1], axis=-1)
            others = jnp.arange(count) != rows[:, None]
            misses = dot_softmax_loss(
                queries, relations, true, jnp.zeros(count), others, self.dtype
            )
            total += hyper["relation_prediction"] * misses
        return total


def _log_prior(logits: Float[Array, "batch candidates"]) -> float:
    """Added to binary logits, so that a candidate starts at 1 / candidates, not 1 / 2.

    It changes no rank. Without it the first gradients are huge, and Adam's mean square
    remembers them for thousands of steps.
    """
    return -math.log(logits.shape[1])
