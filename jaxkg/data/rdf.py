"""RDF files as triples of labels, streamed through pyoxigraph."""

import codecs
import io
import itertools
import os
import re
import shlex
import zlib
from collections import Counter
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pyarrow as pa

from jaxkg.data.arrays import strings
from jaxkg.data.files import counted, opening, suffix
from jaxkg.data.tables import TextTable
from jaxkg.errors import JaxkgError

FORMATS = {
    ".nt": "N_TRIPLES",
    ".nq": "N_QUADS",
    ".ttl": "TURTLE",
    ".n3": "N3",
    ".trig": "TRIG",
    ".rdf": "RDF_XML",
    ".owl": "RDF_XML",
    ".xml": "RDF_XML",
    ".jsonld": "JSON_LD",
    **dict.fromkeys((".ofn", ".owx", ".omn"), "RDF_XML"),  # To be named and refused.
}
# How the syntaxes of OWL that are not RDF start.
_OTHER_OWL = {
    rb"(?m)^\s*(?:Prefix|Ontology)\s*\(": "OWL functional syntax",
    rb"(?m)^\s*(?:Prefix|Ontology):\s": "OWL Manchester syntax",
    rb"\A\s*(?:<[?!][^>]*>\s*|\]>\s*)*<(?:owl:)?Ontology\b": "OWL/XML",
}
_USUAL_PREFIXES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "rdfs": "http://www.w3.org/2000/01/rdf-schema#",
    "owl": "http://www.w3.org/2002/07/owl#",
    "xsd": "http://www.w3.org/2001/XMLSchema#",
    "skos": "http://www.w3.org/2004/02/skos/core#",
    "foaf": "http://xmlns.com/foaf/0.1/",
    "dcterms": "http://purl.org/dc/terms/",
}
_BATCH = 100_000
# The parser gives `[]` a name like this, which would change from run to run.
_RANDOM_NAME = re.compile("[0-9a-f]{20,32}")


def read_rdf(
    source: str | os.PathLike, *, literals: bool
) -> tuple[TextTable, dict[str, str]]:
    """Head, relation and tail columns, and the prefixes. Graph names are ignored.

    An IRI's label is the IRI, whole and without brackets. A literal's is its
    N-Triples form, with language or datatype, so it never equals an IRI.
    """
    import pyoxigraph as ox

    tally: Counter[str] = Counter()
    batches: list[list[pa.Array]] = []
    with opening(source) as path, pa.input_stream(path) as stream:
        with pa.input_stream(path) as again:
            top = again.read(4096)
        form = getattr(ox.RdfFormat, _format(path, top.removeprefix(codecs.BOM_UTF8)))
        may_be_anonymous = form not in (ox.RdfFormat.N_TRIPLES, ox.RdfFormat.N_QUADS)
        if top.startswith(codecs.BOM_UTF8):
            stream.read(len(codecs.BOM_UTF8))
        scope = f"{zlib.crc32(top):08x}"  # Keeps apart the `[]` of different files.
        blanks: dict[str, int] = {}

        def label(term: Any) -> str:
            if isinstance(term, ox.NamedNode):
                return term.value
            if isinstance(term, ox.BlankNode):
                number = blanks.setdefault(term.value, len(blanks) + 1)
                if may_be_anonymous and _RANDOM_NAME.fullmatch(term.value):
                    return f"_:{scope}-{number}"
            tally["literals"] += isinstance(term, ox.Literal)
            return str(term)

        try:
            quads = _parse(stream, form)
            while batch := list(itertools.islice(quads, _BATCH)):
                tally["read"] += len(batch)
                rows = [
                    (label(quad.subject), label(quad.predicate), label(quad.object))
                    for quad in batch
                    if literals or not isinstance(quad.object, ox.Literal)
                ]
                if rows:
                    batches.append(
                        [strings(cells) for cells in zip(*rows, strict=True)]
                    )
            prefixes = _USUAL_PREFIXES | quads.prefixes
            if form == ox.RdfFormat.RDF_XML:  # Its parser does not report them.
                declared = re.findall(
                    r"""xmlns:([\w.-]+)=["']([^"'&]+)["']""",
                    top.decode(errors="ignore"),
                )
                prefixes |= dict(declared)
        except SyntaxError as error:
            line = error.lineno or _failing_line(path, form)
            raise JaxkgError(
                f"{path}, line {line}: not valid {form.name}. {error.msg}"
            ) from error
    if not batches:
        apart = " but those with literals" if tally["read"] else ""
        raise JaxkgError(f"{path} holds no triples{apart}.")

    columns = tuple(pa.concat_arrays(cells) for cells in zip(*batches, strict=True))
    count = len(columns[0])
    table = TextTable(
        os.fspath(source), columns, None, np.arange(1, count + 1), "triple"
    )
    table = table.noting(
        f"{counted(tally['read'], 'triple')} in {form.name}, "
        f"with {counted(len(blanks), 'blank node')}."
    )
    if tally["literals"]:
        table = table.noting(
            f"kept {counted(tally['literals'], 'triple')} with a literal; "
            "--data.literals=false skips them."
        )
    elif skipped := tally["read"] - count:
        table = table.noting(f"skipped {counted(skipped, 'triple')} with a literal.")
    return table, prefixes


def _format(path: Path, top: bytes) -> str:
    """An .owl file may be in any of several syntaxes."""
    form = FORMATS[suffix(path)]
    if form != "RDF_XML":
        return form
    for start, name in _OTHER_OWL.items():
        if re.search(start, top):
            raise JaxkgError(
                f"{path} is in {name}, and jaxkg reads OWL only as RDF. Save it as "
                "Turtle in Protégé, or run: robot convert --input "
                f"{shlex.quote(path.name)} --output ontology.ttl"
            )
    is_turtle = re.match(rb"(?i)(?:\s|#.*\n)*+@?(?:prefix|base)\s", top)
    return "TURTLE" if is_turtle else form


def _parse(stream: Any, form: Any) -> Any:
    import pyoxigraph as ox

    # Lenient parsing accepts the unescaped IRIs that real dumps are full of.
    return ox.parse(stream, form, base_iri="file:///", lenient=True)


def _failing_line(path: Path, form: Any) -> int:
    """The RDF/XML parser gives no position, so feed it a line at a time."""
    line, ended = 0, True

    def read(size: int) -> bytes:
        nonlocal line, ended
        piece = stream.readline(size)
        line, ended = line + (ended and bool(piece)), piece.endswith(b"\n")
        return piece

    with io.BufferedReader(pa.input_stream(path)) as stream, suppress(SyntaxError):
        for _ in _parse(SimpleNamespace(read=read), form):
            pass
    return line
