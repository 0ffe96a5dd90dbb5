"""The model that an update starts from, and how fast each of its parts may move."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Bool, PyTree
from scipy import sparse

from jaxkg.data.dataset import Dataset, Triples
from jaxkg.data.degrees import end_counts
from jaxkg.families.embeddings.model import LinkPredictor
from jaxkg.graph.signed import with_inverses
from jaxkg.nn.tables import EntityTable, TableSource, has_entity_rows


def grown_model(
    model: LinkPredictor, old: LinkPredictor, before: Dataset, after: Dataset
) -> LinkPredictor:
    """Fills a new model of `after` with the weights of `old`, a model of `before`."""
    counts = len(before.relations), len(after.relations)
    learned = dict(nnx.to_flat_state(nnx.state(old)))
    for path, variable in nnx.to_flat_state(nnx.state(model)):
        if path != ("similar",) and not isinstance(variable, nnx.RngState):
            values, kept = np.array(variable[...]), learned[path][...]
            values[_old_places(variable, kept.shape, *counts)] = kept
            variable.set_value(jnp.asarray(values))

    trained = end_counts(before.train, len(after.entities)) > 0
    learned_source = isinstance(model.source, TableSource)
    for table in (model.source.vectors if learned_source else None, model.bias):
        if table is not None:
            values = _from_peers(np.array(table[...]), after, trained)
            table.set_value(jnp.asarray(values))
    model.eval()
    return model


def rate_shares(
    model: LinkPredictor,
    old: LinkPredictor,
    before: Dataset,
    after: Dataset,
    facts: Triples,
    old_share: float,
) -> PyTree:
    """Each parameter's share of the learning rate: all of it for what is new.

    An old entity that no new fact names stays still: it would only ever be pushed
    away, as a negative.
    """
    counts = len(before.relations), len(after.relations)
    named, trained = (
        end_counts(triples, len(after.entities)) > 0
        for triples in (facts, before.train)
    )
    by_entity = named * np.where(trained, old_share, 1)
    learned = dict(nnx.to_flat_state(nnx.state(old)))

    def share(path: Any, variable: Any) -> Any:
        if isinstance(variable, EntityTable):
            values = by_entity.reshape(-1, *[1] * (len(variable.shape) - 1))
        else:
            values = np.ones(variable.shape)
            values[_old_places(variable, learned[path].shape, *counts)] = old_share
        return variable.replace(jnp.asarray(values.astype(np.float32)))

    return nnx.map_state(share, nnx.state(model, nnx.Param))


def _old_places(
    variable: Any, shape: tuple[int, ...], before: int, after: int
) -> tuple[Any, ...]:
    """Where an array of the old `shape` lies within the grown `variable`.

    Entities are appended. An axis of relations holds one or two runs of them, plain
    and inverse, and then any further edge types.
    """
    places: list[Any] = [slice(size) for size in shape]
    for axis, (old, new) in enumerate(zip(shape, variable.shape, strict=True)):
        if old != new and not has_entity_rows(variable):
            added, rows = after - before, np.arange(old)
            places[axis] = rows + added * np.minimum(
                rows // before, (new - old) // added
            )
    return tuple(places)


def _from_peers(
    values: np.ndarray, dataset: Dataset, trained: Bool[np.ndarray, " entities"]
) -> np.ndarray:
    """Makes each untrained entity's row a mean of trained ones.

    They are its peers, which have the same relation to the same neighbour. With none,
    they are its neighbours. Both suit any scorer, and any graph encoder's input.
    """
    count, rows = len(values), values.reshape(len(values), -1)
    pivots, relations, members = with_inverses(dataset.train, len(dataset.relations)).T
    keys = pivots.astype(np.int64) * 2 * len(dataset.relations) + relations
    old = trained[members]
    needed = np.isin(keys, keys[~old])
    pivots, members, old = pivots[needed], members[needed], old[needed]
    distinct, groups = np.unique(keys[needed], return_inverse=True)
    sizes = np.bincount(groups, old)[groups]

    def mean(weights: Any, into: Any, size: int, sources: Any, of: np.ndarray) -> Any:
        totals = np.bincount(into, weights, size)
        shares = (weights / np.where(totals > 0, totals, 1)[into]).astype(of.dtype)
        return sparse.csr_array(
            (shares, (into, sources)), (size, len(of))
        ) @ of, totals > 0

    centres, _ = mean(old, groups, len(distinct), members, rows)
    # A small group says more about its members than a large one.
    likeness = (~old & (sizes > 0)) / np.sqrt(np.maximum(sizes, 1))
    blends = (
        mean(~old & trained[pivots], members, count, pivots, rows),
        mean(likeness, members, count, groups, centres),
    )
    for blend, found in blends:
        rows[found] = blend[found]
    return values
