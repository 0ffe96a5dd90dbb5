"""RDF files as triples of labels, streamed through pyoxigraph."""

import itertools
import os
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa

from jaxkg.data.arrays import strings
from jaxkg.data.files import counted, opening, suffix
from jaxkg.data.tables import Table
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
}
_BATCH = 100_000


def read_rdf(source: str | os.PathLike, *, literals: bool) -> Table:
    """Head, relation and tail columns. Graph names are ignored.

    An IRI's label is the IRI, whole and without brackets. A literal's is its
    N-Triples form, with language or datatype, so it never equals an IRI.
    """
    import pyoxigraph as ox

    tally: Counter[str] = Counter()
    batches: list[list[pa.Array]] = []
    with opening(source) as path, pa.input_stream(path) as stream:
        form = getattr(ox.RdfFormat, FORMATS[suffix(path)])
        names_its_blanks = form in (ox.RdfFormat.N_TRIPLES, ox.RdfFormat.N_QUADS)
        blanks: dict[str, int] = {}

        def label(term: Any) -> str:
            if isinstance(term, ox.NamedNode):
                return term.value
            if isinstance(term, ox.BlankNode):
                number = blanks.setdefault(term.value, len(blanks) + 1)
                # The parser gives `[]` a random name, which would change every run.
                return str(term) if names_its_blanks else f"_:{path.name}#{number}"
            tally["literals"] += isinstance(term, ox.Literal)
            return str(term)

        try:
            # Lenient parsing accepts the unescaped IRIs that real dumps are full of.
            quads = ox.parse(stream, form, base_iri="file:///", lenient=True)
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
        except SyntaxError as error:
            line = f", line {error.lineno}" if error.lineno else ""
            raise JaxkgError(
                f"{path}{line}: not valid {form.name}. {error.msg}"
            ) from error
    if not batches:
        apart = " but those with literals" if tally["read"] else ""
        raise JaxkgError(f"{path} holds no triples{apart}.")

    columns = tuple(pa.concat_arrays(cells) for cells in zip(*batches, strict=True))
    count = len(columns[0])
    table = Table(os.fspath(source), columns, None, np.arange(1, count + 1), "triple")
    table = table.noting(
        f"{counted(tally['read'], 'triple')} in {form.name}, "
        f"with {counted(len(blanks), 'blank node')}."
    )
    if tally["literals"]:
        return table.noting(
            f"kept {counted(tally['literals'], 'triple')} with a literal, each distinct "
            "literal as an entity; --data.literals=false skips them."
        )
    if skipped := tally["read"] - count:
        return table.noting(f"skipped {counted(skipped, 'triple')} with a literal.")
    return table
