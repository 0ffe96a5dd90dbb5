"""Learning the path term's weights, on facts that neither model nor graph has seen."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxkg import sharding
from jaxkg.families.embeddings.model import Encoded
from jaxkg.families.paths.term import PATHS, PathTerm, PathWeights
from jaxkg.graph.index import Graph
from jaxkg.graph.ragged import padded
from jaxkg.progress import bar
from jaxkg.ranking.scan import largest
from jaxkg.training.loop import Feed, Plan, Task, fit
from jaxkg.training.optimizers import Optimizer
from jaxkg.training.step import Hyperparameters, Measurements

_LIKELY, _RANDOM = 160, 31  # The rivals of each answer.
_AT_ONCE, _BATCH, _EPOCHS, _LEAST_STEPS = 64, 128, 10, 100
_RATE, _RELATION_PENALTY = 0.03, 10.0


class Contest(NamedTuple):
    """Queries, each with its answer first and then some rivals."""

    relations: Int[np.ndarray, " batch"]
    logits: Float[np.ndarray, "batch rivals"]
    counts: Float[np.ndarray, "batch features rivals"]
    # The log of how many entities a rival stands for; -inf if it does not compete.
    offsets: Float[np.ndarray, "batch rivals"]


def learn_weights(
    encoded: Encoded,
    term: PathTerm,
    questions: Int[np.ndarray, "questions 3"],
    known: Graph,
    competing: Bool[np.ndarray, " entities"],
    seed: int,
) -> PathWeights:
    contests = _contests(encoded, term, questions, known, competing, seed)
    count = len(questions)

    def batch(step: int) -> Contest:
        rows = np.random.default_rng([seed, step]).integers(count, size=_BATCH)
        return Contest(*(column[rows] for column in contests))

    steps = max(_EPOCHS * count // _BATCH, _LEAST_STEPS)
    hyper = {"penalty": _RELATION_PENALTY / count}
    return fit(
        term.paths.weights,
        Task(objective, steps, lambda _: Feed(batch), hyper),
        Plan(Optimizer("adam", "linear"), _RATE, steps),
        title="Weighing paths",
    )[0]


def objective(
    weights: PathWeights, batch: Contest, shared: None, hyper: Hyperparameters
) -> tuple[Float[Array, ""], Measurements]:
    def loss(relation: Any, logits: Any, counts: Any, offsets: Any) -> Array:
        scores = weights.scale(relation) * logits + weights(counts, relation) + offsets
        return jax.nn.logsumexp(scores) - scores[0]

    penalty = hyper["penalty"] * jnp.sum(weights.by_relation[...] ** 2)
    return jnp.mean(jax.vmap(loss)(*batch)) + penalty, {}


def _contests(
    encoded: Encoded,
    term: PathTerm,
    questions: np.ndarray,
    known: Graph,
    competing: np.ndarray,
    seed: int,
) -> Contest:
    rng, parts = np.random.default_rng(seed), []
    rivals = np.flatnonzero(competing)
    with bar("Counting paths", len(questions), "query") as progress:
        for start in range(0, len(questions), _AT_ONCE):
            real = min(_AT_ONCE, len(questions) - start)
            asked = padded(questions[start : start + real], _AT_ONCE, 0)
            barred = np.tile(~competing, (_AT_ONCE, 1))
            barred[known.answers(*asked.T[:2])] = True
            drawn = rng.choice(rivals, (_AT_ONCE, _RANDOM)).astype(np.int32)
            contest = jax.device_get(_contest(encoded, term, asked, barred, drawn))
            parts.append(Contest(*(column[:real] for column in contest)))
            progress.update(real)
    return Contest(*map(np.concatenate, zip(*parts, strict=True)))


@jax.jit
@jax.default_matmul_precision("highest")
def _contest(
    encoded: Encoded, term: PathTerm, asked: Array, barred: Array, drawn: Array
) -> Contest:
    def one(row: tuple[Array, ...]) -> Contest:
        (entity, relation, answer), logits, barred, drawn = row
        counts = term.counts(entity, relation)
        promise = logits + jnp.sum(counts[: len(PATHS)], axis=0)
        promise = jnp.where(barred, -jnp.inf, promise)
        best, likely = largest(promise[None], min(_LIKELY, len(promise)))
        # The random rivals stand for all the entities that the likely ones leave.
        each = jnp.log(jnp.sum(~barred) / len(drawn))
        left = (promise[drawn] < best[0, -1]) & ~barred[drawn]
        offsets = jnp.hstack(
            [
                0.0,
                jnp.where(best[0] > -jnp.inf, 0.0, -jnp.inf),
                jnp.where(left, each, -jnp.inf),
            ]
        )
        ids = jnp.hstack([answer, likely[0], drawn])
        return Contest(relation, logits[ids], counts[:, ids], offsets)  # type: ignore[arg-type]

    queries = encoded.query(asked[:, 0], asked[:, 1])
    logits = encoded.compare(queries, sharding.joined(encoded.candidates))
    return sharding.pinned(jax.lax.map(one, (asked, logits, barred, drawn)))
