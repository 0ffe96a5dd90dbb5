"""The model that an update starts from, and how fast each of its parts may move."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Bool, PyTree
from scipy import sparse

from jaxkg.answers.answerer import Trained
from jaxkg.data.dataset import Dataset, Triples
from jaxkg.data.degrees import end_counts
from jaxkg.families.embeddings.family import LinkSetup
from jaxkg.families.embeddings.model import LinkPredictor
from jaxkg.graph.signed import with_inverses
from jaxkg.nn.tables import Table, TableSource, has_entity_rows


def starting_model(old: Trained, setup: LinkSetup) -> LinkPredictor:
    """The old weights, with rows for the new labels, and similarity edges anew."""
    model = setup.new_model()
    counts = len(old.dataset.relations), len(setup.dataset.relations)
    before = dict(nnx.to_flat_state(nnx.state(old.model)))
    for path, variable in nnx.to_flat_state(nnx.state(model)):
        if path != ("similar",) and not isinstance(variable, nnx.RngState):
            values, learned = np.array(variable[...]), before[path][...]
            values[_old_places(variable, learned.shape, *counts)] = learned
            variable.set_value(jnp.asarray(values))

    trained = _trained_entities(old, setup.dataset)
    learned_source = isinstance(model.source, TableSource)
    for table in (model.source.vectors if learned_source else None, model.bias):
        if table is not None:
            values = _from_peers(np.array(table[...]), setup.dataset, trained)
            table.set_value(jnp.asarray(values))
    model.eval()
    setup.densify(model, among=setup.pool)
    return model


def paces(old: Trained, setup: LinkSetup, facts: Triples, old_pace: float) -> PyTree:
    """Each parameter's share of the learning rate: all of it for what is new.

    An old entity that no new fact names stays still: it would only ever be pushed
    away, as a negative.
    """
    dataset = setup.dataset
    counts = len(old.dataset.relations), len(dataset.relations)
    named = end_counts(facts, len(dataset.entities)) > 0
    by_entity = named * np.where(_trained_entities(old, dataset), old_pace, 1)
    before = dict(nnx.to_flat_state(nnx.state(old.model)))

    def pace(path: Any, variable: Any) -> Any:
        if isinstance(variable, Table):
            values = by_entity.reshape(-1, *[1] * (len(variable.shape) - 1))
        else:
            values = np.ones(variable.shape)
            values[_old_places(variable, before[path].shape, *counts)] = old_pace
        return variable.replace(jnp.asarray(values.astype(np.float32)))

    return nnx.map_state(pace, nnx.state(setup.abstract_model(), nnx.Param))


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


def _trained_entities(old: Trained, dataset: Dataset) -> Bool[np.ndarray, " entities"]:
    return end_counts(old.dataset.train, len(dataset.entities)) > 0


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
