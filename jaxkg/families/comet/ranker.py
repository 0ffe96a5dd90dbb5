"""Ranking entities by the likelihood of their names, and writing new ones."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from jaxkg.families.comet.reader import Reader
from jaxkg.families.comet.search import Search, run
from jaxkg.families.comet.texts import CometTexts, Sequence
from jaxkg.graph.ragged import Ids
from jaxkg.nn.transformer import Transformer
from jaxkg.progress import bar
from jaxkg.ranking.ranker import Filter, Queries, Questions, Ranks

_SCORED_AT_ONCE = 2048
_ROUNDING = 1e-2  # More than two readings of one sentence can differ by.
_PART_OF_A_LETTER = "\N{REPLACEMENT CHARACTER}"
_NODES_A_QUERY = 200  # About what the best ten answers take.


class CometRanker:
    """A score is the log-probability of the answer's name and its end.

    Args:
        exact_ranks: If given, an answer that this many entities beat is counted as
            tied with all the others, so its two extreme ranks enclose the true one.
    """

    def __init__(
        self, model: Transformer, texts: CometTexts, exact_ranks: int | None = None
    ) -> None:
        self._model, self._texts = model, texts
        self._reader = Reader(model, texts.limit)
        self._exact_ranks = exact_ranks or len(texts.answers)

    @property
    def cost(self) -> float:
        config = self._model.config
        token = 12 * config.hidden_size * config.num_hidden_layers + config.vocab_size
        return 1 + _NODES_A_QUERY * token / len(self._texts.answers)

    @functools.cached_property
    def vectors(self) -> tuple[Any, Any]:
        """COMET has none of its own, so these are means of its word embeddings."""
        words = np.asarray(self._model.words.embedding[...])

        def means(tokens: np.ndarray) -> np.ndarray:
            rows, places = np.nonzero((tokens >= 0) & (tokens != self._texts.end))
            shares = 1 / np.bincount(rows)[rows].astype(np.float32)
            cells, shape = (rows, tokens[rows, places]), (len(tokens), len(words))
            return sparse.csr_array((shares, cells), shape) @ words

        return means(self._texts.answers), means(self._texts.relations)

    def score(self, questions: Questions) -> Float[np.ndarray, " questions"]:
        scores = np.zeros(len(questions))
        for first in range(0, len(questions), _SCORED_AT_ONCE):
            asks: dict[Sequence, list[tuple[int, int]]] = {}
            part = questions[first : first + _SCORED_AT_ONCE].tolist()
            for row, (entity, relation, answer) in enumerate(part, first):
                sequence = self._texts.prompt(entity, relation)
                for token in self._texts.answer(answer):
                    asks.setdefault(sequence, []).append((row, token))
                    sequence += (token,)
            sequences = list(asks)
            for index, next_token in self._reader.next_tokens(sequences):
                for row, token in asks[sequences[index]]:
                    scores[row] += next_token[token]
        return scores.astype(np.float32)

    def top(
        self, queries: Queries, k: int, filter: Filter, *, batch_size: int = 512
    ) -> tuple[Float[np.ndarray, "queries k"], Int[np.ndarray, "queries k"]]:
        scores = np.full((len(queries), k), -np.inf, np.float32)
        ids = np.zeros((len(queries), k), np.int32)

        def start(row: int) -> Search:
            return self._search(queries[row], filter, k)

        for row, search in self._finished(start, len(queries), batch_size):
            best, found = (part[:k] for part in search.found())
            scores[row, : len(best)], ids[row, : len(best)] = best, found
        return scores, ids

    def ranks(
        self, questions: Questions, filter: Filter, *, batch_size: int = 512
    ) -> Ranks:
        """Questions that share a query share its search."""
        queries, owners = np.unique(questions[:, :2], axis=0, return_inverse=True)
        order, sizes = np.argsort(owners, kind="stable"), np.bincount(owners)
        groups = np.split(order, np.cumsum(sizes)[:-1])
        floors = self.score(questions) - _ROUNDING
        ranks = np.zeros((2, len(questions)), np.int32)

        def start(row: int) -> Search:
            answers, floor = questions[groups[row], 2], floors[groups[row]].min()
            return self._search(queries[row], filter, self._exact_ranks, answers, floor)

        with bar("Ranking", len(questions), "query") as progress:
            for row, search in self._finished(start, len(queries), batch_size):
                for question in groups[row]:
                    ranks[:, question] = _standing(search, questions[question, 2])
                progress.update(len(groups[row]))
        return Ranks(*ranks)

    def generate(
        self, entity: int, relation: int, count: int, is_new: Callable[[str], bool]
    ) -> list[str]:
        """The likeliest new phrases that a beam search finds."""
        texts, width = self._texts, max(32, 4 * count)
        prompt = texts.prompt(entity, relation)
        beam, scores = [prompt], np.zeros(1)
        written: dict[str, float] = {}
        for _ in range(texts.longest_answer):
            rows = dict(self._reader.next_tokens(beam))
            totals = scores[:, None] + np.array([rows[i] for i in range(len(beam))])
            for sequence, total in zip(beam, totals[:, texts.end], strict=True):
                phrase = texts.tokenizer.decode(sequence[len(prompt) :]).strip()
                is_whole = phrase.isprintable() and _PART_OF_A_LETTER not in phrase
                if phrase and is_whole and is_new(phrase):
                    written[phrase] = max(total, written.get(phrase, -np.inf))
            totals[:, texts.end] = -np.inf
            floor = sorted([-np.inf] * count + list(written.values()))[-count]
            flat = totals.ravel()
            best = np.argpartition(-flat, min(width, len(flat) - 1))[:width]
            if not len(best := best[flat[best] > floor]):
                break
            pairs = zip(*np.unravel_index(best, totals.shape), strict=True)
            beam, scores = [(*beam[i], int(token)) for i, token in pairs], flat[best]
        return sorted(written, key=written.__getitem__, reverse=True)[:count]

    @functools.cached_property
    def _sorted(self) -> Ids:
        return np.lexsort(self._texts.answers.T[::-1]).astype(np.int32)

    def _search(
        self,
        query: Int[np.ndarray, " 2"],
        filter: Filter,
        k: int,
        answers: Ids | None = None,
        floor: float = -np.inf,
    ) -> Search:
        competes = np.ones(len(self._sorted), bool)
        if filter.allowed is not None:
            competes = filter.allowed.admits(query[1], np.arange(len(competes)))
        competes[filter.pairs(query[:1], query[1:])[1]] = False
        sought = competes.copy()
        if answers is not None:
            sought[answers] = True
        entities = self._sorted[sought[self._sorted]]
        prompt = self._texts.prompt(*query)
        return Search(self._texts, prompt, entities, competes, k, floor)

    def _finished(
        self, start: Callable[[int], Search], count: int, batch_size: int
    ) -> Iterator[tuple[int, Search]]:
        size = int(np.clip(2**23 // len(self._sorted), 1, batch_size))
        for first in range(0, count, size):
            searches = [start(row) for row in range(first, min(first + size, count))]
            run(searches, self._reader)
            yield from enumerate(searches, first)


def _standing(search: Search, answer: int) -> tuple[int, int]:
    """How many competing entities beat the answer, and how many tie with it."""
    scores, ids = search.found()
    rivals = scores[search.counts[ids] & (ids != answer)]
    if len(own := scores[ids == answer]):
        return np.sum(rivals > own[0]), np.sum(rivals == own[0])
    return len(rivals), search.counts.sum() - search.counts[answer] - len(rivals)
