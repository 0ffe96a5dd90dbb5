"""From whatever the user names as DATA to a `Dataset`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from jaxkg.config.data import DataSettings
from jaxkg.config.settings import Settings
from jaxkg.data import catalogue, doubts, files, folders, literals
from jaxkg.data.dataset import SPLITS, Dataset
from jaxkg.data.demo import demo_triples
from jaxkg.data.details import with_details
from jaxkg.data.encoding import distinct, encode
from jaxkg.data.files import counted
from jaxkg.data.keyed.loading import read_keyed
from jaxkg.data.keyed.sources import is_database
from jaxkg.data.negatives import false_statements, with_negatives
from jaxkg.data.nodes import separate_ids, with_nodes
from jaxkg.data.reading import read_for_run, without_escapes
from jaxkg.data.schema import Schema
from jaxkg.data.splits import fold, split
from jaxkg.data.triples import EDGES, LabelledTriples, read_triples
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


def folded(given: Dataset, settings: Settings, number: int) -> Dataset:
    """One of `eval.folds` splits of all the facts, whatever splits they came in."""
    data, count = settings.data, settings.eval.folds or 0
    if not data.holdout:
        raise JaxkgError("eval.folds holds facts out, so data.holdout cannot be 0.")
    seed = settings.seed if data.seed is None else data.seed
    named = settings.eval.relations or ()
    chosen = [given.relations.id_of(name) for name in named] or None
    whole = merged(given.pooled())
    train, valid, test = fold(
        whole.train, data, number, count, seed=seed, relations=chosen
    )
    note = (
        f"Cut all the facts into {count} folds, of which this is number {number + 1}."
    )
    dataset = replace(whole, train=train, valid=valid, test=test, was_split=True)
    if data.train_share < 1:
        dataset = dataset.thinned(data.train_share, seed)
    return replace(dataset, notes=(*whole.notes, note))


def merged(given: Dataset) -> Dataset:
    """Keeps one of each training row, and counts the others."""
    train = distinct(given.train, len(given.entities), len(given.relations))
    repeats = len(given.train) - len(train)
    notes = [f"Merged {counted(repeats, 'repeated row')}."] if repeats else []
    return replace(given, train=train, duplicates=repeats, notes=(*given.notes, *notes))


def read_as_given(source: Any, settings: DataSettings) -> Dataset:
    """Every row of the splits that the source has: none is merged or held out."""
    if settings.key or is_database(source):
        return read_keyed(source, settings)
    try:
        sources, release, notes = resolve(source)
    except OSError as error:
        raise JaxkgError(f"{source} cannot be read: {error.strerror}.") from error
    trim = release is None or release.trim
    if release is not None:
        settings = replace(settings, columns=release.columns or settings.columns)
    first_note = 0 if release is None else 1  # A benchmark's file format is no news.

    train = _read(sources["train"], settings, trim, None)
    if not settings.columns and not folders.has_id_layout(sources["train"]):
        doubts.check_relation_column(train)
    names = [name for name in SPLITS if name in sources]
    others = [_read(sources[name], settings, trim, train) for name in names[1:]]
    read, typed_ids = separate_ids([train, *others])
    notes += [note for part in read for note in part.notes[first_note:]]
    if typed_ids:
        notes.append("Ids repeat across types, so they are written as type:id.")
    parts, schema = [part.facts() for part in read], Schema()
    prefixes = {k: v for part in parts[::-1] for k, v in part.prefixes.items()}
    if prefixes and not settings.raw_literals:
        parts, schema = literals.read_literals(parts, settings)
        notes += literals.describe(schema)
    if not len(parts[0]):
        raise JaxkgError(
            f"{train.where(0)}: this row and all others are marked as false. If they "
            "are facts, pass --data.truth=none."
        )
    entities, relations, rows = encode(parts)

    def described(vocabulary: Vocabulary, role: str) -> Vocabulary:
        notes.extend(doubts.lookalikes(vocabulary))
        vocabulary = replace(with_nodes(vocabulary, parts), prefixes=prefixes)
        if table := getattr(settings, role) or sources.get(role):
            vocabulary, more = with_details(vocabulary, table, trim=trim)
            notes.extend(more[first_note:])
        return vocabulary

    given = dict(zip(names, rows, strict=True))
    train_rows, valid, test = (given.get(name, rows[0][:0]) for name in SPLITS)
    entities = described(literals.with_range_details(entities, schema), "entities")
    relations = described(relations, "relations")
    layout = train.layout and replace(train.layout, typed_ids=typed_ids)
    dataset = Dataset(
        entities,
        relations,
        train_rows,
        valid,
        test,
        notes=tuple(notes),
        layout=layout,
        schema=schema,
    )
    statements = {}
    for name, part in zip(names, read, strict=True):
        false = [false_statements(part)]
        if path := sources.get(f"{name}_negatives"):
            unmarked = replace(settings, truth="none")
            false.append(read_for_run(path, dataset, unmarked, layout, "query"))
        statements[name] = [rows for rows in false if rows]
    return with_negatives(dataset, {n: rows for n, rows in statements.items() if rows})


class Sources(NamedTuple):
    parts: dict[str, Any]  # A file or an object for "train", "entities" and so on.
    release: catalogue.Release | None  # How to read a named dataset.
    notes: list[str]


def resolve(source: Any) -> Sources:
    if not isinstance(source, str | os.PathLike):
        return Sources({"train": source}, None, [])
    source = fetched(source)
    text, path = os.fspath(source), Path(source).expanduser()
    is_name = text == path.name
    if is_name and not folders.holds_data(path):
        if text.lower() == "demo":
            return Sources({"train": demo_triples()}, None, [])
        if found := catalogue.locate(text):
            folder, release = found
            notes = [f"{text}: read from {folder}.", *catalogue.add_texts(*found)]
            return Sources(folders.find_files(folder), release, notes)
    if text and path.is_dir():
        parts = folders.find_files(path)
        return Sources(parts, None, folders.unread_files(path, parts))
    if text and path.exists():
        return Sources({"train": path}, None, [])
    if is_name and not path.suffix:
        names = catalogue.names()
        near = suggestion(text, [*names, *(beside.name for beside in Path().iterdir())])
        raise JaxkgError(
            f"{text!r} is not a file, a folder or a dataset's name."
            + (near or f" The names are {', '.join(names)}.")
        )
    raise files.missing(path)


def _read(
    source: Any, settings: DataSettings, trim: bool, train: LabelledTriples | None
) -> LabelledTriples:
    """Reads the training part or, given that, another split of the same folder."""
    if isinstance(source, LabelledTriples):
        return source
    if folders.has_id_layout(source):
        return folders.read_id_layout(source, settings)
    expected = replace(EDGES, stands_alone=train is None)
    like = train.layout if train else None
    triples = read_triples(source, settings, trim=trim, expected=expected, like=like)
    return without_escapes(triples, source)
