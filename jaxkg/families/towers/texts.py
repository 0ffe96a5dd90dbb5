"""The tokens that SimKGC's towers read of a graph's entities and queries."""

import dataclasses

import numpy as np
from jaxtyping import Int
from tokenizers import Tokenizer

from jaxkg.data.dataset import Dataset
from jaxkg.graph.ragged import Ids, expand, places_in_runs
from jaxkg.text.tokens import Tokens, signed_relation_texts

Padded = Int[np.ndarray, "texts length"]  # With -1 as padding, anywhere in a row.
_SHORT = 20  # Words. A shorter description gets its neighbours' names.
_NEIGHBOURS, _RELATION_TOKENS = 10, 24


class GraphTexts:
    """Tokenises every text once. A query is an entity's tokens, then a relation's."""

    def __init__(
        self, dataset: Dataset, tokenizer: Tokenizer, limit: int, *, neighbours: bool
    ) -> None:
        """`limit` is the most tokens of a query, and so of any text."""
        entities, count = dataset.entities, len(dataset.relations)
        signed = signed_relation_texts(dataset.relations)
        relations = Tokens.of(signed, tokenizer, min(_RELATION_TOKENS, limit // 2))
        self.relations = relations.padded()[:, 1:]  # Without [CLS].
        self.limit = limit - self.relations.shape[1]
        self.own = Tokens.of(entities.texts(), tokenizer, self.limit)
        self.cut = int(self.own.cut.sum() + relations.cut[:count].sum())
        longest = self.limit if neighbours else int(self.own.lengths.max())
        self.longest_query = longest + self.relations.shape[1]
        self._names = None
        if not neighbours:
            return
        unexplained = dataclasses.replace(entities, descriptions=None)
        spaced = [f" {name}" for name in unexplained.texts()]
        self._names = Tokens.of(spaced, tokenizer, self.limit)
        described = entities.descriptions
        texts = [""] * len(entities) if described is None else described.to_pylist()
        is_short = np.array([len(text.split()) < _SHORT for text in texts])
        # Each distinct (entity, neighbour), in order; an entity is not its own.
        asked, answers = dataset.graph.sources.astype(np.int64), dataset.graph.targets
        kept = is_short[asked] & (asked != answers)
        self._pairs = np.unique(asked[kept] << 32 | answers[kept])

    def entities(
        self, ids: Ids, hidden: Int[np.ndarray, "pairs 2"] | None = None
    ) -> Padded:
        """Each one's text, and its neighbours' names but across the `hidden` pairs."""
        own = self.own[ids]
        if self._names is None:
            return own.padded()
        rows, neighbours = self._neighbours(ids, hidden)
        names = self._names[neighbours]
        of_name, places = expand(names.starts + 1, names.lengths - 2)
        rows = rows[of_name]
        # The names take the place of the closing [SEP], which moves to their end.
        columns = own.lengths[rows] - 1 + places_in_runs(rows)
        fits = columns < self.limit - 1
        tokens = own.padded(self.limit)
        closing = tokens[np.arange(len(ids)), own.lengths - 1]
        tokens[rows[fits], columns[fits]] = names.ids[places[fits]]
        lengths = own.lengths + np.bincount(rows[fits], minlength=len(ids))
        tokens[np.arange(len(ids)), lengths - 1] = closing
        return tokens

    def _neighbours(self, ids: Ids, hidden: np.ndarray | None) -> tuple[Ids, Ids]:
        ids = ids.astype(np.int64)
        starts, stops = np.searchsorted(self._pairs, [ids << 32, ids + 1 << 32])
        spare = 0 if hidden is None else np.bincount(hidden.ravel()).max()
        rows, places = expand(starts, np.minimum(stops - starts, _NEIGHBOURS + spare))
        pairs = self._pairs[places]
        if hidden is not None:
            both = np.vstack([hidden, hidden[:, ::-1]]).astype(np.int64)
            shown = ~np.isin(pairs, both[:, 0] << 32 | both[:, 1])
            rows, pairs = rows[shown], pairs[shown]
        first = places_in_runs(rows) < _NEIGHBOURS
        return rows[first], pairs[first] & (1 << 32) - 1
