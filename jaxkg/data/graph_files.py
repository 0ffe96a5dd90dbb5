"""GraphML, GEXF, OBO and NetworkX's edge lists, as a table of edges and their nodes."""

import io
import os
import re
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from jaxkg.data import layouts, records
from jaxkg.data.arrays import strings
from jaxkg.data.delimited import read_utf8
from jaxkg.data.files import counted, opening, suffix
from jaxkg.data.tables import TextTable
from jaxkg.data.vocabulary import Vocabulary
from jaxkg.errors import JaxkgError

Source = str | os.PathLike
_ENDINGS = {".graphml": "GraphML", ".gexf": "GEXF", ".obo": "OBO"}
# How these start, in a file whose ending says less.
_STARTS = {
    rb"\s*(?:<[?!][^>]*>\s*)*<graphml\b": "GraphML",
    rb"\s*(?:<[?!][^>]*>\s*)*<gexf\b": "GEXF",
    rb"(?:#.*\n)*\S+ \S+ \{(?:'.*)?\}\r?(?:\n|$)": "a NetworkX edge list",
}


def reader_for(
    source: Source,
) -> Callable[[Source], tuple[TextTable, Vocabulary]] | None:
    with opening(source) as path:
        form = _ENDINGS.get(suffix(path))
        if form is None and path.is_file():  # A pipe can be read only once.
            with pa.input_stream(path) as stream:
                top = stream.read(4096).removeprefix(b"\xef\xbb\xbf")
            form = next((_STARTS[s] for s in _STARTS if re.match(s, top)), None)
    return partial(_read, form=form) if form else None


def _read(source: Source, form: str) -> tuple[TextTable, Vocabulary]:
    import networkx

    with opening(source) as path, warnings.catch_warnings(action="ignore"):
        try:
            graph = _parse(path, form)
        except JaxkgError:
            raise
        except (
            networkx.NetworkXError,
            SyntaxError,
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
        ) as error:  # The parsers let whatever they meet escape.
            raise JaxkgError(f"{path} cannot be read as {form}: {error}") from error
    edges = list(graph.edges(keys=True, data=True))
    if not edges:
        raise JaxkgError(f"{path} has no edges.")
    if form == "OBO":
        rows = [{"head": h, "relation": r, "tail": t} for h, t, r, _ in edges]
    else:
        default = graph.graph.get("edge_default", {})
        rows = [
            {"head": head, "tail": tail} | _describing(default | data)
            for head, tail, _, data in edges
        ]
    grid = records.from_rows(rows, range(1, len(rows) + 1), "edge", form)
    lines = np.asarray(grid.lines)
    table = TextTable(
        os.fspath(source), tuple(grid.columns), grid.header, lines, "edge"
    )
    return table.noting(f"{counted(len(rows), 'edge')} in {form}."), _nodes(graph)


def _parse(path: Path, form: str) -> Any:
    """A directed multigraph, so that every edge stays as the file has it."""
    import networkx
    import obonet

    if form in ("GraphML", "GEXF"):
        with pa.input_stream(path) as stream:
            # NetworkX forgets which way round an undirected edge was written.
            content = re.sub(_UNDIRECTED, b"", stream.read())
        tag = (
            b'edgedefault="directed"'
            if form == "GraphML"
            else b'defaultedgetype="directed"'
        )
        content = re.sub(rb"<graph(?=[\s>/])", b"<graph " + tag, content)
        read = networkx.read_graphml if form == "GraphML" else networkx.read_gexf
        return networkx.MultiDiGraph(read(io.BytesIO(content)))
    lines = io.StringIO(read_utf8(path)[0].decode(), newline=None)
    if form == "OBO":
        return obonet.read_obo(lines)
    return networkx.parse_edgelist(
        (line for line in lines if not line.startswith("#")),
        comments=None,
        create_using=networkx.MultiDiGraph,
    )


_UNDIRECTED = (
    rb"""\s(?:(?:edgedefault|defaultedgetype|directed)=["']\w*["']"""
    rb"""|type=["'](?:undirected|mutual)["'])"""
)


def _describing(attributes: dict) -> dict:
    """An edge's attributes that may be its relation, its truth or its weight."""
    usual = (*layouts.TRIPLES["relation"], *layouts.AFFIRMING, *layouts.NEGATING)
    return {
        name if layouts.plain(name) in usual else f"edge {name}": value
        for name, value in attributes.items()
        if name not in ("id", "networkx_key")
    }


def _nodes(graph: Any) -> Vocabulary:
    labels, rows = zip(*graph.nodes(data=True), strict=True)
    rows = tuple({layouts.plain(str(k)): v for k, v in row.items()} for row in rows)
    usual = {
        "names": layouts.DETAILS["names"],
        "descriptions": (*layouts.DETAILS["descriptions"], "def"),
        "types": (*layouts.DETAILS["types"], "labels", "namespace"),
    }
    details: dict[str, Any] = {}
    for detail, names in usual.items():
        cells = [
            next((_text(n, row[n]) for n in names if n in row), "") for row in rows
        ]
        # GEXF repeats the id as the label of a node that has no other.
        if any(
            cell and cell != label for cell, label in zip(cells, labels, strict=True)
        ):
            details[detail] = strings(cells)
    return Vocabulary(strings(labels), **details)


def _text(name: str, value: Any) -> str:
    text = "" if value is None else str(value)
    if name == "def":  # OBO quotes a definition, and lists its sources after it.
        return text.rpartition('"')[0].removeprefix('"').replace('\\"', '"')
    return text.lstrip(":") if name == "labels" else text
