"""Times every operation on a small graph, a benchmark, and ten times that size.

    python benchmarks/operations.py [--data=nell-995] [--only=commands,calls,steps]

The first and last graphs are generated, with skewed degrees. "Grows" is the last's time
over the benchmark's, and "needs" is how much more work there is; for a step, how many
more entities it reads. Commands run once, with nothing compiled beforehand. Calls and
steps are medians after a first, whose extra time on the benchmark is the warm-up.
Tables have dim 128 unless a preset sets it, and classifiers take four steps on 200
labels.
"""

import itertools
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from absl import app, flags
from harness import (
    IMPORTS,
    JAXKG,
    Timing,
    figure,
    in_fresh_process,
    markdown,
    run_cold,
    timed,
    write_graph,
)
from sides import read

import jaxkg
from jaxkg.config.files import preset_names, read_preset
from jaxkg.config.settings import Settings
from jaxkg.config.text import TextSettings
from jaxkg.graph.symmetric import WalkSampler

DATA = flags.DEFINE_string("data", "nell-995", "The benchmark.")
ONLY = flags.DEFINE_list("only", ["commands", "calls", "steps"], "The tables to make.")
ROUNDS = flags.DEFINE_integer("rounds", 3, "Timed rounds.", lower_bound=1)
SHORT = {"model.dim": 128, "train.max_steps": 16, "train.penalty_weight": 0.05}
ASKED = 1000
PRESETS = {name: Settings().updated(read_preset(name)) for name in preset_names()}

# Each operation's name, how much its work grows at ten times the size, and its cost.
Measured = Iterator[tuple[str, int, Timing, float | None]]


def write_inputs(data: str, work: Path) -> list[str]:
    """Writes the files that operations read, and gives one fact's labels."""
    dataset, rng = read(data), np.random.default_rng(0)
    heads, relations, tails = rng.choice(dataset.train, ASKED, replace=False).T
    labels = dataset.entities.take, dataset.relations.take
    facts = list(zip(labels[0](heads), labels[1](relations), labels[0](tails)))  # noqa: B905
    classes = {head: rng.choice(["a", "b"]) for head, _, _ in facts[:200]}
    files = {
        "facts": facts,
        "queries": [(head, relation, "?") for head, relation, _ in facts],
        "new": [(f"new_{n % 10}", *fact[1:]) for n, fact in enumerate(facts[:100])],
        "labels": [("entity", "class"), *classes.items()],
    }
    for name, rows in files.items():
        (work / f"{name}.tsv").write_text("".join("\t".join(r) + "\n" for r in rows))
    return list(facts[0])


def commands(data: str, work: Path, fact: list[str], rounds: int) -> Measured:
    run, short = work / "run", [f"--{name}={value}" for name, value in SHORT.items()]
    files = {name: work / f"{name}.tsv" for name in ("facts", "queries", "new", "out")}
    one = f"--head={fact[0]}", f"--relation={fact[1]}"
    triples = f"--triples={files['facts']}"
    many = f"--queries={files['queries']}", f"--out={files['out']}"
    update = files["new"], f"--out={work}/updated", "--train.max_steps=16"
    lines = [
        ("`--help`", 1, "--help"),
        ("`inspect`", 10, "inspect", data),
        ("`train`, 16 steps", 10, "train", data, f"--out={run}", *short),
        ("`evaluate`, 1,000 triples", 10, "evaluate", run, triples),
        ("`predict`", 10, "predict", run, *one),
        ("`predict`, 1,000 queries", 10, "predict", run, *many),
        ("`update`, 100 facts", 10, "update", run, *update),
        ("`export`", 10, "export", run, f"--out={work}/vectors.parquet"),
    ]
    for name, settings in PRESETS.items():
        if settings.classifier.method:
            options = f"--preset={name}", f"--data.labels={work}/labels.tsv"
            options += (f"--out={work / name}", "--train.refit=false")
            options += ("--train.max_steps=4", "--train.penalty_weight=0.001")
            lines.append((f"`train`, `{name}`", 10, "train", data, *options))
    seconds, gib, _ = run_cold(sys.executable, "-c", IMPORTS)
    yield "Importing JAX, Flax and Orbax", 1, Timing(seconds), gib
    for name, needs, *arguments in lines:
        seconds, gib, _ = run_cold(*JAXKG, *arguments)
        yield name, needs, Timing(seconds), gib


def calls(data: str, work: Path, fact: list[str], rounds: int) -> Measured:
    from jaxkg.ranking.neighbours import similarity_edges
    from jaxkg.text.encoding import encode
    from jaxkg.text.features import TextFeatures

    run = jaxkg.train(data, preset="complex", settings=SHORT)
    dataset, rng = run.dataset, np.random.default_rng(0)
    entities, fresh = len(dataset.entities), (work / str(n) for n in itertools.count())
    vectors = np.asarray(run.answerer.ranker.vectors[0])
    wanted, everyone = 3 * (np.arange(entities) < ASKED), np.arange(entities)
    text = TextFeatures(TextSettings(PRESETS["text"].text.model))
    texts = dataset.entities.texts()[::100]
    brief = {"train.max_steps": 16}
    jobs = [
        ("Reading", 10, partial(read, data)),
        ("`inspect`", 10, partial(jaxkg.inspect, data)),
        ("`save`", 10, lambda: run.save(next(fresh))),
        ("`load`", 10, partial(jaxkg.load, run.path)),
        ("`ranks`, 1,000 triples", 10, partial(run.ranks, triples=work / "facts.tsv")),
        ("`predict`", 10, partial(run.predict, *fact[:2])),
        (
            "`predict`, 1,000 queries",
            10,
            lambda: run.predict(queries=work / "queries.tsv").save(work / "out.tsv"),
        ),
        (
            "`update`, 100 facts",
            10,
            lambda: run.update(work / "new.tsv", next(fresh), settings=brief),
        ),
        (
            "Densifying 1,000 entities",
            10,
            partial(similarity_edges, vectors, wanted, everyone),
        ),
        (
            "Encoding one label in 100",
            10,
            lambda: encode(text.transformer, text.tokens(texts), "mean"),
        ),
    ]
    for name, needs, job in jobs:
        yield name, needs, timed(job, rounds), None
    anchors = rng.choice(dataset.train[:, 0], 1024)
    index = partial(WalkSampler, dataset.train, entities, len(dataset.relations))
    yield "SymCL's index, K = 3", 10, timed(partial(index, hops=3), rounds), None
    for hops in (1, 2, 3):
        sampler = index(hops=hops)
        for count in (10, 50, 100, 1000):
            name = f"Positives of 1,024 anchors, K = {hops}, m = {count}"
            draw = partial(sampler.sample, anchors, count, rng)
            yield name, 1, timed(draw, rounds), None


def steps(data: str, work: Path, fact: list[str], rounds: int) -> Measured:
    from sides.ours import set_up, time_setup

    dataset, rng = read(data), np.random.default_rng(0)
    features = rng.standard_normal((len(dataset.entities), 128), np.float32)
    # Similarity edges and paths are no part of a step.
    plain = {"graph.densify_degree": 0, "graph.similarity_threshold": None}
    plain |= {"model.paths": False, "train.penalty_weight": 0.01}
    same = {"model.dim": 128, "train.batch_size": 1024}
    for name, settings in PRESETS.items():
        others = "plain", "simkgc", "comet", "rules"
        if not (settings.classifier.method or name in others):
            settings = settings.updated(plain).defaulted(same)
            family = set_up(
                dataset, settings, features if settings.text.model else None
            )
            yield f"`{name}`", 1, time_setup(family, rounds, 4), None


def measure(table: str, data: str, rounds: int) -> list:
    with tempfile.TemporaryDirectory() as work:
        # A command would inherit this process's peak memory.
        fact, rows = in_fresh_process(write_inputs, data, Path(work)), []
        for row in globals()[table](data, Path(work), fact, rounds):
            print(Path(data).name, *row, file=sys.stderr, flush=True)
            rows.append(row)
        return rows


def tabled(table: str, graphs: list[str]) -> str:
    by_graph = [in_fresh_process(measure, table, g, ROUNDS.value) for g in graphs]
    title, unit, last = {
        "commands": ("Command, seconds", 1, "GiB, ten times"),
        "calls": ("Python, ms", 1e3, "Warm-up, s"),
        "steps": ("A step, ms", 1e3, "Warm-up, s"),
    }[table]
    rows = []
    for sizes in zip(*by_graph, strict=True):
        (name, needs, middle, _), (_, _, large, gib) = sizes[1:]
        times = [unit * timing.seconds for _, _, timing, _ in sizes]
        growth = large.seconds / middle.seconds
        needs = large.rows / middle.rows if middle.rows else needs
        host = f"{max(t.host / t.seconds for _, _, t, _ in sizes):.0%}"
        extras = [gib or f"{middle.warm_up:.1f}", *[host] * (table == "steps")]
        rows.append([name, *times, figure(growth), needs, *extras])
    headers = [title, "A tenth", DATA.value, "Ten times", "Grows", "Needs", last]
    return markdown(headers + ["Host's share"] * (table == "steps"), rows)


def main(_: list[str]) -> None:
    dataset = read(DATA.value)
    entities = len(dataset.entities)
    shape = {"each": round(len(dataset.train) / entities), "test": len(dataset.test)}
    with tempfile.TemporaryDirectory() as scratch:
        small, large = Path(scratch, "small"), Path(scratch, "large")
        write_graph(small, entities // 10, **shape, valid=len(dataset.valid))
        write_graph(large, entities * 10, **shape, valid=len(dataset.valid))
        graphs = [str(small), DATA.value, str(large)]
        print("\n\n".join(tabled(table, graphs) for table in ONLY.value))


if __name__ == "__main__":
    app.run(main)
