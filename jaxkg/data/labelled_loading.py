"""From DATA and its label files to a `LabelledGraph`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from jaxkg.config.data import DataSettings
from jaxkg.data import catalogue, folders
from jaxkg.data.arrays import strings
from jaxkg.data.class_leaks import without_leaks
from jaxkg.data.files import counted
from jaxkg.data.labelled_graph import Examples, LabelledGraph
from jaxkg.data.labels import Labels, read_classes, stratified
from jaxkg.data.loading import merged, read_as_given
from jaxkg.data.vocabulary import Vocabulary
from jaxkg.errors import JaxkgError
from jaxkg.store.inputs import fetched

# Our names for a folder's files, then those of the AIFB, MUTAG, BGS and AM releases.
_PATTERNS = {
    "graph": folders.GRAPHS,
    "labels": ("labels.*", "trainingSet.tsv", "trainingSet(lith).tsv"),
    "test_labels": ("test_labels.*", "testSet.tsv", "testSet(lith).tsv"),
}


def labelled_files(source: Any) -> dict[str, Path]:
    """The files of a folder or named dataset that has labels; else nothing."""
    if not isinstance(source, str | os.PathLike) or not os.fspath(source):
        return {}
    path = Path(fetched(source)).expanduser()
    is_name = os.fspath(source) == path.name
    if is_name and not _files_in(path) and not folders.holds_data(path):
        path, _ = catalogue.locate(path.name) or (path, None)
    return _files_in(path)


def _files_in(folder: Path) -> dict[str, Path]:
    found = {
        role: path
        for role, patterns in _PATTERNS.items()
        if (path := folders.first_match(folder, patterns))
    }
    if "labels" not in found or ("graph" not in found and any(folder.glob("train.*"))):
        return {}
    if "graph" not in found:
        raise JaxkgError(
            f"{folder} has labels but no graph. Add it as graph.nt.gz, graph.tsv or "
            f"{folder.name}_stripped.nt.gz."
        )
    return found


def load_labelled_graph(
    source: Any, settings: DataSettings, *, seed: int
) -> LabelledGraph:
    """Reads a graph and its labels, splits the labels, and drops leaking relations."""
    seed = seed if settings.seed is None else settings.seed
    files = labelled_files(source)
    given = {"labels": settings.labels, "test_labels": settings.test_labels}
    # A user's own labels are never tested on a dataset's.
    paths: dict[str, Any] = {} if settings.labels else dict(files)
    paths |= {role: path for role, path in given.items() if path}
    if "labels" not in paths:
        raise JaxkgError(
            "A classifier needs labels. Name a table of entities and their classes "
            "with --data.labels."
        )
    # The published classifiers read each literal as an entity.
    as_published = replace(settings, raw_literals=True)
    graph = merged(read_as_given(files.get("graph", source), as_published).pooled())
    tables = [
        read_classes(paths[role], graph.entities, settings.label_columns)
        for role in given
        if role in paths
    ]
    _check_labels(tables, graph.entities)

    entities = graph.entities.extended([e for table in tables for e in table.classes])
    names = sorted({name for table in tables for name in table.classes.values()})
    classes = Vocabulary(strings(names), kind="class")
    train, *tests = (
        np.stack([entities.ids([*t.classes]), classes.ids([*t.classes.values()])], 1)
        for t in tables
    )
    notes = [note for table in tables for note in table.table.notes]
    data = LabelledGraph(
        replace(graph, entities=entities, notes=(*graph.notes, *notes)),
        classes,
        train,
        tests[0] if tests else train[:0],
    )
    data = without_leaks(_split(data, settings.holdout, seed), settings)
    _check_classes(data, tables[0])
    return data.noting(*_remarks(data, len(graph.entities)))


def _check_labels(tables: list[Labels], entities: Vocabulary) -> None:
    for labels in tables:
        if entities.ids([*labels.classes]).max() < 0:
            first = next(iter(labels.rows))
            raise JaxkgError(
                f"{labels.where(first)}: no entity of the graph is {first!r} or any "
                "other in this table. Spell them as the triples do."
                + (entities.nearest(first) or f" One is {entities.take([0])[0]!r}.")
            )
    train, *tests = tables
    for test in tests:
        if both := [entity for entity in test.rows if entity in train.rows]:
            raise JaxkgError(
                f"{test.where(both[0])}: {both[0]!r} is also a training entity "
                f"({train.where(both[0])}); the files share {len(both):,} in all. Keep "
                "each in one file."
            )


def _check_classes(data: LabelledGraph, labels: Labels) -> None:
    trained = data.with_edges(data.train)
    present = np.unique(trained[:, 1])
    if len(present) < 2:
        has = f"only {data.classes.take(present)[0]!r}" if len(present) else "none"
        raise JaxkgError(
            f"{labels.table.source}: a classifier needs two classes or more, but the "
            f"labelled entities with edges have {has}. Label others, or keep more "
            "relations."
        )
    if len(present) > max(20, len(trained) / 2):
        raise JaxkgError(
            f"{labels.table.source} has {len(present):,} classes for {len(trained):,} "
            "entities, too many to learn. If that is the wrong column, choose the "
            "entity and the class with --data.label_columns."
        )


def _split(data: LabelledGraph, share: float, seed: int) -> LabelledGraph:
    if share == 0:
        everything = np.concatenate([data.train, data.test])
        data = replace(data, train=everything, test=everything[:0])
        return data.noting("Nothing is held out: every label trains.")
    if len(data.test):
        return data
    usable = data.with_edges(data.train)
    test = usable[stratified(usable[:, 1], share, seed)]
    if not len(test):
        return data.noting("No class has a label to spare, so nothing is tested.")
    train = data.train[~np.isin(data.train[:, 0], test[:, 0])]
    return replace(data, train=train, test=test, was_split=True).noting(
        f"Held out {len(test):,} of {len(usable):,} labels to test on, each class in "
        "proportion."
    )


def _remarks(data: LabelledGraph, graph_size: int) -> list[str]:
    """Labels that cannot be learned from, or cannot be got right."""
    remarks = []
    splits: dict[str, tuple[Examples, str]] = {
        "training": (data.train, "left out of training"),
        "test": (data.test, "marked unknown and counted as wrong"),
    }
    for split, (examples, fate) in splits.items():
        bare = np.setdiff1d(examples[:, 0], data.with_edges(examples)[:, 0])
        for fault, ids in (
            ("absent from the graph", bare[bare >= graph_size]),
            ("with no edges", bare[bare < graph_size]),
        ):
            if len(ids):
                remarks.append(
                    f"{counted(len(ids), f'{split} label')} for an entity {fault}, "
                    f"such as {data.graph.entities.take(ids[:1])[0]!r}: {fate}."
                )
    untrained = np.setdiff1d(data.test[:, 1], data.with_edges(data.train)[:, 1])
    remarks += [
        f"No training entity has the test class {name!r}."
        for name in data.classes.take(untrained[:10])
    ]
    return remarks
