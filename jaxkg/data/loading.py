"""From whatever the user names as DATA to a `Dataset`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from jaxkg.config.data import DataSettings
from jaxkg.data import catalogue, doubts, files, folders
from jaxkg.data.columns import unlike_the_rest
from jaxkg.data.dataset import SPLITS, Dataset
from jaxkg.data.demo import demo_triples
from jaxkg.data.details import with_details
from jaxkg.data.encoding import distinct, encode
from jaxkg.data.files import counted
from jaxkg.data.negatives import with_negatives
from jaxkg.data.splits import split
from jaxkg.data.tables import Table
from jaxkg.data.triples import LabelledTriples, StrangerTest, read_triples
from jaxkg.data.vocabulary import Vocabulary
from jaxkg.errors import JaxkgError, suggestion
from jaxkg.store.inputs import fetched


def load_dataset(
    source: Any,
    settings: DataSettings,
    *,
    seed: int,
    held_out_relations: tuple[str, ...] | None = None,
) -> Dataset:
    """Reads, numbers and, where it has no splits of its own, splits a graph.

    Args:
        source: A file, a folder, a dataset's name, a DataFrame, an Arrow table or a
            list of tuples.
        held_out_relations: When we split, only these relations are held out.
    """
    given = read_as_given(source, settings)
    return prepared(given, settings, seed=seed, held_out_relations=held_out_relations)


def prepared(
    given: Dataset,
    settings: DataSettings,
    *,
    seed: int,
    held_out_relations: tuple[str, ...] | None = None,
) -> Dataset:
    """Merges repeated training rows, and cuts the splits that `given` lacks."""
    seed = seed if settings.seed is None else settings.seed
    chosen = [given.relations.id_of(name) for name in held_out_relations or ()] or None
    if settings.holdout == 0:
        note = "Nothing is held out: every triple trains."
        given = replace(given.pooled(), notes=(*given.notes, note))
    given = merged(given)
    train, valid, test, notes = given.train, given.valid, given.test, list(given.notes)
    was_split = settings.holdout > 0 and not len(valid) and not len(test)
    if was_split:
        train, valid, test, how = split(train, settings, seed=seed, relations=chosen)
        notes.append(how)
    elif len(test) and not len(valid):
        try:
            train, valid, _, how = split(
                train, settings, seed=seed, relations=chosen, with_test=False
            )
        except JaxkgError:
            how = "Training has no triple to spare, so nothing is validated."
        notes.append(f"There is no validation file. {how}")
    elif len(valid) and not len(test):
        notes.append("There is no test file, so only validation is reported.")

    dataset = replace(given, train=train, valid=valid, test=test, was_split=was_split)
    if settings.train_share < 1:
        dataset = dataset.thinned(settings.train_share, seed)
    return replace(dataset, notes=(*notes, *doubts.unseen_and_leaked(dataset)))


def merged(given: Dataset) -> Dataset:
    """Keeps one of each training row, and counts the others."""
    train = distinct(given.train, len(given.entities), len(given.relations))
    repeats = len(given.train) - len(train)
    notes = [f"Merged {counted(repeats, 'repeated row')}."] if repeats else []
    return replace(given, train=train, duplicates=repeats, notes=(*given.notes, *notes))


def read_as_given(source: Any, settings: DataSettings) -> Dataset:
    """Every row of the splits that the source has: none is merged or held out."""
    try:
        sources, release = resolve(source)
    except OSError as error:
        raise JaxkgError(f"{source} cannot be read: {error.strerror}.") from error
    notes, trim = [], release is None or release.trim
    if release is not None:
        notes.append(f"{source}: read from {sources['train'].parent}.")
        settings = replace(settings, columns=release.columns or settings.columns)
    first_note = 0 if release is None else 1  # A benchmark's file format is no news.

    train = _read(sources["train"], settings, trim, unlike_the_rest)
    doubts.check_relation_column(train)

    def repeats_header(table: Table, places: list[int]) -> bool:
        return tuple(cell.strip() for cell in table.row(0)) == train.header

    parts = {"train": train} | {
        name: _read(sources[name], settings, trim, repeats_header)
        for name in ("valid", "test")
        if name in sources
    }
    notes += [note for part in parts.values() for note in part.notes[first_note:]]
    entities, relations, rows = encode(list(parts.values()))

    def described(vocabulary: Vocabulary, role: str) -> Vocabulary:
        notes.extend(doubts.lookalikes(vocabulary))
        if table := getattr(settings, role) or sources.get(role):
            vocabulary, more = with_details(vocabulary, table, trim=trim)
            notes.extend(more[first_note:])
        return vocabulary

    given = dict(zip(parts, rows, strict=True))
    train_rows, valid, test = (given.get(name, rows[0][:0]) for name in SPLITS)
    entities = described(entities, "entities")
    relations = described(relations, "relations")
    dataset = Dataset(entities, relations, train_rows, valid, test, notes=tuple(notes))
    return with_negatives(dataset, sources, settings)


def resolve(source: Any) -> tuple[dict[str, Any], catalogue.Release | None]:
    """The source of each part and, for a named dataset, how to read it."""
    if not isinstance(source, str | os.PathLike):
        return {"train": source}, None
    source = fetched(source)
    text, path = os.fspath(source), Path(source).expanduser()
    is_name = text == path.name
    if is_name and not folders.holds_data(path):
        if text.lower() == "demo":
            return {"train": demo_triples()}, None
        if found := catalogue.locate(text):
            return folders.find_files(found[0]), found[1]
    if text and path.is_dir():
        return folders.find_files(path), None
    if text and path.exists():
        return {"train": path}, None
    if is_name and not path.suffix:
        names = catalogue.names()
        near = suggestion(text, [*names, *(beside.name for beside in Path().iterdir())])
        raise JaxkgError(
            f"{text!r} is not a file, a folder or a dataset's name."
            + (near or f" The names are {', '.join(names)}.")
        )
    raise files.missing(path)


def _read(
    source: Any, settings: DataSettings, trim: bool, is_stranger: StrangerTest
) -> LabelledTriples:
    if isinstance(source, LabelledTriples):
        return source
    if isinstance(source, Path) and (ids := folders.read_id_layout(source, settings)):
        return ids
    return read_triples(source, settings, trim=trim, is_stranger=is_stranger)
