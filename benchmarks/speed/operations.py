"""Times every feature through each interface, at a size and at ten times it.

    python -m benchmarks operations [--entities=7500] [--only=reading,asking]

The graphs are generated, with four facts an entity and skewed degrees, and the table
has as many rows as they have entities. The run is the default, cut to one epoch.
Commands start with nothing compiled. Python calls and HTTP requests are timed once
they are warm, each on a query that it has not seen.
"""

import gzip
import itertools
import sys
import tempfile
import time
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from xml.sax.saxutils import quoteattr

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from absl import flags

import jaxkg
from benchmarks.accuracy.tables import write_table
from benchmarks.harness import (
    JAXKG,
    figure,
    in_fresh_process,
    markdown,
    run_cold,
    seconds_of,
    timed,
    write_graph,
)

ASKED = 1000
# An operation, its interface, and its seconds.
Measured = Iterator[tuple[str, str, float]]


def facts_of(work: Path) -> list[list[str]]:
    return [line.split() for line in (work / "graph/train.tsv").open()]


def write_rows(path: Path, rows: list, form: str = "{}\t{}\t{}\n") -> Path:
    path.write_text("".join(form.format(*row) for row in rows))
    return path


def write_new_facts(work: Path) -> Path:
    """100 facts about ten new entities."""
    rows = [(f"new_{n % 10}", *fact[1:]) for n, fact in enumerate(facts_of(work)[:100])]
    return write_rows(work / "new.tsv", rows)


def command(name: str, *arguments: object) -> tuple[str, str, float]:
    return name, "Command", run_cold(*JAXKG, *arguments).seconds


def reading(work: Path) -> Measured:
    facts = facts_of(work)
    forms = {
        "tsv": "{}\t{}\t{}\n",
        "csv": "{},{},{}\n",
        "jsonl": '{{"head": "{}", "relation": "{}", "tail": "{}"}}\n',
        "nt": "<urn:x:{}> <urn:x:{}> <urn:x:{}> .\n",
        "ttl": "<urn:x:{}> <urn:x:{}> <urn:x:{}> .\n",
    }
    for ending, form in forms.items():
        write_rows(work / f"facts.{ending}", facts, form)
    packed = gzip.compress((work / "facts.tsv").read_bytes(), 1)
    (work / "facts.tsv.gz").write_bytes(packed)
    columns = zip(*facts, strict=True)
    table = pa.table([*map(list, columns)], names=["head", "relation", "tail"])
    pq.write_table(table, work / "facts.parquet")
    edge = '<edge source={} target={}><data key="r">{}</data></edge>'
    edges = "".join(edge.format(quoteattr(h), quoteattr(t), r) for h, r, t in facts)
    key = '<key id="r" for="edge" attr.name="relation"/>'
    (work / "facts.graphml").write_text(
        f"<graphml>{key}<graph>{edges}</graph></graphml>"
    )
    for path in sorted(work.glob("facts.*")):
        read = partial(jaxkg.load_dataset, path)
        yield f"Reading `{path.name[5:]}`", "Python", timed(read, 1).seconds
    yield command("`inspect`", "inspect", work / "facts.tsv")


def asking(work: Path) -> Measured:
    path, facts = work / "run", facts_of(work)
    options = f"--out={path}", "--train.epochs=1"
    yield command("`train`, one epoch", "train", work / "graph", *options)
    queries = [(head, relation, "?") for head, relation, _ in facts[: 2 * ASKED]]
    one = f"--head={facts[0][0]}", f"--relation={facts[0][1]}"
    yield command("One query", "predict", path, *one)
    new = write_new_facts(work)
    yield command("`update`, 100 facts", "update", path, new, f"--out={work}/updated")

    run, fresh = jaxkg.load(path), iter(facts[2 * ASKED :])
    family, halves = run.answerer.family, iter([queries[:ASKED], queries[ASKED:]])
    outs = (work / str(number) for number in itertools.count())
    calls: list[tuple[str, int, Callable[[], object]]] = [
        ("One query", 50, lambda: run.predict(*next(fresh)[:2])),
        ("With reasons", 20, lambda: run.predict(*next(fresh)[:2], evidence=True)),
        ("1,000 queries", 1, lambda: list(run.predict(queries=next(halves)))),
        ("`update`, 100 facts", 1, lambda: run.update(new, next(outs))),
        ("`save`", 1, lambda: run.save(next(outs))),
        ("`load`", 1, partial(jaxkg.load, path)),
        ("`export`", 1, partial(run.export, work / "vectors.parquet")),
    ]
    for name, rounds, call in calls:
        yield name, "Python", timed(call, rounds).seconds
    searches = {
        "Mining rules": partial(family.mined, run.answerer.ranker.describer.evidence),
        "Missing facts": lambda: list(run.predict(top=100)),
        "`audit`": lambda: list(run.audit(top=100)),
        "Duplicates": lambda: list(run.similar(top=100)),
    }
    for name, call in searches.items():
        yield name, "Python", seconds_of(call)

    server = jaxkg.serve(run, port=0, wait=False)

    def request(**more: str) -> None:
        head, relation, _ = next(fresh)
        query = urllib.parse.urlencode({"head": head, "relation": relation, **more})
        urllib.request.urlopen(f"{server.url.rstrip('/')}/api/predict?{query}").read()

    yield "One query", "HTTP", timed(request, 50).seconds
    yield "With reasons", "HTTP", timed(partial(request, evidence="true"), 20).seconds
    server.stop()


def tables(work: Path) -> Measured:
    write_table(work / "table.csv", len(facts_of(work)) // 4)
    path, table = work / "table", work / "table.csv"
    yield command("`train`, a table", "train", table, "--data.key=sku", f"--out={path}")
    yield command("`--fill`", "predict", path, "--fill", f"--out={work}/filled.csv")


def afresh(work: Path) -> Measured:
    """The whole default, and an update of it."""
    path, new = work / "whole", write_new_facts(work)
    yield command("`train`", "train", work / "graph", f"--out={path}")
    yield command("`update` of that", "update", path, new, f"--out={work}/grown")


PARTS = {part.__name__: part for part in (reading, asking, tables, afresh)}
ENTITIES = flags.DEFINE_list("entities", "7500,75000", "The sizes.")
ONLY = flags.DEFINE_list("only", "reading,asking,tables", f"Of {', '.join(PARTS)}.")


def measure(entities: int, parts: list[str]) -> dict[tuple[str, str], float]:
    found = {}
    with tempfile.TemporaryDirectory() as scratch:
        write_graph(Path(scratch, "graph"), entities, valid=1000)
        for part in parts:
            for name, interface, seconds in PARTS[part](Path(scratch)):
                print(time.strftime("%T"), name, interface, seconds, file=sys.stderr)
                found[name, interface] = seconds
    return found


def main(_: list[str]) -> None:
    sizes = list(map(int, ENTITIES.value))
    found = [in_fresh_process(measure, size, ONLY.value) for size in sizes]
    times = np.transpose([list(own.values()) for own in found])
    rows = [
        [*names, *map(float, own), figure(own[-1] / own[0])]
        for names, own in zip(found[0], times, strict=True)
    ]
    headers = [
        "Seconds",
        "Through",
        *(f"{4 * size:,} facts" for size in sizes),
        "Grows",
    ]
    print(markdown(headers, rows))
