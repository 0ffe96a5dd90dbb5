"""Classifying by counts of what lies around an entity: WL and Feat."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, TypeAlias

import jax.numpy as jnp
import numpy as np
from jaxtyping import Int

from jaxkg.data.labelled_graph import Examples
from jaxkg.models.classifiers import CountClassifier
from jaxkg.pipeline.receptive import Keys, places_in
from jaxkg.pipeline.subtrees import Occurrences, Subtrees, degree_features
from jaxkg.progress import say
from jaxkg.runs.classes.method import Features, Ids, Method
from jaxkg.training.history import History
from jaxkg.training.linear import MOST_VALIDATED, validate_head

Sparse: TypeAlias = Any  # A `csr_array`. SciPy is imported late, for a quick start.

_AT_ONCE = 64  # Entities whose paths are held together.
_LEAST_OWNERS = (2, 5)  # A feature is kept if this many training entities have it.


class DegreeCounts(Method):
    """Feat: an entity's edges, counted by signed relation.

    The head reads the counts' square roots at unit length. Cross-validation on the
    training labels chooses the depth, and how common a feature must be.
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
            keys, owners = self._vocabulary(sample[:, 0], depth)
            floors = np.unique(np.minimum(_LEAST_OWNERS, owners.max()))
            keys, owners = keys[owners >= floors[0]], owners[owners >= floors[0]]
            counts = self._counts(sample[:, 0], depth, keys)
            for least in floors:
                rows = _unit_roots(counts[:, owners >= least])
                chosen = validate_head(rows, sample[:, 1], self.class_count)
                trials.append((chosen, depth, least, keys[owners >= least]))
        chosen, depth, least, keys = min(trials, key=lambda trial: trial[0].loss)
        if len(sample) < len(examples):
            keys, owners = self._vocabulary(examples[:, 0], depth)
            keys = keys[owners >= least]
        say(
            f"Counting {len(keys):,} features to depth {depth}, each around {least} or "
            "more training entities."
        )
        model = self.new_model(len(keys))
        model.set_keys(keys)
        model.depth[...] = jnp.int32(depth)
        rows = self.features(model, examples[:, 0]).rows
        self.fit_head(model, rows, examples, chosen)
        return model, History()

    def features(self, model: CountClassifier, entities: Ids) -> Features:
        counts = self._counts(entities, int(model.depth[...]), model.keys())
        return Features(_unit_roots(counts), np.diff(counts.indptr) > 0)

    def _blocks(self, entities: Ids, depth: int) -> Iterator[tuple[Sparse, Keys]]:
        """For a few entities at a time, their counts and the key of each column."""
        from scipy import sparse

        for start in range(0, len(entities), _AT_ONCE):
            block = entities[start : start + _AT_ONCE]
            owners, found = map(
                np.concatenate, zip(*self.find(block, depth), strict=True)
            )
            keys, columns = np.unique(found, return_inverse=True)
            cells = np.ones(len(found), np.float32), (owners, columns)
            yield sparse.csr_array(cells, (len(block), len(keys))), keys

    def _vocabulary(
        self, entities: Ids, depth: int
    ) -> tuple[Keys, Int[np.ndarray, " keys"]]:
        """The features around these entities, and how many of them have each."""
        found = [keys[counts.indices] for counts, keys in self._blocks(entities, depth)]
        return np.unique(np.concatenate(found), return_counts=True)

    def _counts(self, entities: Ids, depth: int, keys: Keys) -> Sparse:
        from scipy import sparse

        blocks = []
        for counts, own in self._blocks(entities, depth):
            cells = counts.data, places_in(keys, own)[counts.indices], counts.indptr
            # Features that are not among `keys` fall in a last column.
            wider = sparse.csr_array(cells, (counts.shape[0], len(keys) + 1))
            blocks.append(wider[:, :-1])
        return sparse.vstack(blocks, "csr")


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


def _unit_roots(counts: Sparse) -> Sparse:
    from scipy import sparse

    totals = np.maximum(counts.sum(axis=1), 1)
    return (sparse.diags_array(1 / totals) @ counts).sqrt()
