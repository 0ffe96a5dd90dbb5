"""Fills the tables of docs/results.md from the runs' own metrics.

    python benchmarks/results.py sweeps/ [--tables=links,papers]

The folder holds a sweep for each file of configs/sweeps that was run, under that file's
name. A cell of a paper's table whose sweep is missing comes from the smaller stand-in,
or says "not run". Any other table is left as it is if its sweep is missing.
"""

import functools
import json
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from absl import app, flags, logging
from harness import ROOT, fill, markdown

import jaxkg
from jaxkg.config.files import read_published
from jaxkg.data.files import counted
from jaxkg.graph.symmetric import WalkSampler
from jaxkg.nn.products import unit
from jaxkg.sweeps.file import SweepFile, read_sweep
from jaxkg.sweeps.folder import SweepFolder
from jaxkg.sweeps.results import SweepResults, best_variant
from jaxkg.sweeps.statistics import paired_difference

CONFIGS = ROOT / "configs"
# Each of the papers' tables: its sweep, and the sweep that stands in for it.
PAPERS = {
    "KGE-SymCL, Table 3": ("symcl-classes", "small-classes"),
    "KGE-SymCL, Table 4": ("class-baselines", None),
    "KGE-SymCL, Table 5": ("symcl-links", "small-links"),
    "KGE-SymCL, Table 6": ("link-baselines", "small-baselines"),
    "KGE-SymCL, Table 7": ("symcl-simkgc", None),
    "InductivE, Table 2": ("inductive-all", "small-inductive"),
    "InductivE, Table 3": ("inductive-unseen", "small-inductive"),
}
BANDS = {"0": 0, "1 to 3": 1, "4 to 15": 4, "16 to 63": 16, "64 or more": 64}
TABLES = flags.DEFINE_list("tables", None, "The tables to fill. Default: all.")

Row = dict


class Sweep:
    def __init__(self, path: Path) -> None:
        self.path, self.results = path, SweepResults(SweepFolder(path))
        self.metric = self.results["metric"]
        self.groups: dict[str, list[Row]] = defaultdict(list)
        for variant in self.results["variants"]:
            if variant["finished"]:
                self.groups[variant["group"]].append(variant)

    def runs(self, variant: Row) -> dict[int, Path]:
        return {
            trial["seed"]: self.path / trial["run"]
            for trial in self.results["trials"]
            if trial["status"] == "finished"
            and all(trial[key] == variant[key] for key in ("group", "variant"))
        }

    def best(self, variants: Iterable[Row]) -> Row:
        return best_variant(list(variants), self.metric)

    def off_and_on(self, group: str) -> tuple[Row, Row]:
        """Without SymCL, and with the best α."""
        off, *others = self.groups[group]
        return off, self.best(v for v in others if len(v["settings"]) == 1)

    def note(self) -> str:
        variants = [variant for own in self.groups.values() for variant in own]
        runs = [run for variant in variants for run in self.runs(variant).values()]
        records = [json.loads(Path(f"{run}.json").read_text()) for run in runs]
        hardware = " or ".join(sorted({record["hardware"] for record in records}))
        minutes = sum(record["seconds"] for record in records) / 60
        seeds = " or ".join(sorted({str(variant["finished"]) for variant in variants}))
        failed = sum(variant["failed"] for variant in self.results["variants"])
        failures = f" and {failed} failed" * bool(failed)
        name, whole = self.path.name, len(self.groups) == len(self.results["groups"])
        only = "" if whole else f" --only={','.join(self._covering())}"
        only += "".join(f" --{n}={v}" for n, v in self.results["changes"].items())
        return (
            f"`jaxkg sweep configs/sweeps/{name}.toml --out=sweeps/{name}{only}`: "
            f"{counted(len(runs), 'trial')}{failures}, seeds a cell: "
            f"{seeds}, {minutes:.0f} minutes on {hardware}."
        )

    def _covering(self) -> Iterable[str]:
        return dict.fromkeys(group.partition("/")[0] for group in self.groups)


def shown(value: float | None, sign: str = "", digits: int = 3) -> str:
    text = "" if value is None else f"{value:{sign}z.{digits}f}"
    return text.replace("0.", ".", text.lstrip("+-")[:1] == "0").replace("-", "−")


def spread(estimate: Row, sign: str = "", digits: int = 3) -> str:
    parts = (
        shown(estimate["mean"], sign, digits),
        shown(estimate["interval"], "", digits),
    )
    return " ± ".join(filter(None, parts))


def gain(difference: Row, digits: int = 4) -> str:
    """Bold if its interval leaves out zero. Equal gaps of a few labels show nothing."""
    is_clear = abs(difference["mean"]) > (
        round(difference["interval"] or 0, 9) or np.inf
    )
    return f"{'**' * is_clear}{spread(difference, '+', digits)}{'**' * is_clear}"


def published(group: str) -> Row:
    return read_published(CONFIGS / f"{group}.toml")


def cosines(path: Path) -> list[float]:
    """The mean cosine of anchors with their positives, and with one another."""
    run, rng = jaxkg.load(path), np.random.default_rng(0)
    graph = run.dataset
    pool = (
        run.data.train[:, 0] if run.settings.classifier.method else graph.train[:, ::2]
    )
    anchors = rng.choice(pool.ravel(), 4000)
    positives = WalkSampler(graph.graph).sample(anchors, 1, rng)[:, 0]
    pairs = np.stack([anchors, positives])[:, positives >= 0]
    ids, places = np.unique(pairs, return_inverse=True)
    if run.settings.classifier.method:  # It has no vector for some entities.
        vectors, known = run.method.features(run.model, ids)
    else:
        vectors, known = run.embed(graph.entities.take(ids)), np.ones(len(ids), bool)
    places = places.reshape(2, -1)
    left, right = np.asarray(unit(vectors))[places[:, known[places].all(axis=0)]]
    return [np.sum(left * others, axis=1).mean() for others in (right, right[::-1])]


def mean_cosines(runs: Iterable[Path]) -> str:
    near, any_two = np.mean([cosines(run) for run in runs], axis=0)
    return f"{shown(near)} ({shown(any_two, digits=2)})"


def on_and_off(sweep: Sweep) -> str:
    rows, metric = [], sweep.metric
    digits = 4 if metric == "mrr" else 3
    for group in sweep.groups:
        off, on = both = sweep.off_and_on(group)
        paper, difference = published(group), on["difference"][metric]
        row = [
            group,
            spread(off["test"][metric]),
            f"{on['settings']['symcl.weight']:g}",
        ]
        row += [gain(difference, digits), f"{difference['wins']}/{difference['pairs']}"]
        row.append(shown(paper["symcl"][metric] - paper[metric], "+"))
        rows.append(row + [mean_cosines(sweep.runs(v).values()) for v in both])
    headers = ["", "Without", "α", "Gain", "Wins", "Published gain"]
    return markdown([*headers, "Cosine without", "Cosine with"], rows)


def by_degree(sweep: Sweep) -> str:
    @functools.cache
    def banded(run: Path) -> dict[str, float]:
        sums = defaultdict(lambda: np.zeros(2))
        measured = json.loads((run / "metrics.json").read_text())["test"]["degrees"]
        for band, own in measured.items():
            least = int(band.partition("-")[0])
            name = [name for name, start in BANDS.items() if start <= least][-1]
            sums[name] += own["mrr"] * own["count"], own["count"]
        return {name: total / n for name, (total, n) in sums.items() if n >= 100}

    def cell(group: str, band: str) -> str:
        off, on = (
            {
                (None, seed): banded(run).get(band)
                for seed, run in sweep.runs(variant).items()
            }
            for variant in sweep.off_and_on(group)
        )
        return "" if None in off.values() else gain(paired_difference(on, off), 3)

    rows = [[group, *(cell(group, band) for band in BANDS)] for group in sweep.groups]
    return markdown(["The answer's facts", *BANDS], rows)


def every_variant(sweep: Sweep, metrics: Iterable[str] = ()) -> str:
    """A column for each group and metric: the first variant, then the others' gains."""
    columns = [(g, m) for g in sweep.groups for m in metrics or [sweep.metric]]
    rows: dict[str, list[str]] = defaultdict(lambda: [""] * len(columns))
    for place, (group, metric) in enumerate(columns):
        first, *others = variants = sweep.groups[group]
        cells = [spread(first["test"][metric])]
        cells += [gain(other["difference"][metric], 3) for other in others]
        for variant, cell in zip(variants, cells, strict=True):
            changes = [f"{name}={value}" for name, value in variant["settings"].items()]
            name = ", ".join(changes).replace("symcl.", "").replace("weight", "α")
            rows[name][place] = cell + " ◂" * (variant is sweep.best(variants))
    headers = [f"{group}, {metric}" if metrics else group for group, metric in columns]
    return markdown(["", *headers], [[name, *cells] for name, cells in rows.items()])


def best_recipes(sweep: Sweep) -> str:
    rows = []
    for group, (variant,) in sweep.groups.items():
        record = json.loads(
            Path(f"{min(sweep.runs(variant).values())}.json").read_text()
        )
        figures = [variant["valid"]["mrr"], *map(variant["test"].get, HITS)]
        rows.append([group, *map(spread, figures), f"{record['seconds'] / 60:.0f}"])
    return markdown(["", "Validation MRR", "MRR", "Hits@1", "Hits@10", "Minutes"], rows)


@functools.cache
def planned(sweep: str) -> SweepFile:
    return read_sweep(CONFIGS / "sweeps" / f"{sweep}.toml")


def is_shrunk(sweep: str, group: str) -> bool:
    return planned(sweep).sources[group].config.parent.name == "small"


def papers(sweeps: dict[str, Sweep]) -> str:
    parts = []
    for title, (name, small) in PAPERS.items():
        sources, _, _, options = planned(name)
        rows, datasets = defaultdict(list), {}
        for group in sources:
            data, _, model = group.partition("/")
            paper, ours = published(group), "not run"
            metric = options.get("metric") or ("accuracy", "mrr")["mrr" in paper]
            for source in (small, name):
                if source in sweeps and (own := sweeps[source].groups.get(group)):
                    ours = spread(own[0]["test"][metric])
                    ours += "†" * is_shrunk(source, group)
            datasets[data] = [f"{data}, published", "Ours"]
            rows[model] += [shown(paper.get(metric)), ours]
        headers = [title, *(cell for both in datasets.values() for cell in both)]
        table = markdown(headers, [[model, *cells] for model, cells in rows.items()])
        # A stand-in with a table of its own has its note there.
        ran = sweeps.keys() & {name, small} - {sweep for sweep, _ in MAKERS.values()}
        parts += [table, *(sweeps[source].note() for source in sorted(ran))]
    return "\n\n".join(parts)


HITS = ("mrr", "hits@1", "hits@10")
# Each table's sweep, and what makes it. A sweep's first table says how it was run.
MAKERS = {
    "best": ("best", best_recipes),
    "links": ("small-links", on_and_off),
    "degrees": ("small-links", by_degree),
    "classes": ("small-classes", on_and_off),
    "class variants": ("small-classes", every_variant),
    "variants": ("small-variants", every_variant),
    "sensitivity": ("small-sensitivity", every_variant),
    "class sensitivity": ("sensitivity-classes", every_variant),
    "unseen": (
        "small-unseen",
        functools.partial(every_variant, metrics=["mrr", "unseen.mrr"]),
    ),
}


def main(argv: list[str]) -> None:
    if len(argv) != 2:
        raise app.UsageError("Give the folder that holds the sweeps.")
    logging.set_verbosity(logging.WARNING)
    found = (Sweep(path.parent) for path in Path(argv[1]).glob("*/sweep.json"))
    sweeps = {sweep.path.name: sweep for sweep in found if sweep.groups}
    page, firsts = ROOT / "docs" / "results.md", {}
    for table, (name, make) in MAKERS.items():
        is_first = firsts.setdefault(name, table) == table
        if name in sweeps and table in (TABLES.value or MAKERS):
            note = f"\n\n{sweeps[name].note()}" * is_first
            fill(page, table, make(sweeps[name]) + note)
    if "papers" in (TABLES.value or ["papers"]):
        fill(page, "papers", papers(sweeps))


if __name__ == "__main__":
    app.run(main)
