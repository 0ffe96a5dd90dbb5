"""Writing predicted triples as N-Triples, Turtle, or CSV for Neo4j's importer."""

import csv
import functools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pyarrow as pa

from jaxkg.data.arrays import indices
from jaxkg.data.dataset import Dataset
from jaxkg.errors import JaxkgError
from jaxkg.results.files import Writer, as_dicts

BASE = "urn:jaxkg:"  # For labels that are not IRIs.
_IRI = re.compile(r"[A-Za-z][\w+.-]*://.*|(?:urn|mailto|doi):.+")
_NOT_IN_IRIS = re.compile(r'[\x00-\x20<>"{}|\\^`]|%(?![0-9A-Fa-f]{2})')


def graph_writers(dataset: Dataset) -> dict[str, Writer]:
    """By file ending, for rows with a head, a relation and a tail."""
    return {
        ".nt": functools.partial(_write_rdf, dataset, "N_TRIPLES"),
        ".ttl": functools.partial(_write_rdf, dataset, "TURTLE"),
        ".neo4j.csv": _write_relationships,
        ".neo4j-nodes.csv": functools.partial(_write_nodes, dataset),
    }


def _facts(tables: Iterator[pa.Table]) -> Iterator[dict[str, Any]]:
    return (row for t in tables for row in as_dicts(t) if not row.get("unknown"))


def _write_rdf(
    dataset: Dataset, form: str, tables: Iterator[pa.Table], path: Path
) -> None:
    """Terms that came from RDF stay as they were. Other labels go under `BASE`.

    A range is a plain literal, and a single number or date a literal of its datatype.
    """
    import pyoxigraph as ox

    prefixes, scales = dataset.entities.prefixes, dataset.schema.scales

    def iri(label: str) -> Any:
        if prefixes or _IRI.fullmatch(label):
            try:
                return ox.NamedNode(_NOT_IN_IRIS.sub(lambda m: quote(m[0]), label))
            except ValueError:
                pass
        return ox.NamedNode(BASE + quote(label, safe=""))

    def term(label: str) -> Any:
        if re.fullmatch(r"_:\w[\w-]*", label, re.ASCII):
            return ox.BlankNode(label[2:])
        return iri(label)

    def value(relation: str, label: str) -> Any:
        if (scale := scales.get(relation)) and label.startswith(f"{scale.name}:"):
            is_typed = scale.exact and scale.datatype and scale.kind == "number"
            datatype = ox.NamedNode(scale.datatype or "") if is_typed else None
            return ox.Literal(label.removeprefix(f"{scale.name}:"), datatype=datatype)
        if prefixes and label.startswith('"'):
            line = f"<urn:s> <urn:p> {label} ."
            return next(ox.parse(line, ox.RdfFormat.N_TRIPLES, lenient=True)).object
        return term(label)

    def statement(row: dict[str, Any]) -> Any:
        head, relation = row["head"], row["relation"]
        if prefixes and head.startswith('"'):
            raise JaxkgError(f"RDF cannot have the literal {head[:60]} as a subject.")
        return ox.Triple(term(head), iri(relation), value(relation, row["tail"]))

    with path.open("wb") as file:
        ox.serialize(
            map(statement, _facts(tables)),
            file,
            getattr(ox.RdfFormat, form),
            prefixes=dict(prefixes) or {"": BASE},
        )


def _write_relationships(tables: Iterator[pa.Table], path: Path) -> None:
    names = ("head", "relation", "tail", "probability")
    rows = (map(row.get, names) for row in _facts(tables))
    _write_csv(path, (":START_ID", ":TYPE", ":END_ID", "probability:double"), rows)


def _write_nodes(dataset: Dataset, tables: Iterator[pa.Table], path: Path) -> None:
    """The entities of those relationships, for an import into an empty database."""
    labels = {row[end] for row in _facts(tables) for end in ("head", "tail")}
    entities = dataset.entities
    ids = indices(np.sort(entities.ids(list(labels))))
    columns = [
        [None] * len(ids) if cells is None else cells.take(ids).to_pylist()
        for cells in (entities.labels, entities.names, entities.types)
    ]
    _write_csv(path, ("id:ID", "name", ":LABEL"), zip(*columns, strict=True))


def _write_csv(path: Path, header: Iterable[str], rows: Iterable[Iterable]) -> None:
    """A machine format: every label exactly as given."""
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(header)
        writer.writerows(rows)
