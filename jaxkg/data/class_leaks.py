"""Relations that restate the class, from which a model would only copy its answer."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from jaxkg.config.data import DataSettings
from jaxkg.data.dataset import Dataset
from jaxkg.data.labelled_graph import LabelledGraph
from jaxkg.data.vocabulary import Vocabulary
from jaxkg.errors import JaxkgError

# A neighbour stands for a class if this share of those that have it are of the class.
PURITY = 0.95
# Fewer labels than this may line up with some relation by chance.
LEAST_LABELS = 10


class Leak(NamedTuple):
    relation: int
    fault: str  # Completes "the relation ...".
    is_plain: bool  # Too complete to be evidence rather than the answer.


def without_leaks(data: LabelledGraph, settings: DataSettings) -> LabelledGraph:
    """Drops plain leaks and `drop_relations`, but never `keep_relations`."""
    graph = data.graph
    dropped, kept = (
        {_relation_id(name, graph.relations) for name in names or ()}
        for names in (settings.drop_relations, settings.keep_relations)
    )
    if both := graph.relations.take(sorted(dropped & kept)):
        raise JaxkgError(
            f"{both[0]!r} is in data.drop_relations and in data.keep_relations."
        )
    notes = [f"Left out {name!r}." for name in graph.relations.take(sorted(dropped))]
    for leak in _find_leaks(graph, data.with_edges(data.train), data.classes):
        if leak.relation in dropped:
            continue
        (name,) = graph.relations.take([leak.relation])
        if leak.is_plain and leak.relation not in kept:
            dropped.add(leak.relation)
            notes.append(
                f"Left out {name!r}, which {leak.fault}. "
                "Name it in --data.keep_relations to keep it."
            )
        else:
            notes.append(
                f"Kept {name!r}, which {leak.fault}. "
                "Name it in --data.drop_relations to leave it out."
            )
    facts = graph.train[~np.isin(graph.train[:, 1], list(dropped))]
    return replace(data, graph=replace(graph, train=facts)).noting(*notes)


def _relation_id(name: str, relations: Vocabulary) -> int:
    """By its label, or by the last part of its IRI."""
    labels = relations.labels.to_pylist()
    ending = [label for label in labels if label.endswith((f"#{name}", f"/{name}"))]
    if name in labels or not ending:
        return relations.id_of(name)
    if len(ending) > 1:
        raise JaxkgError(f"{name!r} may be {' or '.join(ending)}. Give the whole IRI.")
    return labels.index(ending[0])


def _find_leaks(
    graph: Dataset, examples: Int[np.ndarray, "labelled 2"], classes: Vocabulary
) -> list[Leak]:
    """Relations that, in either direction, lead each class to one neighbour.

    One is plain if it leads over half of the entities to their class's own name, or
    nine in ten to a neighbour that stands for their class. Naming the class of a
    tenth, or standing for that of half, is worth a remark. A relation that only
    repeats plain ones, as an inverse does, is plain too.
    """
    class_of = np.full(len(graph.entities), -1)
    class_of[examples[:, 0]] = examples[:, 1]
    sizes = np.bincount(examples[:, 1], minlength=len(classes))
    names = classes.labels.to_pylist()
    spellings = [graph.entities.ids(names), graph.entities.ids([*map(_quoted, names)])]
    shares: dict[int, tuple[bool, float]] = {}
    for facts in (graph.train, graph.train[:, ::-1]):
        facts = facts[class_of[facts[:, 0]] >= 0]
        facts = facts[np.argsort(facts[:, 1], kind="stable")]
        relations, starts = np.unique(facts[:, 1], return_index=True)
        for relation, start, stop in zip(
            relations.tolist(), starts, [*starts[1:], len(facts)], strict=False
        ):
            owners, values = class_of[facts[start:stop, 0]], facts[start:stop, 2]
            named = max(np.sum(ids[owners] == values) for ids in spellings)
            named /= len(examples)
            marked = _marked_share(owners, values, sizes)
            if named >= 0.1 or marked >= 0.5:
                found = bool(named > 0.5 or marked >= 0.9), max(named, marked)
                shares[relation] = max(found, shares.get(relation, found))
    leaks = {
        r: Leak(r, f"restates the class of {share:.0%} of the training entities", plain)
        for r, (plain, share) in sorted(shares.items())
    }
    for relation in _echoes(graph, [r for r in leaks if leaks[r].is_plain]):
        leaks[relation] = Leak(
            relation, "only repeats a restatement of the class", True
        )
    return list(leaks.values())


def _echoes(graph: Dataset, originals: list[int]) -> list[int]:
    """The other relations, all of whose facts join entities that these join."""
    if not originals:
        return []
    ends, relations = np.sort(graph.train[:, ::2]).astype(np.int64), graph.train[:, 1]
    pairs = ends[:, 0] * len(graph.entities) + ends[:, 1]
    is_new = ~np.isin(pairs, pairs[np.isin(relations, originals)])
    return np.setdiff1d(relations, [*np.unique(relations[is_new]), *originals]).tolist()


def _quoted(name: str) -> str:
    return f'"{name}"'


def _marked_share(
    owners: Int[np.ndarray, " edges"],
    values: Int[np.ndarray, " edges"],
    sizes: Int[np.ndarray, " classes"],
) -> float:
    """The share of entities that have the one neighbour that best marks their class."""
    if sizes.sum() < LEAST_LABELS:
        return 0.0
    pairs, counts = np.unique(
        values.astype(np.int64) * len(sizes) + owners, return_counts=True
    )
    values, owners = np.divmod(pairs, len(sizes))
    totals = np.bincount(values, counts)[values]
    # With one large class, a neighbour that everyone has is nearly pure too.
    is_rare_elsewhere = totals - counts <= 0.25 * (sizes.sum() - sizes[owners])
    marks = (counts >= PURITY * totals) & is_rare_elsewhere & (counts > 1)
    marked = np.zeros(len(sizes))
    np.maximum.at(marked, owners[marks], counts[marks])
    unmarked = (marked == 0) & (sizes > 0)
    if unmarked.sum() == 1:
        # Where all other classes are marked, having no mark says as much.
        return float(marked.sum() / sizes[~unmarked].sum())
    return float(marked.sum() / sizes.sum())
