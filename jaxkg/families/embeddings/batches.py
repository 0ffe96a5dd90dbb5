"""Batches for link prediction. A batch is a function of the seed and the step."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxkg.config.settings import Settings
from jaxkg.data.degrees import end_counts
from jaxkg.errors import JaxkgError
from jaxkg.graph.index import Graph
from jaxkg.graph.messages import Edges, MessageGraph
from jaxkg.graph.negatives import NegativeSampler
from jaxkg.graph.ragged import Ids, padded
from jaxkg.graph.signed import with_inverses
from jaxkg.graph.subgraphs import TRIALS, NeighbourSampler, densified_among, induced
from jaxkg.training.batching import (
    epoch_rng,
    epoch_slice,
    named_in,
    places_among,
    step_rng,
)
from jaxkg.training.examples import FactExamples, QueryExamples, query_weights
from jaxkg.training.symcl import SymmetricPairs

HIDDEN_A_STEP = 2**14  # A larger hidden share lasts for several sampled steps.


class LinkBatch(NamedTuple):
    """Queries `(head, signed relation)`, their tails, and their negatives.

    Entities are indices into `entities`, or plain ids where that is None.
    """

    heads: Int[np.ndarray, " batch"]
    relations: Int[np.ndarray, " batch"]
    tails: Int[np.ndarray, " batch"]
    weights: Float[np.ndarray, " batch"]  # They sum to one.
    # Shared by the batch, or a row for each query; None for all entities.
    negatives: Int[np.ndarray, "*batch negatives"] | None = None
    offsets: Float[np.ndarray, "*batch negatives"] | None = None
    known: Bool[np.ndarray, "batch negatives"] | None = None  # True answers among them.
    selves: Bool[np.ndarray, " batch"] | None = None  # Whose own entity is a negative.
    # KvsAll: each answer's (query, column), padded with a query past the end.
    answers: Int[np.ndarray, "answers 2"] | None = None
    anchors: Int[np.ndarray, " anchors"] | None = None
    positives: Int[np.ndarray, "anchors count"] | None = None
    hidden: Int[np.ndarray, " facts"] | None = None  # Facts to hide, padded with -1.
    entities: Int[np.ndarray, " rows"] | None = None  # Unique; padded past the end.
    edges: Edges | tuple[Edges, ...] | None = None


_ENTITY_FIELDS = ("heads", "tails", "negatives", "anchors", "positives")


class _Part(NamedTuple):
    """What an epoch trains on: everything, unless nodes are sampled."""

    pool: Ids  # Sorted entities.
    rows: Ids | None  # Its facts, then their inverses, as rows of all of those.
    examples: FactExamples | QueryExamples
    negatives: NegativeSampler


class LinkBatches:
    """The batches of a graph's facts. Entities outside `pool` play no part."""

    def __init__(self, graph: Graph, pool: Ids, settings: Settings) -> None:
        facts, entity_count = graph.triples, graph.entity_count
        relation_count = graph.relation_count
        self._settings, self._train = settings, settings.train
        self._facts, self._entity_count = facts, entity_count
        self._signed = with_inverses(facts, relation_count)
        self._weights = query_weights(facts, relation_count, settings.train)
        self._occurrences = end_counts(facts, entity_count)
        self._known = self._pairs = None
        if self._train.filter_negatives and self._train.regime != "kvsall":
            self._known = graph
        if settings.symcl.weight:
            self._pairs = SymmetricPairs(graph, settings.symcl)
        has_encoder = settings.graph.encoder != "none"
        self._sampling = settings.graph.sampling if has_encoder else None
        self._share = int(settings.graph.hidden_share * len(facts))
        is_large = self._sampling == "neighbours" and self._share > HIDDEN_A_STEP
        self._share_lasts = -(-self._share // HIDDEN_A_STEP) if is_large else 0
        self._whole = self._part(pool, None)
        self._epoch = functools.lru_cache(maxsize=1)(self._draw_epoch)
        examples = self._epoch(0)[0].examples
        self.steps_per_epoch = max(1, -(-examples.count // examples.per_step))

    def over(self, graph: MessageGraph | None) -> Callable[[int], LinkBatch]:
        """The batch of each step, with the part of `graph` that the step encodes."""
        match self._sampling:
            case "whole":
                return lambda step: self._draw(step)[0]
            case "neighbours" if graph:
                return self._with_neighbours(graph)
            case "nodes" if graph:
                return self._with_nodes(graph)
        return self._with_rows

    @functools.cached_property
    def is_sparse(self) -> bool:
        """Whether a batch names its rows. If it needs half of them, all are cheaper."""
        if self._sampling:
            return self._sampling == "neighbours"
        return 2 * self._room(self._draw(0)[0]) <= self._entity_count

    def _with_rows(self, step: int) -> LinkBatch:
        batch, _ = self._draw(step)
        if not self.is_sparse:
            return batch
        room = self._room(batch)
        named = self._named(batch)
        batch = _indexed(batch, named)
        return batch._replace(entities=padded(named, room, self._entity_count))

    def _with_neighbours(self, graph: MessageGraph) -> Callable[[int], LinkBatch]:
        trials = [self._draw(step)[0] for step in range(TRIALS)]
        sampler = NeighbourSampler(
            graph,
            seed_count=self._room(trials[0]),
            layers=self._settings.graph.layers,
            fanout=self._settings.graph.fanout,
            typical_seeds=[self._named(trial) for trial in trials],
        )

        @functools.lru_cache(maxsize=1)
        def share(period: int) -> Ids:
            rng = np.random.default_rng([self._settings.seed, 3, period])
            return rng.choice(len(self._facts), self._share, False)

        def make(step: int) -> LinkBatch:
            batch, rng = self._draw(step)
            lasting = share(step // self._share_lasts) if self._share_lasts else None
            named = self._named(batch)
            hidden = np.empty(0, np.int32) if batch.hidden is None else batch.hidden
            entities, edges = sampler.sample(named, hidden, rng, lasting)
            batch = _indexed(batch, named)
            return batch._replace(entities=entities, edges=edges, hidden=None)

        return make

    def _with_nodes(self, graph: MessageGraph) -> Callable[[int], LinkBatch]:
        @functools.lru_cache(maxsize=1)
        def subgraph(epoch: int) -> tuple[Ids, Edges]:
            nodes, settings = self._epoch(epoch)[0].pool, self._settings.graph
            wired = graph
            if settings.densifies_subgraphs:
                wired = densified_among(graph, nodes, settings.densify_degree)
            return nodes, induced(wired, nodes)[1]

        def make(step: int) -> LinkBatch:
            nodes, edges = subgraph(step // self.steps_per_epoch)
            batch = _indexed(self._draw(step)[0], nodes)
            return batch._replace(entities=nodes, edges=edges)

        return make

    def _room(self, batch: LinkBatch) -> int:
        """The most entities that a batch of this shape can name."""
        if batch.negatives is None:
            return len(self._whole.pool)
        # Each tail is also a head, of the same fact's other query.
        slots = [batch.heads, batch.negatives, batch.positives]
        return min(len(self._whole.pool), sum(s.size for s in slots if s is not None))

    def _named(self, batch: LinkBatch) -> Ids:
        if batch.negatives is None:
            return self._whole.pool
        return named_in(*(getattr(batch, name) for name in _ENTITY_FIELDS))

    def _part(self, pool: Ids, rows: Ids | None) -> _Part:
        kind = QueryExamples if self._train.regime == "kvsall" else FactExamples
        assert self._train.batch_size
        signed = self._signed if rows is None else self._signed[rows]
        popular = self._train.popular_negatives
        negatives = NegativeSampler(pool, self._occurrences, popular=popular)
        return _Part(pool, rows, kind(signed, self._train.batch_size), negatives)

    def _draw_epoch(self, epoch: int) -> tuple[_Part, Ids]:
        rng = epoch_rng(self._settings.seed, epoch)
        part = self._whole
        if self._sampling == "nodes":
            nodes = np.sort(rng.permutation(part.pool)[: self._settings.graph.nodes])
            inside = np.isin(self._signed[:, ::2], nodes).all(axis=1)
            if not inside.any():
                raise JaxkgError(
                    f"No fact lies among the {len(nodes):,} entities drawn for an "
                    "epoch. Raise graph.nodes."
                )
            part = self._part(nodes, np.flatnonzero(inside))
        return part, rng.permutation(part.examples.count)

    def _draw(self, step: int) -> tuple[LinkBatch, np.random.Generator]:
        """The step's batch over plain entity ids."""
        rng = step_rng(self._settings.seed, step)
        epoch, position = divmod(step, self.steps_per_epoch)
        part, order = self._epoch(epoch)
        examples, real = epoch_slice(order, position, part.examples.per_step)
        rows, weights, owners, answers = part.examples.choose(examples, real, rng)
        if part.rows is not None:
            rows, answers = part.rows[rows], part.rows[answers]
        if self._weights is not None:
            weights = weights * self._weights[rows]
        heads, relations, tails = self._signed[rows].T
        batch = LinkBatch(heads, relations, tails, weights / weights.sum())
        batch = self._with_negatives(batch, part, rng)

        most = self._whole.examples.most_answers
        if self._train.regime == "kvsall":
            columns = np.searchsorted(part.pool, self._signed[answers, 2])
            places = np.stack([owners, columns], axis=1, dtype=np.int32)
            batch = batch._replace(answers=padded(places, most, len(rows)))
        if self._sampling:
            batch = batch._replace(hidden=self._hidden(answers, most, rng))
        if self._pairs:
            anchors, positives = self._pairs.draw(heads, rng)
            batch = batch._replace(anchors=anchors, positives=positives)
        return batch, rng

    def _hidden(self, answers: Ids, most: int, rng: np.random.Generator) -> Ids | None:
        graph, count = self._settings.graph, len(self._facts)
        parts = [padded(answers % count, most, -1)] if graph.mask_targets else []
        if graph.hidden_share and not self._share_lasts:
            parts.append(rng.choice(count, self._share, False))
        return np.concatenate(parts, dtype=np.int32) if parts else None

    def _with_negatives(
        self, batch: LinkBatch, part: _Part, rng: np.random.Generator
    ) -> LinkBatch:
        negatives, regime = part.pool, self._train.regime
        if regime in ("shared", "sampled"):
            assert self._train.negatives
            each = (len(batch.heads),) if regime == "sampled" else ()
            negatives, offsets = part.negatives.draw(
                (*each, self._train.negatives), rng
            )
            batch = batch._replace(negatives=negatives, offsets=offsets)
            if self._train.self_negative:
                batch = batch._replace(selves=~self._answers_itself(batch))
        elif self._sampling == "whole" and len(negatives) < self._entity_count:
            batch = batch._replace(negatives=negatives)
        if self._known:
            known = self._known.among(batch.heads, batch.relations, negatives)
            batch = batch._replace(known=known)
        return batch

    def _answers_itself(self, batch: LinkBatch) -> Bool[np.ndarray, " batch"]:
        if self._known:
            return self._known.contains(batch.heads, batch.relations, batch.heads)
        return batch.heads == batch.tails


def _indexed(batch: LinkBatch, named: Ids) -> LinkBatch:
    """Replaces ids by their places in the sorted `named`; -1 for those not in it."""
    changes: dict = {}
    for name in _ENTITY_FIELDS:
        if (ids := getattr(batch, name)) is not None:
            changes[name] = places_among(named, ids)
    return batch._replace(**changes)
