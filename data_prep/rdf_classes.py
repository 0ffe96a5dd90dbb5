"""Turns a release of AIFB, MUTAG, BGS or AM into a dataset folder.

    python data_prep/rdf_classes.py --name=aifb --source=raw/aifb --out=data/aifb

The source folder holds the label tables and the graph in any RDF format, stripped or
complete. The relations that the R-GCN paper deletes are left out, and the result is
graph.nt.gz, labels.tsv and test_labels.tsv.
"""

import gzip
import sys
from pathlib import Path

import pyarrow as pa
import pyoxigraph as ox
from absl import app, flags

from jaxkg.config.data import DataSettings
from jaxkg.data.files import suffix
from jaxkg.data.headers import Expected
from jaxkg.data.labelled_loading import load_labelled_graph
from jaxkg.data.rdf import FORMATS
from jaxkg.data.table_files import read_table
from jaxkg.errors import JaxkgError
from jaxkg.store.writing import replacing

# The entity and class columns, and the relations that give the class away.
RELEASES = {
    "aifb": (("person", "label_affiliation"), ("employs", "affiliation")),
    "mutag": (("bond", "label_mutagenic"), ("isMutagenic",)),
    "bgs": (("rock", "label_lithogenesis"), ("hasLithogenesis",)),
    "am": (("proxy", "label_cateogory"), ("objectCategory", "material")),
}

NAME = flags.DEFINE_enum("name", None, list(RELEASES), "The dataset.", required=True)
SOURCE = flags.DEFINE_string("source", None, "The release's folder.", required=True)
GRAPH = flags.DEFINE_string("graph", None, "Its graph, if the folder has several.")
OUT = flags.DEFINE_string("out", None, "The new dataset folder.", required=True)


def write_graph(source: Path, target: Path, leaks: tuple[str, ...]) -> None:
    endings = tuple(mark + name for name in leaks for mark in "#/")
    form = getattr(ox.RdfFormat, FORMATS[suffix(source)])
    with pa.input_stream(source) as stream, gzip.open(target, "wb", 6) as file:
        quads = ox.parse(stream, form, base_iri="file:///", lenient=True)
        kept = (q.triple for q in quads if not q.predicate.value.endswith(endings))
        ox.serialize(kept, file, ox.RdfFormat.N_TRIPLES)  # type: ignore[arg-type]


def write_labels(source: Path, target: Path, columns: tuple[str, ...]) -> None:
    table = read_table(source, Expected(2), header=True)
    chosen = (table.columns[place].to_pylist() for place in table.choose(columns))
    rows = [("entity", "class"), *zip(*chosen, strict=True)]
    target.write_text("".join("\t".join(row) + "\n" for row in rows), "utf-8")


def convert(name: str, source: Path, graph: Path | None, out: Path) -> str:
    if out.exists():
        raise JaxkgError(f"{out} exists already. Name a new folder.")
    graphs = [graph] if graph else sorted(source.glob("*"))
    graphs = [path for path in graphs if suffix(path) in FORMATS]
    if len(graphs) != 1:
        raise JaxkgError(f"Found {len(graphs)} RDF files. Name one with --graph.")
    columns, leaks = RELEASES[name]
    ending = "(lith).tsv" if (source / "trainingSet(lith).tsv").exists() else ".tsv"
    with replacing(out) as staged:
        staged.mkdir()
        for stem, target in (("trainingSet", "labels"), ("testSet", "test_labels")):
            write_labels(source / f"{stem}{ending}", staged / f"{target}.tsv", columns)
        write_graph(graphs[0], staged / "graph.nt.gz", leaks)
        data = load_labelled_graph(staged, DataSettings(), seed=0)
    return (
        f"Wrote {out}: {len(data.graph.entities):,} entities, "
        f"{len(data.graph.train):,} triples, {len(data.train):,} training and "
        f"{len(data.test):,} test labels."
    )


def main(argv: list[str]) -> None:
    graph = Path(GRAPH.value) if GRAPH.value else None
    try:
        print(convert(NAME.value, Path(SOURCE.value), graph, Path(OUT.value)))
    except (JaxkgError, OSError, SyntaxError) as error:
        print(error, file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    app.run(main)
