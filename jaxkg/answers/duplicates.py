"""The pairs of entities that are likeliest to be one thing under two labels.

An entity is a bag of its facts and a bag of the pieces of its name, the rare ones
weighing more. Sorting by MinHash signatures (Broder, 1997) puts alike bags side by
side, so only neighbours in a few orders are compared, and never all pairs.
"""

import re
import unicodedata
from collections.abc import Iterator

import numpy as np
from jaxtyping import Float, Int
from scipy.sparse import csr_array

from jaxkg.answers.labels import labelled_column
from jaxkg.data.dataset import Dataset
from jaxkg.graph.ragged import Ids, distinct
from jaxkg.results.rows import Rows, table_of

_HASHES = 32
_WINDOW = 3  # Neighbours compared in each order.
_COMPARED = 20_000  # Pairs whose estimated likeness is then measured exactly.
_NOTE = (
    "The score, from 0 to 1, is how far two entities share their facts and their "
    "names, the rare ones counting most. It is not a probability."
)


def duplicates(dataset: Dataset, top: int) -> Rows:
    count = len(dataset.entities)
    bags = [_Bags(_facts(dataset))]
    if (names := _names(dataset)) is not None:
        bags.append(_Bags(names))
    keys, most = np.zeros(0, np.int64), max(_COMPARED, 4 * top)
    for pairs in (pairs for bag in bags for pairs in bag.neighbours()):
        keys = distinct(np.append(keys, pairs.min(axis=0) * count + pairs.max(axis=0)))
        if len(keys) > 4 * most:
            ends = np.divmod(keys, count)
            guesses = sum(bag.estimated(*ends) for bag in bags)
            keys = keys[np.argpartition(-guesses, 2 * most)[: 2 * most]]
    first, second = np.divmod(keys, count)
    scores = np.mean([bag.likeness(first, second) for bag in bags], axis=0)
    scores[~_may_be_one(dataset, first, second)] = 0
    best = np.lexsort([keys, -scores])[: min(top, np.count_nonzero(scores))]
    columns = labelled_column("entity", dataset.entities, first[best])
    columns |= labelled_column("other", dataset.entities, second[best])
    return Rows(table_of(columns | {"score": scores[best]}), _NOTE)


class _Bags:
    """A row for each entity, marking its tokens."""

    def __init__(self, marks: csr_array) -> None:
        count = marks.shape[0]
        holders = np.bincount(marks.indices, minlength=marks.shape[1])
        self._marks = marks
        self._weights = np.log((count + 1) / np.maximum(holders, 1))
        self._totals = marks @ self._weights
        # Sharing no more than a coincidence would bring proves little.
        self._doubt = np.log(count + 1)
        self._signatures = np.stack([self._drawn(seed) for seed in range(_HASHES)], 1)

    def _drawn(self, seed: int) -> Int[np.ndarray, " entities"]:
        """A token of each bag. Two agree as often as their weighted Jaccard index."""
        marks, filled = self._marks, self._totals > 0
        clocks = np.random.default_rng(seed).exponential(1 / self._weights)
        places = np.argsort(np.argsort(clocks)).astype(np.int32)
        drawn = -1 - np.arange(len(filled), dtype=np.int32)
        drawn[filled] = np.minimum.reduceat(
            places[marks.indices], marks.indptr[:-1][filled]
        )
        return drawn

    def neighbours(self) -> Iterator[Int[np.ndarray, "2 pairs"]]:
        for first in range(_HASHES):
            # Later hashes order the crowd that shares a common token.
            keys = self._signatures[:, np.arange(first - 3, first + 1)].T
            order = np.lexsort(keys)
            steps = range(1, _WINDOW + 1)
            pairs = np.hstack([np.stack([order[:-n], order[n:]]) for n in steps])
            yield pairs[:, np.equal(*keys[-1, pairs])]

    def estimated(self, first: Ids, second: Ids) -> Float[np.ndarray, " pairs"]:
        jaccard = np.mean(self._signatures[first] == self._signatures[second], axis=1)
        totals = self._totals[first] + self._totals[second]
        return self._scored(first, second, totals * jaccard / (1 + jaccard))

    def likeness(self, first: Ids, second: Ids) -> Float[np.ndarray, " pairs"]:
        parts = (slice(start, start + 4096) for start in range(0, len(first), 4096))
        shared = [
            (self._marks[first[part]] * self._marks[second[part]]) @ self._weights
            for part in parts
        ]
        return self._scored(first, second, np.concatenate([np.zeros(0), *shared]))

    def _scored(self, first: Ids, second: Ids, shared: np.ndarray) -> np.ndarray:
        return shared / (
            np.sqrt(self._totals[first] * self._totals[second]) + self._doubt
        )


def _facts(dataset: Dataset) -> csr_array:
    graph = dataset.known_graph
    steps = graph.targets * np.int64(2 * graph.relation_count) + graph.relations
    return _marked(graph.sources, steps, graph.entity_count)


def _names(dataset: Dataset) -> csr_array | None:
    """Runs of three letters, and numbers. None if the labels are mere ids."""
    count, numbered = len(dataset.entities), dict[str, int]()
    owners, tokens, worded = [], [], 0
    for entity, name in enumerate(dataset.entities.shown(np.arange(count))):
        words = _words(name)
        worded += any(len(word) > 2 and word.isalpha() for word in words)
        for piece in (piece for word in words for piece in _pieces(word)):
            owners.append(entity)
            tokens.append(numbered.setdefault(piece, len(numbered)))
    if 4 * worded <= count:
        return None
    return _marked(np.array(owners), np.array(tokens), count)


def _pieces(word: str) -> list[str]:
    """A number matches whole or not at all, and counts as much as a word."""
    if word.isdigit():
        return [f"{word}#{copy}" for copy in range(6)]
    return [f" {word} "[start : start + 3] for start in range(len(word))]


def _words(name: str) -> list[str]:
    """Without case, accents or an IRI's namespace."""
    name = re.sub(r"^\w+://\S*[/#](?=.)", "", name[:300])
    letters = unicodedata.normalize("NFKD", name.casefold())
    plain = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return re.findall(r"\d+|[^\W\d_]+", plain)


def _marked(owners: Ids, tokens: Ids, count: int) -> csr_array:
    kinds, columns = np.unique(tokens, return_inverse=True)
    marks = np.ones(len(owners), bool)
    return csr_array((marks, (owners, columns)), (count, len(kinds)))


def _may_be_one(dataset: Dataset, first: Ids, second: Ids) -> np.ndarray:
    """Not if their types differ, or a fact links them: it would tell them apart."""
    count, types = len(dataset.entities), dataset.entities.types
    heads, _, tails = dataset.known.T.astype(np.int64)
    linked = np.minimum(heads, tails) * count + np.maximum(heads, tails)
    possible = ~np.isin(first * count + second, linked)
    if types is not None:
        one, other = (np.array(types.take(ids).to_pylist()) for ids in (first, second))
        possible &= (one == other) | (one == "") | (other == "")
    return possible
