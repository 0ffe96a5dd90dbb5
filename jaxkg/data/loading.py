"""From whatever the user names as DATA to a `Dataset`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxkg.config.data import DataSettings
from jaxkg.data import catalogue, files, folders
from jaxkg.data.arrays import indices, strings
from jaxkg.data.dataset import SPLITS, Dataset, Triples
from jaxkg.data.demo import demo_facts
from jaxkg.data.details import with_details
from jaxkg.data.encoding import distinct, encode, keys
from jaxkg.data.files import counted
from jaxkg.data.splits import split
from jaxkg.data.triples import LabelledTriples, read_triples, unlike_the_rest
from jaxkg.errors import JaxkgError, suggestion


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
    sources, settings, trim = _resolve(source, settings)
    parts = {
        name: _read(sources[name], settings, trim) for name in SPLITS if name in sources
    }
    _check_order(parts["train"])
    notes = [note for part in parts.values() for note in part.notes]
    entities, relations, encoded = encode(list(parts.values()))
    given = dict(zip(parts, encoded, strict=True))
    del parts, encoded

    if table := settings.entities or sources.get("entities"):
        entities, more = with_details(entities, table, trim=trim)
        notes += more
    if table := settings.relations or sources.get("relations"):
        relations, more = with_details(relations, table, trim=trim)
        notes += more
    chosen = [relations.id_of(name) for name in held_out_relations or ()] or None

    if settings.holdout == 0:
        given = {"train": np.concatenate(list(given.values()))}
        notes.append("Nothing is held out: every triple trains.")
    train = distinct(given["train"], len(entities), len(relations))
    if duplicates := len(given["train"]) - len(train):
        notes.append(f"Merged {counted(duplicates, 'repeated row')}.")
    valid, test = (given.get(name, train[:0]) for name in ("valid", "test"))
    was_split = settings.holdout > 0 and len(given) == 1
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

    dataset = Dataset(
        entities, relations, train, valid, test, was_split, (), duplicates
    )
    return replace(dataset, notes=(*notes, *_remarks(dataset)))


def _resolve(
    source: Any, settings: DataSettings
) -> tuple[dict[str, Any], DataSettings, bool]:
    """The source of each part, the settings that read them, and whether to trim."""
    if not isinstance(source, str | os.PathLike):
        return {"train": source}, settings, True
    path = Path(source).expanduser()
    is_name = isinstance(source, str) and path.name == source
    # A run folder that is called after its dataset must not hide that dataset.
    if is_name and source.lower() in catalogue.names() and not _holds_data(path):
        plain = replace(settings, columns=None, header=False, delimiter="tab")
        if found := catalogue.locate(source):
            folder, release = found
            plain = replace(plain, columns=release.columns)
            return folders.find_files(folder), plain, release.trim
        columns = (strings(cells) for cells in zip(*demo_facts()[0], strict=True))
        heads, relations, tails = columns
        note = f"demo: {len(heads):,} generated facts about made-up families."
        demo = LabelledTriples(heads, relations, tails, (note,), "demo, row {}".format)
        return {"train": demo}, plain, False
    if path.is_dir():
        return folders.find_files(path), settings, True
    if path.exists():
        return {"train": path}, settings, True
    if is_name and not path.suffix:
        names = catalogue.names()
        near = suggestion(str(source), [*names, *(p.name for p in Path().iterdir())])
        raise JaxkgError(
            f"{source!r} is not a file, a folder or a dataset's name."
            + (near or f" The names are {', '.join(names)}.")
        )
    raise files.missing(path)


def _holds_data(path: Path) -> bool:
    return path.is_file() or any(path.glob("train*.*"))


def _read(source: Any, settings: DataSettings, trim: bool) -> LabelledTriples:
    if isinstance(source, LabelledTriples):
        return source
    if isinstance(source, Path) and (ids := folders.read_id_layout(source, settings)):
        return ids
    return read_triples(source, settings, trim=trim, is_stranger=unlike_the_rest)


def _check_order(triples: LabelledTriples) -> None:
    """Refuses a middle column that looks more like entities than an outer one does."""
    if not triples.order_is_assumed:
        return
    rows = indices(np.arange(0, len(triples), len(triples) // 50_000 + 1))
    heads, middle, tails = (
        column.take(rows)
        for column in (triples.heads, triples.relations, triples.tails)
    )

    def overlap(column: pa.Array, entities: pa.Array) -> float:
        return pc.is_in(entities, column).true_count / len(entities)

    count = len(pc.unique(middle))
    for suspect, entities, order in ((tails, heads, "1,3,2"), (heads, tails, "2,1,3")):
        ours, theirs = overlap(middle, entities), overlap(suspect, entities)
        fewer = len(pc.unique(suspect))
        if (len(rows) >= 5 and ours > max(0.2, 4 * theirs)) or (
            count >= max(10, 2 * fewer) and ours >= theirs
        ):
            raise JaxkgError(
                f"{triples.where(0)}: the second column, with labels such as "
                f"{middle[0].as_py()[:60]!r}, looks like entities and not relations. "
                f"If the relations are those like {suspect[0].as_py()[:60]!r}, pass "
                f"--data.columns={order}; if the order is right, --data.columns=1,2,3."
            )


def _remarks(dataset: Dataset) -> list[str]:
    """What would make the evaluation mislead: unseen labels and leaked triples."""
    sizes = len(dataset.entities), len(dataset.relations)
    entity_seen, relation_seen = (np.zeros(size, bool) for size in sizes)
    entity_seen[dataset.train[:, ::2]] = True
    relation_seen[dataset.train[:, 1]] = True
    trained = keys(dataset.train, *sizes)  # Sorted, as `distinct` left them.

    def in_training(triples: Triples) -> np.ndarray:
        wanted = keys(triples, *sizes)
        return trained[np.searchsorted(trained, wanted) % len(trained)] == wanted

    tests = {
        "an entity absent from training": lambda rows: (
            ~entity_seen[rows[:, ::2]].all(1)
        ),
        "a relation absent from training": lambda rows: ~relation_seen[rows[:, 1]],
        "a copy in training": in_training,
    }
    remarks = []
    for fault, has_it in tests.items():
        counts = [
            f"{count:,} of {len(rows):,} {name}"
            for name, rows in (("validation", dataset.valid), ("test", dataset.test))
            if (count := has_it(rows).sum())
        ]
        if counts:
            remarks.append(f"{' and '.join(counts)} triples have {fault}.")
    return remarks
