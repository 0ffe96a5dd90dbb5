"""`report`: one self-contained HTML page about runs, sweeps and graphs."""

import dataclasses
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from jaxkg.data.files import counted
from jaxkg.errors import JaxkgError
from jaxkg.progress import say
from jaxkg.reports import comparison, sweep_charts, sweep_tables
from jaxkg.reports.comparison import Entry
from jaxkg.reports.data_charts import degree_charts, structure_charts
from jaxkg.reports.embedding_map import embedding_map
from jaxkg.reports.findings import findings
from jaxkg.reports.inspection import describe
from jaxkg.reports.inspection_tables import Inspection
from jaxkg.reports.samples import sample_answers
from jaxkg.reports.tables import printable
from jaxkg.results.metrics import Metrics, Result
from jaxkg.runs.class_run import ClassRun
from jaxkg.runs.loading import load
from jaxkg.runs.run import Run
from jaxkg.store.folder import RunFolder
from jaxkg.store.inputs import real_path, tracks_inputs
from jaxkg.store.layout import runs_under
from jaxkg.store.locations import Location, located
from jaxkg.store.outputs import delivering, require_outside_runs
from jaxkg.store.snapshot import Snapshot
from jaxkg.sweeps.folder import SweepFolder
from jaxkg.sweeps.results import SweepResults

MOST_DETAILED = 6


@dataclass(frozen=True, repr=False)
class Page:
    """A report, whose text is in `html`. It shows itself in a notebook."""

    html: str

    def _repr_html_(self) -> str:
        frame = (
            '<iframe sandbox srcdoc="{}" style="width: 100%; height: 800px"></iframe>'
        )
        return str(Markup(frame).format(self.html))


@tracks_inputs
def report(*runs: Any, out: str | os.PathLike[str] | None = None) -> Page:
    """Describes runs side by side, and sweeps and inspected graphs.

    Args:
        runs: Runs, run folders, folders of runs, sweeps, sweep folders, what
            `inspect` returns, or lists of them.
        out: The .html file to write.
    """
    if out is not None and Path(out).suffix.lower() not in (".html", ".htm"):
        raise JaxkgError(f"Cannot write {out}: end it in .html.")
    if out is not None:
        require_outside_runs(located(out))
    given = [one for r in runs for one in (r if isinstance(r, list | tuple) else [r])]
    if not given:
        raise JaxkgError("Give at least one run to report on.")
    subjects = [_opened_if_sweep(one) for one in given]
    sweeps = [one for one in subjects if isinstance(one, SweepResults)]
    inspections = [one for one in subjects if isinstance(one, Inspection)]
    entries = _entries(one for one in subjects if not isinstance(one, Result))
    detailed = entries
    if len(entries) > MOST_DETAILED:
        detailed = sorted(entries, key=_validation_score, reverse=True)[:MOST_DETAILED]
    graphs: dict[Any, _Graph] = {}
    best, found = max(detailed, key=_validation_score, default=None), None
    for entry in detailed:
        with entry.folder.unchanged():
            run = load(entry.folder.path)  # One model is in memory at a time.
        if (key := _task(run)) not in graphs:
            graphs[key] = _Graph(run.data if isinstance(run, ClassRun) else run.dataset)
        graphs[key].add(entry, run)
        if entry is best and not isinstance(run, ClassRun):
            found = findings(run) | {"name": entry.name}

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("jaxkg.reports", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    html = environment.get_template("page.html").render(
        sweeps=list(map(_sweep_sections, sweeps)),
        data=inspections and _data_sections(inspections),
        names=[e.name for e in entries] + [printable(s.path.name) for s in sweeps],
        found=found,
        entries=entries,
        detailed=detailed,
        overview=comparison.overview(entries),
        graphs=[graph.sections() for graph in graphs.values()],
    )
    if out is not None:
        with delivering(out) as draft:
            draft.write_text(html, encoding="utf-8")
    return Page(html)


def _opened_if_sweep(given: Any) -> Any:
    is_sweep = isinstance(given, str | os.PathLike) and SweepFolder(given).is_sweep()
    return SweepResults(SweepFolder(given)) if is_sweep else given


def _sweep_sections(results: SweepResults) -> dict[str, Any]:
    return {
        "name": printable(results.path.name),
        "overview": sweep_tables.overview(results),
        "remarks": sweep_tables.remarks(results),
        "differences": sweep_charts.differences(results),
        "groups": [
            {
                "table": sweep_tables.variants_table(results, group, wide=True),
                "charts": sweep_charts.sensitivity(results, group),
            }
            for group in sweep_tables.started_groups(results)
        ],
    }


def _data_sections(inspections: list[Inspection]) -> dict[str, Any]:
    names = [printable(found.name) for found in inspections]
    if len(set(names)) < len(names):
        names = [f"{name} {number}" for number, name in enumerate(names, 1)]
    graphs = dict(zip(names, inspections, strict=True))
    return {
        "structures": structure_charts(graphs),
        "graphs": [(n, degree_charts(g), g.sections()) for n, g in graphs.items()],
    }


@dataclass
class _Graph:
    """The runs that did one task on one graph, however each of them split it."""

    data: Any
    entries: list[Entry] = field(default_factory=list)
    models: list[dict[str, Any]] = field(default_factory=list)

    def add(self, entry: Entry, run: Any) -> None:
        self.entries.append(entry)
        self.models.append(
            {
                "name": entry.name,
                "map": embedding_map(run),
                "answers": sample_answers(run),
                "settings": entry.folder.settings_text(),
            }
        )

    def sections(self) -> dict[str, Any]:
        found = describe(self.data)
        entries = self.entries
        names = {row["relation"]: row["name"] for row in found["by_relation"]}
        return {
            "models": self.models,
            "curves": comparison.learning_curves(entries),
            "degrees": comparison.by_degree(entries),
            "breakdowns": {
                "relation": comparison.by_label(entries, "relation", names.__getitem__),
                "class": comparison.by_label(entries, "class", str),
            },
            "statistics": found.sections(),
            "data_charts": degree_charts(found) + structure_charts({"": found}),
        }


def _task(run: Any) -> tuple[type, str]:
    nothing = run.dataset.train[:0]
    labels = dataclasses.replace(
        run.dataset, train=nothing, valid=nothing, test=nothing, negatives={}
    )
    return type(run), labels.fingerprint()


def _validation_score(entry: Entry) -> float:
    return entry.metrics.get("valid", {}).get("mrr", 0.0)


def _entries(runs: Iterable[Any]) -> list[Entry]:
    """Each run once, named by as much of the end of its path as tells it apart."""
    paths = [located(r.path if isinstance(r, Run) else r) for r in runs]
    found = {located(real_path(run)): run for path in paths for run in _runs_in(path)}
    depth = 1
    while len({path.parts[-depth:] for path in found}) < len(found):
        depth += 1
    opened = {path: Snapshot(run) for path, run in found.items()}
    return [
        Entry(
            printable(str(Path(*path.parts[-depth:]))),
            folder,
            Metrics(folder.metrics()),
        )
        for path, folder in opened.items()
    ]


def _runs_in(path: Location) -> list[Location]:
    """The run at `path`, or else the finished runs under it."""
    inside = runs_under(path) or [path]
    finished = [run for run in inside if RunFolder(run).identity()]
    if finished and (left := len(inside) - len(finished)):
        say(f"Left out {counted(left, 'unfinished run')} in {path}.")
    return finished or inside[:1]  # Opening this one says what is wrong with it.
