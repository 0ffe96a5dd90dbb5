"""The types and names that a file of triples gives its entities.

Many exports number their ids within a type, so that drug 16 and gene 16 are two
entities. These get the labels "drug:16" and "gene:16".
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxkg.data.arrays import flags, indices, numbers, repeated, strings
from jaxkg.data.encoding import number_labels
from jaxkg.data.headers import NUMBER
from jaxkg.data.triples import LabelledTriples
from jaxkg.data.vocabulary import Vocabulary


def with_type(ids: pa.Array, types: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(types, ids, strings([":"])[0])


def typed_labels(
    given_ids: list[pa.Array],
    given_types: list[pa.Array],
    known: Vocabulary | None,
    *,
    typed_ids: bool,
    always: Sequence[str] = (),
    first: str | None = None,
) -> tuple[pa.Array, bool]:
    """A label for each id and type: the id alone, or "type:id" if two types share it.

    Once any do, every id that is a bare number gets its type, so that all are spelled
    alike. The second result says whether that is so.

    Args:
        known: A run's entities, whose spelling is kept.
        typed_ids: Whether bare numbers get their types in any case.
        always: Types that are written before each of their ids.
        first: A type that has the first claim to a bare id.
    """
    ids, id_codes = number_labels(given_ids)
    types, type_codes = number_labels(given_types)
    pairs, codes = np.unique(
        id_codes * np.int64(len(types)) + type_codes, return_inverse=True
    )
    id_codes, type_codes = np.divmod(pairs, len(types))
    ids, types = ids.take(indices(id_codes)), types.take(indices(type_codes))

    has_type = numbers(pc.binary_length(types)) > 0
    needed = np.bincount(id_codes, has_type)[id_codes] > 1
    typed_ids = typed_ids or (known is None and bool(needed.any()))
    needed |= typed_ids & flags(pc.match_substring_regex(ids, f"^{NUMBER}$"))
    needed &= ~flags(pc.is_in(types, strings([first] if first else [])))
    longer = with_type(ids, types)
    if known is not None and len(known):
        places = known.ids(ids)
        had = (known.types or repeated("", len(known))).take(indices(places.clip(0)))
        differs = flags(pc.not_equal(had, types)) & (numbers(pc.binary_length(had)) > 0)
        needed = np.where(places < 0, needed, differs) | (known.ids(longer) >= 0)
    needed |= flags(pc.is_in(types, strings(always)))
    needed &= has_type & ~flags(pc.is_in(ids, strings(["?", ""])))
    chosen = np.arange(len(ids)) + len(ids) * needed
    return pa.concat_arrays([ids, longer]).take(indices(chosen[codes])), typed_ids


def separate_ids(
    parts: Sequence[LabelledTriples],
    known: Vocabulary | None = None,
    typed_ids: bool = False,
) -> tuple[list[LabelledTriples], bool]:
    """Spells the parts' heads and tails as `typed_labels` does."""
    typed = [part for part in parts if "types" in part.details and part.ends_are_ids]
    if not typed:
        return list(parts), typed_ids
    labels, typed_ids = typed_labels(
        [ends for part in typed for ends in (part.heads, part.tails)],
        [part.details["types"] for part in typed],
        known,
        typed_ids=typed_ids,
    )
    result, start = [], 0
    for part in parts:
        if part in typed:
            heads, tails = (
                labels.slice(start + n * len(part), len(part)) for n in (0, 1)
            )
            part = replace(part, heads=heads, tails=tails)
            start += 2 * len(part)
        result.append(part)
    return result, typed_ids


def with_nodes(entities: Vocabulary, parts: Sequence[LabelledTriples]) -> Vocabulary:
    """Adds the details that the parts give. Where rows disagree, the commonest wins.

    RDF describes its predicates too, so this also takes a vocabulary of relations.
    """
    for detail in ("names", "types") if entities.kind == "entity" else ():
        if given := [part for part in parts if detail in part.details]:
            ends = pa.chunked_array([e for p in given for e in (p.heads, p.tails)])
            owners = entities.ids(ends)
            values, codes = number_labels([part.details[detail] for part in given])
            usable = (owners >= 0) & (numbers(pc.binary_length(values)) > 0)[codes]
            pairs, counts = np.unique(
                (owners * np.int64(len(values)) + codes)[usable], return_counts=True
            )
            owners, codes = np.divmod(
                pairs[np.argsort(counts, kind="stable")], len(values)
            )
            entities = entities.with_detail(detail, owners, values.take(indices(codes)))
    for nodes in (part.nodes for part in parts if part.nodes is not None):
        owners = entities.ids(nodes.labels)
        for detail, cells in nodes.details().items():
            if entities.kind == "relation" and (detail == "types" or owners.max() < 0):
                continue
            filled = numbers(pc.binary_length(cells)) > 0
            entities = entities.with_detail(detail, np.where(filled, owners, -1), cells)
    return entities
