"""The path term: how strongly short paths join a query's entity to a candidate.

Vectors blur what the graph says exactly: that a near-identical phrase has this very
answer, or that the candidate already points back. A small network weighs such counts.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx, struct
from jaxtyping import Array, Float, Int

from jaxkg.nn.tables import EntityFeatures
from jaxkg.ranking.rescored import Id

ALIKE = 32  # Similar entities kept for each one.
# A path's steps, and the most branches followed at each. s goes to a similar entity,
# r along the query's relation, i along its inverse, and a along any relation.
PATHS = {
    "s": (32,),
    "i": (128,),
    "a": (256,),
    "sr": (32, 32),
    "si": (32, 8),
    "sa": (32, 32),
    "rs": (64, 32),
    "as": (64, 32),
    "ra": (32, 32),
    "ar": (64, 16),
    "aa": (64, 32),
    "srs": (32, 6, 16),
    "sas": (16, 12, 16),
    "aaa": (16, 12, 12),
}
_FEATURES = len(PATHS) + 4
_HIDDEN = 24
_SOFTNESS = 0.15  # A fall in cosine by this much divides a step's weight by e.
_FAINT = 0.01  # A path of less weight hardly counts.
_FEW = 100  # Fewer entities without facts say nothing of how often those are answers.


class PathWeights(nnx.Module):
    """Maps a candidate's counts to what is added to its logit."""

    def __init__(self, relation_count: int, *, rngs: nnx.Rngs) -> None:
        signed = 2 * relation_count
        first = jax.random.normal(rngs.params(), (_HIDDEN, _FEATURES))
        self.first = nnx.Param(first / _FEATURES**0.5)
        self.offsets = nnx.Param(jnp.zeros(_HIDDEN))
        # Over the hidden units, the candidate's counts and its logit.
        self.last = nnx.Param(jnp.zeros(_HIDDEN + _FEATURES))
        # What each relation adds to `offsets` and `last`.
        self.by_relation = nnx.Param(jnp.zeros((signed, 2 * _HIDDEN + _FEATURES)))

    def scale(self, relation: Id) -> Float[Array, ""]:
        return jnp.exp(self.last[-1] + self.by_relation[relation, -1])

    def __call__(
        self, counts: Float[Array, "features candidates"], relation: Id
    ) -> Float[Array, " candidates"]:
        own = self.by_relation[relation]
        offsets, last = self.offsets[...] + own[:_HIDDEN], self.last + own[_HIDDEN:]
        hidden = jax.nn.relu(self.first[...] @ counts + offsets[:, None])
        # The last count is the query's own, which alone would move all scores alike.
        return last[:_HIDDEN] @ hidden + last[_HIDDEN:-1] @ counts[:-1]


class Paths(nnx.Module):
    """What a run stores of the term. An entity's list of alike ones may end in -1."""

    def __init__(self, entity_count: int, relation_count: int, rngs: nnx.Rngs) -> None:
        self.weights = PathWeights(relation_count, rngs=rngs)
        self.alike = EntityFeatures(jnp.full((entity_count, ALIKE), -1, jnp.int32))
        self.cosines = EntityFeatures(jnp.zeros((entity_count, ALIKE)))
        # Entities without facts when the weights were learned, and in today's graph.
        self.strangers = nnx.Variable(jnp.ones(2))


class _Branches(NamedTuple):
    ends: Int[Array, "entities width"]
    shares: Float[Array, "entities width"]
    forwards: Any  # Whether each follows the query's relation,
    backwards: Any  # or its inverse.


@struct.dataclass
class PathTerm:
    """`Paths` over a graph. The answers of (e, r) start at `starts[e · signed + r]`."""

    paths: Paths
    starts: Int[Array, " queries_and_one"]
    answers: Int[Array, " edges"]
    # For each signed relation, log(1 + how often each entity is its answer).
    popularity: Float[Array, "signed entities"]
    degrees: Float[Array, " entities"]

    def scale(self, relation: Id) -> Float[Array, ""]:
        return self.paths.weights.scale(relation)

    def for_all(self, entity: Id, relation: Id) -> Float[Array, " entities"]:
        return self._weighed(self.counts(entity, relation), relation, self.degrees)

    def for_one(self, entity: Id, relation: Id, answer: Id) -> Float[Array, ""]:
        walks = (self._walk(path, entity, relation) for path in PATHS)
        sums = jnp.stack(
            [jnp.sum(weights * (ends == answer)) for ends, weights in walks]
        )
        counts = self._counts(sums[:, None], entity, relation, answer[None])
        return self._weighed(counts, relation, self.degrees[answer])[0]

    def counts(self, entity: Id, relation: Id) -> Float[Array, "features entities"]:
        count = len(self.degrees)
        walks = [self._walk(path, entity, relation) for path in PATHS]
        places = jnp.hstack([row * count + ends for row, (ends, _) in enumerate(walks)])
        weights = jnp.hstack([weights for _, weights in walks])
        sums = jax.ops.segment_sum(weights, places, len(PATHS) * count)
        return self._counts(sums.reshape(-1, count), entity, relation, slice(None))

    def _counts(
        self, sums: Array, entity: Id, relation: Id, ids: Array | slice
    ) -> Array:
        degrees = self.degrees[ids]
        plain = [
            self.popularity[relation, ids],
            jnp.log(1 + degrees),
            degrees == 0,
            jnp.full(len(degrees), jnp.log(1 + self.degrees[entity])),
        ]
        return jnp.vstack([jnp.log(1 + sums / _FAINT), *plain]) / 2

    def _weighed(self, counts: Array, relation: Id, degrees: Array) -> Array:
        # What was learned is the chance of any stranger, which more of them share.
        then, now = self.paths.strangers[...]
        crowding = jnp.log(jnp.where(then < _FEW, 1, jnp.maximum(now / then, 1)))
        return self.paths.weights(counts, relation) - crowding * (degrees == 0)

    def _walk(self, path: str, entity: Id, relation: Id) -> tuple[Array, Array]:
        """Where the path's branches end, and their weights.

        A fact is no evidence for itself, so that it scores alike known or held out.
        """
        ends, weights, asked_about = entity[None], jnp.ones(1), jnp.zeros((0, 1), int)
        for step, width in zip(path, PATHS[path], strict=True):
            starts = ends[:, None]
            ends, shares, forwards, backwards = self._step(step, ends, relation, width)
            # The answer x, if this step crosses the fact (entity, relation, x).
            crossed = jnp.where(backwards & (ends == entity), starts, -1)
            crossed = jnp.where(forwards & (starts == entity), ends, crossed)
            asked_about = jnp.vstack([asked_about.repeat(width, 1), crossed.ravel()])
            ends, weights = ends.ravel(), (weights[:, None] * shares).ravel()
        return ends, weights * jnp.all(asked_about != ends, axis=0)

    def _step(self, step: str, entities: Array, relation: Id, width: int) -> _Branches:
        if step == "s":
            ends = self.paths.alike[...][entities][:, :width]
            cosines = self.paths.cosines[...][entities][:, :width]
            shares = jnp.exp((cosines - 1) / _SOFTNESS) * (ends >= 0)
            return _Branches(jnp.maximum(ends, 0), shares, False, False)
        signed = len(self.popularity)
        inverse = (relation + signed // 2) % signed

        def edges(first: Any, span: int = 1) -> tuple[Array, Array]:
            keys = entities[:, None] * signed + first
            return self.starts[keys], self.starts[keys + span]

        own, opposite = edges(relation), edges(inverse)
        starts, stops = {"r": own, "i": opposite, "a": edges(0, signed)}[step]
        # A hub's edges are followed at even spacing, and each says less.
        branches, sizes = jnp.arange(width), stops - starts
        places = starts + branches * jnp.maximum(sizes, width) // width
        return _Branches(
            self.answers.at[places].get(mode="clip"),
            (branches < sizes) * jax.lax.rsqrt(jnp.maximum(sizes, 1.0)),
            *((first <= places) & (places < end) for first, end in (own, opposite)),
        )
