"""SimKGC's batches: packed token rows. Each is a function of the seed and the step."""

import functools
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxkg.config.settings import Settings
from jaxkg.families.towers.texts import GraphTexts, Padded
from jaxkg.graph.index import Graph
from jaxkg.graph.signed import with_inverses
from jaxkg.text.packing import SHORTEST_ROW, Packer
from jaxkg.text.tokens import TokenRows, Tokens, paired
from jaxkg.training.batching import (
    epoch_rng,
    epoch_slice,
    named_in,
    places_among,
    step_rng,
)
from jaxkg.training.examples import FactExamples
from jaxkg.training.symcl import SymmetricPairs

_TRIALS = 16


class TowerBatch(NamedTuple):
    """Facts asked both ways, so each query's own entity is among the tails.

    `tails`, `anchors` and `positives` number the texts in `candidates`.
    """

    queries: TokenRows
    candidates: TokenRows  # Each entity once.
    tails: Int[np.ndarray, " batch"]
    weights: Float[np.ndarray, " batch"]  # They sum to one.
    # Which tails, of this batch and then of earlier ones, are wrong for each query.
    wrong: Bool[np.ndarray, "batch tails"]
    anchors: Int[np.ndarray, " anchors"] | None = None
    positives: Int[np.ndarray, "anchors count"] | None = None


class _Texts(NamedTuple):
    queries: Padded
    types: Padded
    candidates: Padded


class TowerBatches:
    def __init__(self, graph: Graph, texts: GraphTexts, settings: Settings) -> None:
        assert settings.train.batch_size
        facts, symcl = graph.triples, settings.symcl
        self._texts, self._settings, self._known = texts, settings, graph
        self._signed = with_inverses(facts, graph.relation_count)
        self._pairs = SymmetricPairs(graph, symcl) if symcl.weight else None
        self._examples = FactExamples(self._signed, settings.train.batch_size)
        self.steps_per_epoch = -(-len(facts) // self._examples.per_step)
        self._order = functools.lru_cache(maxsize=2)(self._draw_order)

        trials = [self._draw(step)[1] for step in range(_TRIALS)]
        self._length = max(SHORTEST_ROW, texts.longest_query)
        self.row_counts = [
            self._room([trial.queries for trial in trials]),
            self._room([trial.candidates for trial in trials]),
        ]
        self.tokens_a_step = sum(self.row_counts) * self._length

    def in_chunks(self, chunks: int) -> None:
        """Makes the rows divide into that many chunks."""
        self.row_counts = [-(-count // chunks) * chunks for count in self.row_counts]

    def batch(self, step: int) -> TowerBatch:
        batch, texts = self._draw(step)
        return batch._replace(
            queries=self._packed(texts.queries, self.row_counts[0], texts.types),
            candidates=self._packed(texts.candidates, self.row_counts[1]),
        )

    def _draw_order(self, epoch: int) -> Int[np.ndarray, " facts"]:
        return epoch_rng(self._settings.seed, epoch).permutation(self._examples.count)

    def questions(self, step: int) -> tuple[Int[np.ndarray, "batch 3"], np.ndarray]:
        epoch, position = divmod(step, self.steps_per_epoch)
        examples, real = epoch_slice(
            self._order(epoch), position, self._examples.per_step
        )
        chosen = self._examples.choose(examples, real)
        return self._signed[chosen.rows], chosen.real / chosen.real.sum()

    def _draw(self, step: int) -> tuple[TowerBatch, _Texts]:
        questions, weights = self.questions(step)
        heads, relations, tails = questions.T
        steps = range(step, step - self._settings.text.earlier_batches - 1, -1)
        columns = np.concatenate([self.questions(max(s, 0))[0][:, 2] for s in steps])
        order = np.argsort(columns)
        wrong = np.empty((len(heads), len(columns)), bool)
        wrong[:, order] = ~self._known.among(heads, relations, columns[order])
        wrong &= np.repeat([s >= 0 for s in steps], len(heads))

        pairs: tuple[np.ndarray, ...] = ()
        if self._pairs:
            pairs = self._pairs.draw(heads, step_rng(self._settings.seed, step))
        named = named_in(tails, *pairs)
        heads, tails, *places = (
            places_among(named, ids) for ids in (heads, tails, *pairs)
        )
        candidates = self._texts.entities(named, hidden=questions[:, ::2])
        queries = paired(candidates[heads], self._texts.relations[relations])
        batch = TowerBatch(None, None, tails, weights, wrong, *places)  # type: ignore[arg-type]
        return batch, _Texts(*queries, candidates)

    def _room(self, trials: list[Padded]) -> int:
        """Rows enough for all but a rare batch, whose longest texts are then cut."""
        needed = []
        for tokens in trials:
            lengths = (tokens >= 0).sum(axis=1)
            places = Packer(lengths).fill(len(lengths), self._length)[1]
            needed.append(places[-1] // self._length + 1)
        return int(np.ceil(np.mean(needed) + 2 * np.std(needed) + 0.5))

    def _packed(
        self, ids: Padded, count: int, types: Padded | None = None
    ) -> TokenRows:
        ids, lengths = ids.copy(), np.count_nonzero(ids >= 0, axis=1)
        while len((filled := Packer(lengths).fill(count, self._length))[0]) < len(ids):
            longest = np.flatnonzero(lengths == lengths.max())
            own = ids[longest] >= 0
            if types is not None:  # The relation is cut last.
                entity = own & (types[longest] == 0)
                own = np.where(entity.sum(axis=1)[:, None] > 2, entity, own)
            places = np.cumsum(own, axis=1)
            last = np.argmax(places == places[:, -1:] - 1, axis=1)  # Before [SEP].
            ids[longest, last], lengths[longest] = -1, lengths.max() - 1
        places = filled[1][np.argsort(filled[0])]
        rows = Tokens.from_padded(ids).rows(places, count, self._length)
        if types is None:
            return rows
        kinds = Tokens.from_padded(np.where(ids < 0, -1, types))
        return rows._replace(types=kinds.rows(places, count, self._length).ids)
