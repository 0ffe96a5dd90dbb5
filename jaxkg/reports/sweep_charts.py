"""A sweep's charts: paired differences, and sensitivity to each field."""

from collections.abc import Sequence
from typing import Any

from jaxkg.reports import plots
from jaxkg.reports.sweep_tables import label, metric_heading, variants_of
from jaxkg.sweeps.grid import spelled
from jaxkg.sweeps.results import Row, SweepResults

_MOST_DIFFERENCES = 40


def differences(results: SweepResults) -> list[plots.Chart]:
    """Of each group's best other variant or, in a single group, of all of them."""
    metric, groups = results["metric"], results["groups"]
    if len(groups) > 1 or results["search"]:
        rivals = [variants_of(results, group).get(group["rival"]) for group in groups]
        shown = {v["group"] or v["variant"]: v for v in rivals if v}
    else:
        first, *others = results["variants"]
        shown = {label(variant, first): variant for variant in others}
    gaps = {
        name: _point(variant["difference"][metric])
        for name, variant in shown.items()
        if metric in variant["difference"]
    }
    title = f"Test {metric_heading(metric)}, less the first variant's"
    return [plots.gaps(title, gaps)] if 0 < len(gaps) <= _MOST_DIFFERENCES else []


def sensitivity(results: SweepResults, group: Row) -> list[plots.Chart]:
    metric = results["metric"]
    variants = [v for v in variants_of(results, group).values() if not v["failed"]]
    fields = dict.fromkeys(field for v in variants for field in v["settings"])
    draw = _scattered if results["search"] else _along
    return [chart for field in fields if (chart := draw(field, variants, metric))]


def _along(field: str, variants: Sequence[Row], metric: str) -> plots.Chart | None:
    """With the other fields held where it has most values, and there does best."""
    lines: dict[str, list[Row]] = {}
    for variant in variants:
        values = variant["settings"]
        if field in values and metric in variant["valid"]:
            held = (f"{f}={spelled(values[f])}" for f in sorted(values) if f != field)
            lines.setdefault(" ".join(held), []).append(variant)

    def merit(others: str) -> tuple[int, float]:
        return len(lines[others]), max(
            v["valid"][metric]["mean"] for v in lines[others]
        )

    others = max(lines, key=merit, default="")
    if len(line := lines.get(others, [])) < 2:
        return None
    if numeric := all(_is_number(v["settings"][field]) for v in line):
        line.sort(key=lambda variant: variant["settings"][field])
    places = [spelled(variant["settings"][field]) for variant in line]
    series = {
        name: {
            place: _point(variant[split][metric])
            for place, variant in zip(places, line, strict=True)
            if metric in variant[split]
        }
        for split, name in (("valid", "Validation"), ("test", "Test"))
    }
    title = f"{metric_heading(metric)} by {field}"
    return plots.intervals(title, others and f"With {others}", places, series, numeric)


def _scattered(field: str, variants: Sequence[Row], metric: str) -> plots.Chart | None:
    """A search's trials each have their own values of every field."""
    drawn = [v for v in variants if field in v["settings"] and metric in v["valid"]]
    values = [variant["settings"][field] for variant in drawn]
    if len(set(map(spelled, values))) < 2:
        return None
    if not all(map(_is_number, values)):
        values = list(map(spelled, values))
    elif min(values) <= 0:  # Such as weights of 0, 0.001 and 0.1, which no scale suits.
        drawn.sort(key=lambda variant: variant["settings"][field])
        few = len(set(values)) <= 8
        values = list(map(spelled, sorted(values))) if few else sorted(values)
    scores = [variant["valid"][metric]["mean"] for variant in drawn]
    return plots.scatter(
        f"Validation {metric_heading(metric)} by {field}", values, scores
    )


def _point(estimate: Row) -> tuple[float, float]:
    return estimate["mean"], estimate["interval"] or 0.0


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)
