"""Tables and charts that set runs side by side, from what their folders store."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from jaxkg.reports import plots
from jaxkg.reports.data_charts import ordered_bands
from jaxkg.reports.metrics import lists_table
from jaxkg.reports.tables import Table, headed, heading, printable
from jaxkg.results.metrics import Metrics
from jaxkg.store.snapshot import Snapshot

_MOST_BARS, _MOST_ROWS = 20, 500
_CURVES = {"loss": "Training loss", "valid_mrr": "Validation MRR"}


@dataclass(frozen=True)
class Entry:
    """A finished run, whose model stays on disk."""

    name: str
    folder: Snapshot
    metrics: Metrics

    @property
    def split(self) -> str | None:
        """The one that is reported: test, if there is one."""
        return next(iter(self.metrics), None)

    def rows(self, table: str) -> list[dict[str, Any]]:
        rows = self.metrics.tables().get(table, [])
        return [row for row in rows if row["split"] == self.split]


def overview(entries: Sequence[Entry]) -> list[Table]:
    """Link predictors and classifiers go apart, as they share no metric."""
    kinds: dict[str, list[Entry]] = {}
    for entry in entries:
        kinds.setdefault(entry.folder.manifest()["kind"], []).append(entry)
    return [
        table
        for own in kinds.values()
        for table in (_results(own), *_whole_lists(own), *_differences(own))
    ]


def _whole_lists(entries: Sequence[Entry]) -> list[Table]:
    return [
        replace(lists_table(entry.metrics), title=f"Whole lists of {entry.name}")
        for entry in entries
        if entry.rows("lists")
    ]


def _results(entries: Sequence[Entry]) -> Table:
    rows = []
    for entry in entries:
        parts = {row.pop("part"): row for row in entry.rows("summary")}
        own = parts.get("all", {})
        if "mrr_low" in own:
            interval = f"{own.pop('mrr_low'):.3f} to {own.pop('mrr_high'):.3f}"
            parts["all"] = {"mrr": own["mrr"], "95% interval": interval} | own
        baseline, history = parts.get("baseline", {}), entry.folder.history()
        rows.append(
            {
                "Run": entry.name,
                "Preset": entry.folder.manifest()["preset"],
                **headed([parts.get("all", {})])[0],
                "Baseline": baseline.get("mrr", baseline.get("accuracy")),
                "Validation MRR": entry.metrics.get("valid", {}).get("mrr"),
                "Epochs": len(history) or None,
                "Seconds": math.ceil(sum(row["seconds"] for row in history)) or None,
            }
        )
    measured = [entry.metrics[entry.split] for entry in entries if entry.split]
    updated = [
        entry.name
        for entry in entries
        if any(m.get("before_update") for m in entry.metrics.values())
    ]
    notes = {
        "MRR is the mean of 1 / rank of the true answer, where 1 is perfect; Hits@k "
        "is the share ranked in the first k. Other known answers are left out. The "
        "baseline is the MRR of ranking by frequency.": any(
            "mrr" in m for m in measured
        ),
        "A classifier's baseline is the accuracy of always giving the commonest "
        "class.": any("accuracy" in m for m in measured),
        "Where one file was split, the metrics are from before the model was refitted "
        "on all of it.": any(m["before_refit"] for m in measured),
        f"The metrics of {', '.join(updated)} are from before the update.": updated,
        "A run that held nothing out has no metrics.": len(measured) < len(entries),
    }
    note = " ".join(text for text, applies in notes.items() if applies)
    return Table("", rows, note)


def _differences(entries: Sequence[Entry]) -> list[Table]:
    settings = [entry.folder.settings().flat() for entry in entries]
    names = [name for name in settings[0] if len({s[name] for s in settings}) > 1]
    cells = {
        entry.name: {
            name: "auto" if s[name] is None else str(s[name]) for name in names
        }
        for entry, s in zip(entries, settings, strict=True)
    }
    rows = [{"": name} | {run: cells[run][name] for run in cells} for name in names]
    if len(entries) > len(names):  # The longer side goes down the page.
        rows = [{"Run": run} | values for run, values in cells.items()]
    return [Table("Settings that differ", rows)] if names else []


def learning_curves(entries: Sequence[Entry]) -> list[plots.Chart]:
    histories = {entry.name: entry.folder.history() for entry in entries}
    charts = []
    for name, title in _CURVES.items():
        series = {
            run: {row["epoch"]: row[name] for row in history if name in row}
            for run, history in histories.items()
        }
        if any(series.values()):
            charts.append(plots.curves(title, series))
    return charts


def by_degree(entries: Sequence[Entry]) -> list[plots.Chart]:
    rows = {entry.name: entry.rows("degrees") for entry in entries}
    bands = {row["degree"] for row in itertools.chain(*rows.values())}
    ordered = ordered_bands(bands)
    label = "Training facts of the entity to be found"
    return [
        plots.columns(title, label, ordered, _series(rows, "degree", measure))
        for measure, title in (("mrr", "MRR"), ("count", "Ranks measured"))
        if bands
    ]


def by_label(
    entries: Sequence[Entry], key: str, name_of: Callable[[str], str]
) -> tuple[plots.Chart, Table] | None:
    """MRR for each "relation", or recall for each "class"; the most tested first."""
    table, measure = (
        ("relations", "mrr") if key == "relation" else ("classes", "recall")
    )
    rows = {e.name: [row for row in e.rows(table) if row["count"]] for e in entries}
    counts = {row[key]: row["count"] for row in itertools.chain(*rows.values())}
    if not counts:
        return None
    labels = sorted(counts, key=counts.__getitem__, reverse=True)
    series = _series(rows, key, measure)
    title = heading(measure)
    if len(labels) > _MOST_BARS:
        title += f" of the {_MOST_BARS} most tested"
    chart = plots.bars(title, {x: name_of(x) for x in labels[:_MOST_BARS]}, series)

    if len(entries) == 1:
        own = {row[key]: row for row in rows[entries[0].name]}
        shown = headed(own[x] | {key: name_of(x), "split": None} for x in labels)
    else:
        shown = [
            {"": printable(name_of(label))}
            | {f"{heading(measure)}, {run}": series[run].get(label) for run in series}
            for label in labels
        ]
    note = f"The {_MOST_ROWS} most tested." if len(shown) > _MOST_ROWS else ""
    return chart, Table("", shown[:_MOST_ROWS], note)


def _series(rows: dict[str, list[dict]], key: str, measure: str) -> plots.Series:
    return {run: {row[key]: row[measure] for row in own} for run, own in rows.items()}
