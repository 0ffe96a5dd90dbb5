"""A sweep's results as tables, for a terminal or a page."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from jaxkg.data.files import counted
from jaxkg.reports.tables import Table, heading, printable
from jaxkg.sweeps.grid import BASE, SPLIT, spelled
from jaxkg.sweeps.results import TEST_FIELDS, Row, SweepResults

_MOST_FAILURES = 10


def sweep_text(results: SweepResults) -> str:
    tables = [
        *(variants_table(results, group) for group in started_groups(results)),
        *overview(results),
        *remarks(results),
    ]
    return "\n\n".join(table.text() for table in tables)


def started_groups(results: SweepResults) -> list[Row]:
    started = {t["group"] for t in results["trials"] if t["status"] != "not run"}
    return [group for group in results["groups"] if group["group"] in started]


def variants_of(results: SweepResults, group: Row) -> dict[str, Row]:
    rows = results["variants"]
    return {row["variant"]: row for row in rows if row["group"] == group["group"]}


def metric_heading(metric: str) -> str:
    part, _, name = metric.rpartition(".")
    return heading(name) + f", {part}" * bool(part)


def label(variant: Row, first: Row) -> str:
    """The values in which it differs from the first variant."""
    values = [
        v for v in variant["settings"].items() if v not in first["settings"].items()
    ]
    return " ".join(f"{f}={spelled(v)}" for f, v in values) or variant["variant"]


def variants_table(results: SweepResults, group: Row, *, wide: bool = False) -> Table:
    """`wide` adds the test metrics that nothing is chosen by."""
    metric, variants = results["metric"], variants_of(results, group)
    fields = dict.fromkeys(f for v in variants.values() for f in v["settings"])
    name, rows = metric_heading(metric), []
    for variant in variants.values():
        values, is_best = variant["settings"], variant["variant"] == group["best"]
        named = results["search"] or not fields or variant["variant"] == BASE
        row = {
            "": "best" if is_best and len(variants) > 1 else None,
            "Variant": variant["variant"] if named else None,
            **{f: spelled(values[f]) if f in values else None for f in fields},
            "Seeds": _seeds(variant),
            "Validation": _estimate(variant["valid"].get(metric)),
            f"Test {name}": _estimate(variant["test"].get(metric)),
            **_difference(variant, metric),
        }
        rows.append(row | (_others(variant, metric) if wide else {}))
    notes = [_published(group["published"], metric)]
    if group["best"]:
        notes.append(f"Best run: {results.path / _best_run(results, group)}")
    elif differing := [field for field in fields if field in TEST_FIELDS]:
        notes.append(f"{differing[0]} changes the test, so nothing is chosen.")
    elif any(v["finished"] and not v["failed"] for v in variants.values()):
        notes.append(f"There is no validation {metric}, so nothing is chosen.")
    own = [t for t in results["trials"] if t["group"] == group["group"] and t["data"]]
    if len({t["data"] for t in own}) > len({t["settings"].get(SPLIT) for t in own}):
        notes.append("These trials did not all have the same data and split.")
    title = printable(group["group"])
    return Table(title, rows, "\n".join(printable(n) for n in notes if n))


def overview(results: SweepResults) -> list[Table]:
    """A row for each group, as in a paper's table; nothing for a single group."""
    metric, rows = results["metric"], []
    for group in results["groups"]:
        variants, published = variants_of(results, group), group["published"]
        first, rival = next(iter(variants.values())), variants.get(group["rival"])
        row = {
            "Group": group["group"],
            "Seeds": _seeds(first),
            f"Test {metric_heading(metric)}": _estimate(first["test"].get(metric)),
            "Published": published.get(metric),
        }
        if len(variants) == 1:
            row |= _others(first, metric)
        if rival:
            row["Best other"] = label(rival, first)
            row["Its test"] = _estimate(rival["test"].get(metric))
            row |= _difference(rival, metric)
            if rival["settings"].get("symcl.weight"):
                row["Published with SymCL"] = published.get("symcl", {}).get(metric)
        rows.append(row)
    note = "Each group's first variant, and the best of its others on validation data."
    has_rivals = any(group["rival"] for group in results["groups"])
    return [Table("All groups", rows, note * has_rivals)] if len(rows) > 1 else []


def remarks(results: SweepResults) -> list[Table]:
    """How to read the tables, and what is missing from them."""
    trials = results["trials"]
    counts, seeds = Counter(trial["status"] for trial in trials), len(results["seeds"])
    changes = " ".join(f"--{n}={spelled(v)}" for n, v in results["changes"].items())
    waiting = counts["not run"] + counts["started"]
    splits = len({trial["settings"].get(SPLIT) for trial in trials})
    notes = {
        f"Each figure pools {splits} splits, ± its 95% interval over them. Wins count "
        "splits.": splits > 1,
        "Each figure is a mean over seeds, ± its 95% interval.": splits == 1 < seeds,
        "One seed gives no interval; --seeds=3 or more does.": seeds == splits == 1,
        "The best is chosen on validation data. A difference is of test figures, from "
        "the first variant's\nwith the same seed; wins are the seeds in which it is "
        "above zero.": len(results["variants"]) > len(results["groups"]),
        f"With {printable(changes, 1000)}.": changes,
        f"Still to finish: {waiting:,} of {counted(len(trials), 'trial')}.": waiting,
    }
    tables = [Table("", [], "\n".join(text for text, on in notes.items() if on))]
    if failed := [trial for trial in trials if trial["status"] == "failed"]:
        rows = [{"Trial": t["run"], "Error": t["error"]} for t in failed]
        note = (
            "They are in no mean, and a variant with one is never chosen. "
            "--retry runs them again."
        )
        title = counted(len(failed), "failed trial")
        title += f"; the first {_MOST_FAILURES}" * (len(failed) > _MOST_FAILURES)
        tables.insert(0, Table(title, rows[:_MOST_FAILURES], note))
    return tables


def _best_run(results: SweepResults, group: Row) -> str:
    """The best variant's first finished seed."""
    key = group["group"], group["best"], "finished"
    trials: Sequence[Row] = results["trials"]
    return next(
        t["run"] for t in trials if (t["group"], t["variant"], t["status"]) == key
    )


def _seeds(variant: Row) -> str:
    ends = [f"{variant[end]} {end}" for end in ("failed", "pruned") if variant[end]]
    parts = [str(variant["finished"])] * bool(variant["finished"]) + ends
    return ", ".join(parts) or "not run"


def _estimate(estimate: Mapping[str, Any] | None, sign: str = "") -> str | None:
    if estimate is None:
        return None
    mean, interval = f"{estimate['mean']:{sign}.4f}", estimate["interval"]
    return mean if interval is None else f"{mean}±{interval:.4f}"


def _difference(variant: Row, metric: str) -> dict[str, str | None]:
    gap = variant["difference"].get(metric)
    wins = gap and f"{gap['wins']}/{gap['pairs']}"
    return {"Difference": _estimate(gap, "+"), "Wins": wins}


def _others(variant: Row, metric: str) -> dict[str, float]:
    """Means of the metrics that are over the same triples."""
    part = metric.rpartition(".")[0]
    return {
        heading(name.rpartition(".")[2]): estimate["mean"]
        for name, estimate in variant["test"].items()
        if name != metric and name.rpartition(".")[0] == part
    }


def _published(published: Mapping[str, Any], metric: str) -> str:
    if metric not in published:
        return ""
    text = f"Published: {published[metric]}"
    if with_symcl := published.get("symcl", {}).get(metric):
        text += f", and {with_symcl} with SymCL"
    return text + (f" ({published['source']})." if "source" in published else ".")
