"""Reads further triples for a trained run, in the way that its own file was read."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxkg.config.data import DataSettings
from jaxkg.config.settings import Settings
from jaxkg.data.arrays import indices, repeated, replaced, strings
from jaxkg.data.columns import ROLES
from jaxkg.data.dataset import Dataset, Triples
from jaxkg.data.delimited import delimiter_named
from jaxkg.data.files import suffix
from jaxkg.data.layouts import Layout
from jaxkg.data.literals import with_ranges, without_texts
from jaxkg.data.nodes import separate_ids, with_type
from jaxkg.data.tables import TextTable
from jaxkg.data.triples import EDGES, LabelledTriples, read_triples
from jaxkg.data.vocabulary import Vocabulary, expanded, looked_up
from jaxkg.errors import JaxkgError
from jaxkg.progress import say

Purpose = Literal["query", "evaluate", "update"]


def read_like_training(
    source: Any,
    dataset: Dataset,
    trained_with: DataSettings,
    given: Mapping[str, Any],
    purpose: Purpose = "query",
) -> LabelledTriples:
    """`read_for_run` with the user's `given` settings. It prints the notes."""
    if isinstance(source, LabelledTriples):
        return source
    inherited = DataSettings(
        literals=trained_with.literals,
        decimal=trained_with.decimal,
        dates=trained_with.dates,
        truth="none" if trained_with.truth == "none" else None,
    )
    settings = Settings(data=inherited).updated(given).data
    layout = dataset.layout or _layout_from(trained_with)
    triples = read_for_run(source, dataset, settings, layout, purpose)
    for note in triples.notes[1:]:  # The first only names the format.
        say(note)
    return triples


def read_for_run(
    source: Any,
    dataset: Dataset,
    settings: DataSettings,
    layout: Layout | None,
    purpose: Purpose,
) -> LabelledTriples:
    """Parses a source once, and lets the dataset's labels settle any doubt.

    Without a header, the columns are as in `layout` or in the usual order, whichever
    has more of the dataset's labels. A list of tuples is always in the usual order.

    Args:
        purpose: A "query" keeps every row. To "evaluate", false statements are left
            out. An "update" marks them, and takes no row for a header only because its
            labels are new.
    """
    entities, relations = dataset.entities, dataset.relations

    def known(row: Sequence[str]) -> np.ndarray:
        return (entities.ids(row) >= 0) | (relations.ids(row) >= 0)

    def fit(table: TextTable, places: Sequence[int]) -> float:
        sides = (entities, relations, entities) if len(places) == 3 else [entities] * 2
        cells = (pc.utf8_trim_whitespace(table.columns[at][:1000]) for at in places)
        return sum(map(lambda *pair: (looked_up(*pair) >= 0).sum(), sides, cells))

    if purpose == "query":
        settings = dataclasses.replace(settings, truth="none")
    in_file = isinstance(source, str | os.PathLike)
    asks_graph = in_file and purpose != "update"
    triples = read_triples(
        source,
        settings,
        expected=dataclasses.replace(EDGES, known=known if asks_graph else None),
        like=None if isinstance(source, list | tuple) else layout,
        fit=fit,
    )
    triples = without_escapes(triples, source, dataset)
    if triples.layout and len(triples.layout.columns) == 2:
        triples = _with_the_only_relation(triples, relations)
    typed_ids = bool(layout and layout.typed_ids)
    (triples,), _ = separate_ids([triples], entities, typed_ids)
    if dataset.schema.reads_literals and triples.prefixes and purpose != "query":
        triples = without_texts(triples, dataset.schema)
    triples = _with_values(triples, dataset, settings)
    if purpose == "evaluate" and not len(triples := triples.facts()):
        raise JaxkgError(
            f"{source} has no fact to rank, only false statements or text."
        )
    return triples


def _with_values(
    triples: LabelledTriples, dataset: Dataset, settings: DataSettings
) -> LabelledTriples:
    """Spells prefixed IRIs, numbers, dates and table cells as the dataset does."""
    entities, schema = dataset.entities, dataset.schema
    if entities.prefixes and not triples.prefixes:
        columns = {
            name: expanded(getattr(triples, name), entities.prefixes)
            for name in ("heads", "relations", "tails")
        }
        triples = dataclasses.replace(triples, **columns)
    if not schema.scales and not schema.tables:
        return triples
    ids = looked_up(dataset.relations, triples.relations)
    found = np.flatnonzero(ids >= 0)
    whole = dataset.relations.labels.take(indices(ids[found]))
    triples = dataclasses.replace(
        triples, relations=replaced(triples.relations, found, whole)
    )
    triples = with_ranges(triples, schema.scales, settings)
    # A relation tells whether "white" is the colour or the surname.
    sides = {c.relation: (t.type, c.type) for t in schema.tables for c in t.columns}
    for side, name in enumerate(("heads", "tails") if sides else ()):
        labels = dataset.relations.labels.to_pylist()
        types = strings([*(sides.get(label, ("", ""))[side] for label in labels), ""])
        cells = getattr(triples, name)
        longer = with_type(cells, types.take(indices(ids % len(types))))
        rows = np.flatnonzero(entities.ids(longer) >= 0)
        cells = replaced(cells, rows, longer.take(indices(rows)))
        triples = dataclasses.replace(triples, **{name: cells})
    return triples


def _layout_from(settings: DataSettings) -> Layout:
    """A run of format 1 has no stored layout, only the flags that chose it."""
    columns = settings.columns or ()
    delimiter = settings.delimiter and delimiter_named(settings.delimiter)
    if not all(map(str.isdecimal, columns)):
        return Layout([*range(len(columns))], columns, True, delimiter)
    first = 0 if "0" in columns else 1
    return Layout([int(place) - first for place in columns], delimiter=delimiter)


def _with_the_only_relation(
    triples: LabelledTriples, relations: Vocabulary
) -> LabelledTriples:
    if looked_up(relations, triples.relations[:1])[0] >= 0:
        return triples
    if len(relations) > 1:
        raise JaxkgError(
            f"{triples.where(0)}: found a head and a tail but no relation, and the run "
            f"has {len(relations):,}. Add a column of relations, or name it with "
            "--data.columns."
        )
    only = repeated(relations.take([0])[0], len(triples))
    return dataclasses.replace(triples, relations=only)


def without_escapes(
    triples: LabelledTriples, source: Any, dataset: Dataset | None = None
) -> LabelledTriples:
    """Our CSV files put an apostrophe before what a spreadsheet would run: '-5.

    It goes if the file has our header or the dataset has the bare label, unless the
    dataset has the label as it is.
    """
    if not isinstance(source, str | os.PathLike) or suffix(Path(source)) != ".csv":
        return triples
    is_ours = triples.layout is not None and tuple(triples.layout.names) == ROLES
    columns = {}
    for name in ("heads", "relations", "tails"):
        cells = getattr(triples, name)
        if not pc.starts_with(cells, "'").true_count:
            continue
        bare = pc.replace_substring_regex(cells, r"^'(\s*[=+@-])", r"\1")
        goes = np.full(len(cells), is_ours)
        if dataset is not None:
            labels = dataset.relations if name == "relations" else dataset.entities
            goes = (labels.ids(cells) < 0) & (goes | (labels.ids(bare) >= 0))
        chosen = indices(np.arange(len(cells)) + len(cells) * goes)
        columns[name] = pa.concat_arrays([cells, bare]).take(chosen)
    return dataclasses.replace(triples, **columns)


def ids_of(dataset: Dataset, triples: LabelledTriples) -> Triples:
    """-1 stands for a label that the dataset lacks."""
    ends = looked_up(dataset.entities, pa.concat_arrays([triples.heads, triples.tails]))
    heads, tails = ends.reshape(2, -1)
    return np.stack([heads, looked_up(dataset.relations, triples.relations), tails], 1)
