"""Writes labelled triples as N-Triples, Turtle, or CSV for Neo4j's importer.

Each function writes to the path that it is given: wrap it in the atomic write.
"""

import csv
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jaxkg.data.dataset import Dataset
from jaxkg.data.vocabulary import Vocabulary
from jaxkg.errors import JaxkgError

BASE = "urn:jaxkg:"  # For labels that are not IRIs.
_IRI = re.compile(r"[A-Za-z][\w+.-]*://.*|(?:urn|mailto|doi):.+")
_NOT_IN_IRIS = re.compile(r'[\x00-\x20<>"{}|\\^`]|%(?![0-9A-Fa-f]{2})')


def write_rdf(
    triples: Iterable[tuple[str, str, str]],
    path: Path,
    dataset: Dataset,
    *,
    turtle: bool = False,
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

    def statement(head: str, relation: str, tail: str) -> Any:
        if prefixes and head.startswith('"'):
            raise JaxkgError(f"RDF cannot have the literal {head[:60]} as a subject.")
        return ox.Triple(term(head), iri(relation), value(relation, tail))

    form = ox.RdfFormat.TURTLE if turtle else ox.RdfFormat.N_TRIPLES
    with path.open("wb") as file:
        statements = (statement(*triple) for triple in triples)
        ox.serialize(statements, file, form, prefixes=dict(prefixes) or {"": BASE})


def write_neo4j_relationships(
    rows: Iterable[tuple[str, str, str, float | None]], path: Path
) -> None:
    """Rows are (head, relation, tail, probability). Labels stay exactly as they are."""
    header = (":START_ID", ":TYPE", ":END_ID", "probability:double")
    _write_csv(path, header, rows)


def write_neo4j_nodes(entities: Vocabulary, path: Path) -> None:
    """Every entity, for an import into an empty database."""
    columns = (entities.labels, entities.names, entities.types)
    cells = [[None] * len(entities) if c is None else c.to_pylist() for c in columns]
    _write_csv(path, ("id:ID", "name", ":LABEL"), zip(*cells, strict=True))


def _write_csv(path: Path, header: Iterable[str], rows: Iterable[Iterable]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(header)
        writer.writerows(rows)
