"""Classifying by counts of what lies around an entity: WL and Feat."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from jaxkg.classify.linear import MOST_VALIDATED, validate_head
from jaxkg.classify.method import HeadInputs, Ids, Method
from jaxkg.classify.models import CountClassifier
from jaxkg.classify.receptive import Keys, places_in
from jaxkg.classify.subtrees import Occurrences, Subtrees, degree_features
from jaxkg.data.labelled_graph import Examples
from jaxkg.progress import say
from jaxkg.store.history import History

Sparse: TypeAlias = Any  # A `csr_array`. SciPy is imported late, for a quick start.
Owners: TypeAlias = Int[np.ndarray, " keys"]  # How many entities have each feature.

_AT_ONCE = 64  # Entities whose paths are held together.
_COMMON = 5  # Training entities that must have a feature for it to be common.
_MOST_FEATURES = 2**20


class Columns(NamedTuple):
    """Which features a head reads, and how it weighs their counts.

    Rare features tell whom an entity knows: all are read, by inverse document
    frequency, from square roots in rows of unit length. Common ones tell what it is
    made of: only those are read, alike, from logarithms that keep its size.
    """

    depth: int
    favours_rare: bool
    keys: Keys
    weights: Float[np.ndarray, " keys+1"]  # The last is for all other features.

    @classmethod
    def of(
        cls, depth: int, favours_rare: bool, keys: Keys, owners: Owners, count: int
    ) -> "Columns":
        least = 1 if favours_rare else min(_COMMON, owners.max())
        kept = np.flatnonzero(owners >= least)
        kept = np.sort(kept[np.argsort(-owners[kept], kind="stable")[:_MOST_FEATURES]])
        owners = np.append(owners[kept], 0)
        if favours_rare:
            weights = 1 + np.log((1 + count) / (1 + owners))
        else:
            weights = np.full(len(owners), np.sqrt(count / owners.sum()))
        return cls(depth, favours_rare, keys[kept], weights.astype(np.float32))

    def rows(self, counts: Sparse, keys: Keys) -> Sparse:
        """From a matrix of counts, whose columns have these keys."""
        places = places_in(self.keys, keys)[counts.indices]
        if self.favours_rare:
            values = np.sqrt(counts.data) * self.weights[places]
            rows = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
            values /= np.sqrt(np.bincount(rows, values**2))[rows]
        else:
            values = np.log1p(counts.data) * self.weights[places]
        shape = counts.shape[0], len(self.weights)
        return type(counts)((values, places, counts.indptr), shape)[:, :-1]


class DegreeCounts(Method):
    """Feat: an entity's edges, counted by signed relation.

    Cross-validation on the training labels chooses the `Columns`.
    """

    has_vectors = False
    is_trained = False

    def depths(self) -> tuple[int, ...]:
        return (1,)

    def find(self, entities: Ids, depth: int) -> Iterator[Occurrences]:
        return degree_features(self.graph, entities)

    def blueprint(self, key_count: int) -> tuple[Any, ...]:
        return CountClassifier, self.class_count, key_count

    def train(self, examples: Examples, **options: Any) -> tuple[Any, History]:
        sample = np.random.default_rng(0).permutation(examples)[:MOST_VALIDATED]
        trials = []
        for depth in self.depths():
            blocks = list(self._blocks(sample[:, 0], depth))
            vocabulary = _vocabulary(blocks)
            for favours_rare in (False, True):
                columns = Columns.of(depth, favours_rare, *vocabulary, len(sample))
                rows = _rows(blocks, columns)
                chosen = validate_head(rows, sample[:, 1], self.class_count)
                trials.append((chosen, depth, favours_rare))
        chosen, depth, favours_rare = min(trials)
        blocks = list(self._blocks(examples[:, 0], depth))
        columns = Columns.of(depth, favours_rare, *_vocabulary(blocks), len(examples))
        how = "the rare ones weighing most" if favours_rare else "all of them common"
        say(f"Counting {len(columns.keys):,} features to depth {depth}, {how}.")

        model = self.new_model(len(columns.keys))
        model.set_keys(columns.keys)
        model.weights[...] = jnp.asarray(columns.weights)
        model.depth[...] = jnp.int32(depth)
        model.favours_rare[...] = jnp.bool_(favours_rare)
        self.fit_head(model, _rows(blocks, columns), examples, chosen)
        return model, History()

    def features(self, model: CountClassifier, entities: Ids) -> HeadInputs:
        depth, weights = int(model.depth[...]), np.asarray(model.weights[...])
        columns = Columns(depth, bool(model.favours_rare[...]), model.keys(), weights)
        rows = _rows(self._blocks(entities, depth), columns)
        return HeadInputs(rows, np.diff(rows.indptr) > 0)

    def _blocks(self, entities: Ids, depth: int) -> Iterator[tuple[Sparse, Keys]]:
        """For a few entities at a time, their counts and the key of each column."""
        from scipy import sparse

        for start in range(0, len(entities), _AT_ONCE):
            block = entities[start : start + _AT_ONCE]
            parts = zip(*self.find(block, depth), strict=True)
            owners, found = map(np.concatenate, parts)
            keys, columns = np.unique(found, return_inverse=True)
            cells = np.ones(len(found), np.float32), (owners, columns)
            yield sparse.csr_array(cells, (len(block), len(keys))), keys


class SubtreeCounts(DegreeCounts):
    """WL: the paths from an entity, with the subtrees at their ends."""

    def depths(self) -> tuple[int, ...]:
        depth = self.settings.classifier.depth
        return (depth,) if depth else (1, 2, 3)

    def find(self, entities: Ids, depth: int) -> Iterator[Occurrences]:
        return self._subtrees(entities, depth)

    @cached_property
    def _subtrees(self) -> Subtrees:
        hub = self.settings.classifier.hub
        return Subtrees(self.graph, most_depth=max(self.depths()), hub=hub)


def _vocabulary(blocks: Iterable[tuple[Sparse, Keys]]) -> tuple[Keys, Owners]:
    found = [keys[counts.indices] for counts, keys in blocks]
    return np.unique(np.concatenate(found), return_counts=True)


def _rows(blocks: Iterable[tuple[Sparse, Keys]], columns: Columns) -> Sparse:
    from scipy import sparse

    return sparse.vstack([columns.rows(*block) for block in blocks], "csr")
