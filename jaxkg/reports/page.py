"""`report`: one self-contained HTML page about one or more runs."""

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
from jaxkg.reports import comparison, plots
from jaxkg.reports.comparison import Entry
from jaxkg.reports.embedding_map import embedding_map
from jaxkg.reports.inspection import describe
from jaxkg.reports.samples import sample_answers
from jaxkg.reports.tables import printable
from jaxkg.runs.classes.run import ClassRun
from jaxkg.runs.folder import RunFolder
from jaxkg.runs.loading import load
from jaxkg.runs.run import Run
from jaxkg.runs.writing import write_text

_MOST_DETAILED = 6


@dataclass(frozen=True, repr=False)
class Page:
    """Shows itself in a notebook."""

    html: str

    def _repr_html_(self) -> str:
        frame = (
            '<iframe sandbox srcdoc="{}" style="width: 100%; height: 800px"></iframe>'
        )
        return str(Markup(frame).format(self.html))


def report(*runs: Any, out: str | os.PathLike[str] | None = None) -> Page:
    """Describes runs side by side.

    Args:
        runs: Runs, run folders, folders of runs, or lists of them.
        out: The .html file to write.
    """
    if out is not None and Path(out).suffix.lower() not in (".html", ".htm"):
        raise JaxkgError(f"Cannot write {out}: end it in .html.")
    entries = _entries(runs)
    detailed = entries
    if len(entries) > _MOST_DETAILED:
        detailed = sorted(entries, key=_validation_score, reverse=True)[:_MOST_DETAILED]
    graphs: dict[Any, _Graph] = {}
    for entry in detailed:
        run = load(entry.folder.path)  # One model is in memory at a time.
        if (key := _task(run)) not in graphs:
            graphs[key] = _Graph(run.data if isinstance(run, ClassRun) else run.dataset)
        graphs[key].add(entry, run)

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("jaxkg.reports", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    html = environment.get_template("page.html").render(
        entries=entries,
        detailed=detailed,
        overview=comparison.overview(entries),
        graphs=[graph.sections() for graph in graphs.values()],
    )
    if out is not None:
        write_text(out, html)
    return Page(html)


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
                "settings": (entry.folder / "settings.toml").read_text("utf-8"),
            }
        )

    def sections(self) -> dict[str, Any]:
        found = describe(self.data)
        entries, bands = self.entries, found["degrees"]["bands"]
        names = {row["relation"]: row["name"] for row in found["by_relation"]}
        shares = {
            f"{row['hops']}-hop": 100 * row["share"]
            for row in found["symmetric_structures"]
        }
        return {
            "models": self.models,
            "curves": comparison.learning_curves(entries),
            "degrees": comparison.by_degree(entries),
            "breakdowns": {
                "relation": comparison.by_label(entries, "relation", names.__getitem__),
                "class": comparison.by_label(entries, "class", str),
            },
            "statistics": found.sections(),
            "data_charts": [
                plots.columns("Entities by degree", "Facts", list(bands), {"": bands}),
                plots.columns(
                    "Symmetric structures, % of walks", "", list(shares), {"": shares}
                ),
            ],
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
    given = [one for r in runs for one in (r if isinstance(r, list | tuple) else [r])]
    paths = [Path(r.path if isinstance(r, Run) else r).expanduser() for r in given]
    found = {run.path.resolve(): run for path in paths for run in _runs_in(path)}
    if not found:
        raise JaxkgError("Give at least one run to report on.")
    depth = 1
    while len({path.parts[-depth:] for path in found}) < len(found):
        depth += 1
    return [
        Entry(printable(str(Path(*path.parts[-depth:]))), folder, folder.metrics())
        for path, folder in found.items()
    ]


def _runs_in(path: Path) -> list[RunFolder]:
    """The run at `path`, or else the finished runs under it."""
    folder = RunFolder(path)
    inside = [] if not path.is_dir() or folder.manifest() else folder.runs_inside()
    if not inside:
        folder.require_finished()
    finished = [run for run in inside if run.manifest().get("finished")]
    if inside and not finished:
        inside[0].require_finished()
    if left := len(inside) - len(finished):
        say(f"Left out {counted(left, 'unfinished run')} in {path}.")
    return finished or [folder]
