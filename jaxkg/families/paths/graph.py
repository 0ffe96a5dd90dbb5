"""The path term within a run: its facts, its alike entities, and its graph."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from jaxkg import sharding
from jaxkg.data.dataset import Dataset
from jaxkg.data.degrees import end_counts
from jaxkg.errors import JaxkgError
from jaxkg.families.embeddings.model import Encoded
from jaxkg.families.paths.term import ALIKE, Paths, PathTerm
from jaxkg.families.paths.weighing import learn_weights
from jaxkg.graph.ragged import Ids
from jaxkg.graph.signed import with_inverses
from jaxkg.nn import tables as sources
from jaxkg.progress import say
from jaxkg.ranking.neighbours import nearest

Features = Float[np.ndarray, "entities width"]
# Of the training facts, set aside to weigh paths on. Fewer would teach only noise.
_SHARE, _LEAST, _MOST = 0.05, 40, 4000
_MOST_QUERIES = 2**28


def why_too_large(dataset: Dataset) -> str | None:
    entities, relations = len(dataset.entities), len(dataset.relations)
    if 2 * entities * relations <= _MOST_QUERIES:
        return None
    return (
        f"{entities:,} entities and {relations:,} relations are too many for the path "
        f"term: their product must stay under {_MOST_QUERIES // 2:,}."
    )


def set_aside(count: int) -> Bool[np.ndarray, " facts"]:
    """The facts that the model does not learn, so that paths can be weighed on them.

    They are the same for every seed, so that a sweep's seeds share compiled shapes.
    """
    aside = min(int(_SHARE * count), _MOST)
    return np.random.default_rng([0, 3]).permutation(count) < aside * (aside >= _LEAST)


def path_term(paths: Paths, dataset: Dataset) -> PathTerm:
    if reason := why_too_large(dataset):
        raise JaxkgError(f"{reason} Train with model.paths=false.")
    count, signed = len(dataset.entities), 2 * len(dataset.relations)
    asked, relations, answers = with_inverses(dataset.train, signed // 2).T
    keys = asked * signed + relations
    sizes = np.bincount(keys, minlength=count * signed).astype(np.int32)
    by_relation = sizes.reshape(count, signed).T
    arrays = (
        np.cumsum(np.append(np.int32(0), sizes), dtype=np.int32),
        answers[np.lexsort([answers, keys])],
        # An entity answers a relation as often as it asks the inverse.
        np.log1p(np.roll(by_relation, signed // 2, axis=0), dtype=np.float32),
        by_relation.sum(axis=0, dtype=np.float32),
    )
    return PathTerm(paths, *sharding.fed(arrays))


def weigh(
    paths: Paths,
    encoded: Encoded,
    taught: Dataset,
    whole: Dataset,
    features: Features,
    seed: int,
) -> None:
    """Learns the weights on the facts of `whole.train` that `taught.train` lacks."""
    counts = len(whole.entities), len(whole.relations)
    in_training = end_counts(whole.train, counts[0]) > 0
    inside, outside = np.flatnonzero(in_training), np.flatnonzero(~in_training)
    add_alike(paths, features, inside, inside)
    if len(aside := whole.train[set_aside(len(whole.train))]):
        say(f"Weighing paths on {len(aside):,} facts that the vectors did not learn.")
        paths.weights = learn_weights(
            encoded,
            path_term(paths, taught),
            with_inverses(aside, counts[1]),
            whole.graph,
            in_training,
            seed,
        )
    strangers = np.count_nonzero(end_counts(taught.train, counts[0])[inside] == 0)
    paths.strangers[...] = paths.strangers[...].at[0].set(strangers)
    admit(paths, whole, features, outside)


def admit(paths: Paths, dataset: Dataset, features: Features, new: Ids) -> None:
    """Makes entities without a list of alike ones part of the graph, like any other."""
    everyone = np.arange(len(features))
    add_alike(paths, features, new, everyone)
    add_alike(paths, features, np.setdiff1d(everyone, new), new, anew=False)
    strangers = np.count_nonzero(end_counts(dataset.train, len(everyone)) == 0)
    paths.strangers[...] = paths.strangers[...].at[1].set(strangers)


def add_alike(
    paths: Paths, features: Features, receivers: Ids, senders: Ids, *, anew: bool = True
) -> None:
    """Lists each receiver's nearest senders, anew or along with those it has."""
    alike, cosines = np.array(paths.alike[...]), np.array(paths.cosines[...])
    if anew:
        alike[receivers] = -1
    if len(receivers) and len(senders):
        near, rows = nearest(features[receivers], features[senders], ALIKE + 1)
        ids = np.hstack([alike[receivers], np.where(rows < 0, -1, senders[rows])])
        ids[ids == receivers[:, None]] = -1
        near = np.where(ids < 0, -2, np.hstack([cosines[receivers], near]))
        order = np.argsort(-near, axis=1, kind="stable")[:, :ALIKE]
        alike[receivers] = np.take_along_axis(ids, order, axis=1)
        cosines[receivers] = np.take_along_axis(near, order, axis=1)
    paths.alike, paths.cosines = (
        sources.EntityFeatures(sharding.split(jnp.asarray(table)))
        for table in (alike, cosines)
    )
