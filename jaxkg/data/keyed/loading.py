"""From keyed tables to a `Dataset`, and from more of their rows to its new facts."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxkg.config.data import DataSettings
from jaxkg.data.arrays import indices, numbers, repeated, strings
from jaxkg.data.dataset import Dataset
from jaxkg.data.files import counted
from jaxkg.data.keyed.facts import Facts, Rows, facts_of
from jaxkg.data.keyed.keys import join
from jaxkg.data.keyed.kinds import columns_of, given_kinds
from jaxkg.data.keyed.sources import Source, open_tables
from jaxkg.data.layouts import plain
from jaxkg.data.schema import FACT_KINDS, Column, KeyedTable, Schema, packed
from jaxkg.data.vocabulary import Vocabulary
from jaxkg.errors import JaxkgError


def read_keyed(source: Any, settings: DataSettings) -> Dataset:
    """Every filled cell as a training triple."""
    keys = settings.key or ()
    names = [[key.rpartition(".")[2]] for key in keys] + [[key] for key in keys]
    sources, skipped = open_tables(source, settings, names)
    joined, left_out = join(sources, keys)
    given = given_kinds(settings.kinds or (), joined)
    parts = []
    for table in joined:
        columns = [
            replace(
                c,
                single=c.kind in FACT_KINDS
                and c.kind != "list"
                and not table.is_junction,
            )
            for c in columns_of(table, joined, given)
        ]
        schema = KeyedTable(table.name, table.type, columns, (), table.table.delimiter)
        parts.append(Rows(table.table, schema))
    none, nothing = np.zeros((0, 3), np.int32), strings([])
    empty = Dataset(
        Vocabulary(nothing), Vocabulary(nothing, kind="relation"), none, none, none
    )
    facts = facts_of(parts, settings, empty) if parts else None
    if facts is None or not len(facts.triples):
        raise JaxkgError(
            f"{sources[0].table.source} has no column of categories, numbers or dates, "
            "so there is nothing to predict. Say how to read one, as in "
            "--data.kinds=COLUMN:category."
        )
    notes = [*skipped, *left_out]
    for (cells, _), read in zip(parts, facts.tables, strict=True):
        notes += [*cells.notes, *_summary(read, cells.source, facts)]
    notes += [
        *facts.notes,
        "To read a column otherwise, pass --data.kinds=COLUMN:KIND.",
    ]
    tables = [
        replace(read, packed=packed(table.columns))
        for (table, _), read in zip(parts, facts.tables, strict=True)
    ]
    return replace(
        empty,
        entities=facts.entities,
        relations=facts.relations,
        train=facts.triples,
        notes=tuple(notes),
        schema=Schema(tables, facts.scales),
    )


def _summary(table: KeyedTable, source: str, facts: Facts) -> list[str]:
    """How each column was read, a line each."""
    sizes = np.bincount(facts.triples[:, 1], minlength=len(facts.relations))
    types = pc.value_counts(facts.entities.types).to_pylist()
    different = {entry["values"]: entry["counts"] for entry in types}
    rows = table.entities[table.entities >= 0]

    def reading(column: Column) -> str:
        if column.kind == "key":
            repeats = len(rows) - len(np.unique(rows))
            return "key" + f", repeated in {counted(repeats, 'row')}" * bool(repeats)
        if column.kind not in FACT_KINDS:
            return column.kind
        relation = facts.relations.ids([column.relation])[0]
        if relation < 0:
            return "empty"
        noun = "range" if column.relation in facts.scales else "value"
        if column.relation in facts.scales and facts.scales[column.relation].exact:
            noun = "value"
        said = f"{column.kind}, {counted(different.get(column.type, 0), noun)}"
        said = f"link to {column.type}" if column.kind == "link" else said
        blank = len(rows) - int(sizes[relation]) if column.single else 0
        return said + f", {blank:,} blank" * (blank > 0)

    width = min(30, max(len(column.name) for column in table.columns))
    lines = [f"  {column.name:{width}}  {reading(column)}" for column in table.columns]
    numbered = " (the rows are numbered)" * (table.key is None)
    return [f"{source}: read its columns as follows{numbered}.", *lines]


def read_more_rows(
    source: Any, dataset: Dataset, settings: DataSettings
) -> Facts | None:
    """New or changed rows of a run's tables, or None if the source is not such rows.

    The result's `tables` are the run's whole tables, with these rows in them.
    """
    stored = list(dataset.schema.tables)
    names = [[t.key] if t.key else [c.name for c in t.columns][:2] for t in stored]
    try:
        sources, notes = open_tables(source, settings, names)
    except JaxkgError:
        if settings.key:
            raise
        return None  # The reader of triples may yet read it, or will say what is wrong.
    parts: list[Rows] = []
    owners: list[int] = []
    for given in sources:
        owner = _matching(given, stored)
        if owner is None:
            notes.append(
                f"Did not read {given.table.source}: it fits no table of the run."
            )
            continue
        own = {plain(column.name): column.name for column in stored[owner].columns}
        header = tuple(own.get(plain(name), name) for name in given.table.header or ())
        notes += given.table.notes[1:]
        if unused := [repr(name) for name in header if plain(name) not in own]:
            notes.append(
                f"{given.table.source}: the run has no column {', '.join(unused)}."
            )
        # Numbered rows go on from those before them, in the run or in this update.
        before = sum(
            len(p.table) for p, o in zip(parts, owners, strict=True) if o == owner
        )
        counted_rows = np.zeros(len(stored[owner].entities) + before, np.int32)
        schema = replace(stored[owner], entities=counted_rows)
        parts.append(Rows(replace(given.table, header=header), schema))
        owners.append(owner)
    if not parts:
        return None
    facts = facts_of(parts, settings, dataset)
    for owner, (table, _), read in zip(owners, parts, facts.tables, strict=True):
        cells = dict(zip(table.header or (), table.columns, strict=True))
        stored[owner] = _merged(stored[owner], read, cells)
    return replace(facts, tables=stored, notes=[*notes, *facts.notes])


def _matching(source: Source, tables: list[KeyedTable]) -> int | None:
    """The table whose key and most of whose columns the source has."""
    header = set(map(plain, source.table.header or ()))

    def fit(place: int) -> tuple[int, bool]:
        table = tables[place]
        shared = len(header & {plain(column.name) for column in table.columns})
        has_key = plain(table.key) in header if table.key else 2 * shared > len(header)
        return shared * has_key, table.name == source.name

    best = max(
        range(len(tables)), key=lambda at: (fit(at)[0] > 1 and fit(at)[1], fit(at))
    )
    return best if fit(best)[0] > 1 else None


def _merged(old: KeyedTable, new: KeyedTable, cells: dict[str, pa.Array]) -> KeyedTable:
    """A filled cell of a row that the table has takes its place. Other rows follow."""
    count, added = len(old.entities), len(new.entities)
    places = np.full(max(old.entities.max(), new.entities.max()) + 2, -1)
    places[old.entities] = np.arange(count)
    has_many = len(np.unique(old.entities)) < count
    same = np.where((new.entities < 0) | has_many, -1, places[new.entities])
    columns = []
    for column, before in zip(old.columns, old.cells(), strict=True):
        after = cells.get(column.name, repeated("", added))
        filled = numbers(pc.binary_length(pc.utf8_trim_whitespace(after))) > 0
        rows = np.append(np.arange(count), count + np.flatnonzero(same < 0))
        rows[same[filled & (same >= 0)]] = count + np.flatnonzero(filled & (same >= 0))
        columns.append(pa.concat_arrays([before, after]).take(indices(rows)))
    entities = np.append(old.entities, new.entities[same < 0])
    return replace(new, entities=entities, packed=packed(columns))
