"""The small network that weighs a candidate's features, and how it learns."""

from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from jaxkg.data.arrays import blocks
from jaxkg.families.reasoner import counting
from jaxkg.graph.ragged import Ids
from jaxkg.training.loop import Feed, Plan, Task, fit
from jaxkg.training.optimizers import Optimizer
from jaxkg.training.step import Hyperparameters, Measurements

FIRST_STAGE = 6  # Columns that follow the counted ones. The first is the log-softmax.
LOGIT_SCALE = 4
FEATURES = counting.COUNTED + FIRST_STAGE
# Each member leaves one fold out, so every example has a member that never saw it.
MEMBERS = 3
_WIDE, _NARROW = 32, 16
_BATCH, _EPOCHS, _LEAST_STEPS, _MOST_STEPS, _CHECKS = 32, 3, 200, 2500, 4
_RATE, _RELATION_PENALTY, _DECAY = 0.01, 3.0, 0.01
_NORMALISING = 0.01
_MOST_CHECKED = 3000
_CACHED_ROWS = 2048  # Candidates weighed at once, so that their layers stay in cache.


class Network(nnx.Module):
    """Two layers and a linear skip, for each member. It starts as the skip alone."""

    def __init__(self, signed_count: int, seed: int) -> None:
        rng = np.random.default_rng(seed)

        def random(rows: int, columns: int) -> nnx.Param:
            draws = rng.standard_normal((MEMBERS, rows, columns), np.float32)
            return nnx.Param(draws / np.float32(rows**0.5))

        def zeros(*shape: int) -> nnx.Param:
            return nnx.Param(np.zeros((MEMBERS, *shape), np.float32))

        self.first, self.second = random(FEATURES, _WIDE), random(_WIDE, _NARROW)
        self.biases, self.last = zeros(_WIDE + _NARROW), zeros(_NARROW)
        # What each relation adds to the first layer's biases and to the skip.
        self.by_relation = zeros(signed_count, _WIDE + FEATURES)
        skip = np.zeros((MEMBERS, FEATURES), np.float32)
        skip[:, [counting.RULES, counting.ANSWERED_RULES, counting.WALKS]] = 1.5
        skip[:, [counting.QUERY_PEERS, counting.SLOTS + 7]] = 0.5
        skip[:, counting.CELLS] = 5
        self.skip = nnx.Param(skip)

    def with_first_stage(self) -> "Network":
        """From one that reads counts alone: its mean with the first stage's score."""
        network = jax.tree.map(np.array, self)
        network.last[...] /= 2
        network.skip[...] /= 2
        network.by_relation[..., _WIDE:] /= 2
        network.first[:, counting.COUNTED :] = 0
        network.skip[:, counting.COUNTED] = LOGIT_SCALE / 2
        return network

    def grown(self, relation_count: int) -> "Network":
        """For a graph with further relations, which get no weights of their own."""
        network, own = nnx.clone(self), np.asarray(self.by_relation[...])
        halves = own.reshape(MEMBERS, 2, -1, own.shape[-1])
        added = [(0, 0), (0, 0), (0, relation_count - halves.shape[2]), (0, 0)]
        wider = np.pad(halves, added).reshape(MEMBERS, 2 * relation_count, -1)
        network.by_relation = nnx.Param(wider)
        return network

    def __call__(
        self,
        features: Float[Any, "queries candidates features"],
        relations: Int[Any, " queries"],
    ) -> Float[Any, "queries candidates"]:
        """The scores of one member, sliced from the stack. NumPy or JAX can run it."""
        maximum = features.__array_namespace__().maximum
        own, biases = self.by_relation[...][relations], self.biases[...]
        first = self.first[...]
        # Counts are centred on a half, through the biases.
        shift = biases[:_WIDE] - 0.5 * first[: counting.COUNTED].sum(axis=0)
        hidden = maximum(features @ first + (shift + own[:, None, :_WIDE]), 0)
        hidden = maximum(hidden @ self.second[...] + biases[_WIDE:], 0)
        skip = self.skip[...] + own[:, _WIDE:]
        return hidden @ self.last[...] + (features @ skip[..., None])[..., 0]


def members_of(network: Network) -> list[Network]:
    """On the host, where so small a network is quicker than compiling it."""
    stack = jax.device_get(network)
    return [jax.tree.map(itemgetter(member), stack) for member in range(MEMBERS)]


def weigh(
    members: list[Network],
    features: Float[np.ndarray, "queries pool n"],
    relations: Ids,
) -> Float[np.ndarray, "members queries pool"]:
    scores = np.empty((len(members), *features.shape[:2]), np.float32)
    for rows in blocks(len(features), _CACHED_ROWS // max(1, features.shape[1])):
        part = features[rows].astype(np.float32, copy=False)
        scores[:, rows] = [member(part, relations[rows]) for member in members]
    return scores


def folds_of(queries: Int[np.ndarray, "queries n"]) -> Ids:
    """A query's fold, the same for all its answers."""
    return (queries[:, 0].astype(np.int64) * 40503 + queries[:, 1]) % 65521 % MEMBERS


class Examples(NamedTuple):
    """Queries whose held-out answer is among their candidates."""

    features: Float[np.ndarray, "queries pool features"]
    relations: Int[np.ndarray, " queries"]
    answers: Int[np.ndarray, " queries"]  # A column of the pool.
    competes: Bool[np.ndarray, "queries pool"]
    folds: Int[np.ndarray, " queries"]

    @property
    def logits(self) -> Float[np.ndarray, "queries pool"]:
        return self.features[..., counting.COUNTED]

    def take(self, rows: Any) -> "Examples":
        return Examples(*(column[rows] for column in self))

    def reciprocal_ranks(self, scores: Float[np.ndarray, "queries pool"]) -> np.ndarray:
        own = np.take_along_axis(scores, self.answers[:, None], axis=1)
        ahead = (scores > own) + 0.5 * (scores == own)
        return 1 / (0.5 + np.sum(ahead * self.competes, axis=1))

    def unseen_scores(self, network: Network) -> Float[np.ndarray, "queries pool"]:
        """By the member that did not learn on each."""
        scores = np.empty(self.competes.shape, np.float32)
        for fold, member in enumerate(members_of(network)):
            own = self.folds == fold
            scores[own] = weigh([member], self.features[own], self.relations[own])[0]
        return scores


def learn(network: Network, examples: Examples, seed: int) -> Network:
    """The network at its best cross-fitted MRR. Each fold must have an example."""
    count = len(examples.folds)
    shares = [np.flatnonzero(examples.folds != member) for member in range(MEMBERS)]
    checked = examples.take(slice(_MOST_CHECKED))

    def batch(step: int) -> Examples:
        rng = np.random.default_rng([seed, step])
        return examples.take(np.stack([rng.choice(rows, _BATCH) for rows in shares]))

    def validate(network: Network) -> dict[str, float]:
        return {"mrr": checked.reciprocal_ranks(checked.unseen_scores(network)).mean()}

    steps = int(np.clip(_EPOCHS * count // _BATCH, _LEAST_STEPS, _MOST_STEPS))
    steps -= steps % _CHECKS
    hyper = {"penalty": _RELATION_PENALTY / count}
    return fit(
        jax.tree.map(jnp.array, network),  # A copy, since the trainer consumes it.
        Task(_objective, steps // _CHECKS, lambda _: Feed(batch), hyper, validate),
        Plan(Optimizer("adam", "linear", 20, _DECAY), _RATE, steps),
        title="Weighing the evidence",
    )[0]


def _objective(
    network: Network, batch: Examples, shared: None, hyper: Hyperparameters
) -> tuple[Float[Array, ""], Measurements]:
    features = batch.features.astype(jnp.float32)
    scores = jax.vmap(Network.__call__)(network, features, batch.relations)
    totals = jax.nn.logsumexp(jnp.where(batch.competes, scores, -1e9), axis=-1)
    own = jnp.take_along_axis(scores, batch.answers[..., None], axis=-1)[..., 0]
    # Holding the totals near zero makes a score about the log of a share.
    losses = totals - own + _NORMALISING * totals**2
    penalty = hyper["penalty"] * jnp.sum(network.by_relation[...] ** 2) / MEMBERS
    return losses.mean() + penalty, {}
