"""Which entities are of the kind that the labels are about."""

import numpy as np
import pyarrow.compute as pc

from jaxkg.data.arrays import flags, numbers
from jaxkg.data.dataset import Dataset
from jaxkg.graph.ragged import Ids
from jaxkg.graph.signed import with_inverses

_TYPE_RELATION = r"(^|[#/:])(type|is_?a|instance_?of)$"


def resembling(graph: Dataset, labelled: Ids) -> Ids:
    """Entities like the labelled ones, themselves included.

    Over half of the signed relations of such an entity are among theirs and, if it
    and they have types, so is a type. Types come from a table or a `type` relation.
    """
    count, signed = len(graph.entities), 2 * len(graph.relations)
    is_labelled = np.isin(np.arange(count), labelled)

    def shares(owners: np.ndarray, traits: np.ndarray) -> tuple[np.ndarray, ...]:
        """How many traits each entity has in common with the labelled, and in all."""
        common = np.isin(traits, traits[is_labelled[owners]])
        return tuple(np.bincount(o, minlength=count) for o in (owners[common], owners))

    edges = with_inverses(graph.train, len(graph.relations))
    keys = np.sort(edges[:, 0].astype(np.int64) * signed + edges[:, 1])
    common, total = shares(*np.divmod(keys[np.diff(keys, prepend=-1) > 0], signed))
    alike = 2 * common > total
    common, total = shares(*_types(graph))
    if total[labelled].any():
        alike &= (common > 0) | (total == 0)
    return np.flatnonzero(alike | is_labelled)


def _types(graph: Dataset) -> tuple[Ids, Ids]:
    """Entities and their types, a pair for each."""
    if (types := graph.entities.types) is not None:
        typed = np.flatnonzero(numbers(pc.binary_length(types)))
        return typed, numbers(pc.dictionary_encode(types).indices)[typed]
    is_type = pc.match_substring_regex(
        graph.relations.labels, _TYPE_RELATION, ignore_case=True
    )
    facts = graph.train[flags(is_type)[graph.train[:, 1]]]
    return facts[:, 0], facts[:, 2]
