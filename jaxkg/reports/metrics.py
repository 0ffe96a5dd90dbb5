"""Metrics as a table for the terminal."""

from typing import Any

from tabulate import tabulate

from jaxkg.reports.classes import class_metrics_text
from jaxkg.reports.tables import Table, headed
from jaxkg.results.metrics import Metrics

_FEW = 500  # Ranks.
_COLUMNS = {
    "mrr": "MRR",
    "interval": "95% interval",
    "hits@1": "Hits@1",
    "hits@3": "Hits@3",
    "hits@10": "Hits@10",
    "mean_rank": "Mean rank",
    "count": "Ranks",
}
_PARTS = {
    "tail": "tail queries",
    "head": "head queries",
    "unseen": "with an unseen entity",
    "not_given_away": "without a mirror or inverse in training",
    "type_restricted": "among the allowed types only",
    "raw": "raw, with no answer left out",
    "vectors": "the vectors alone",
    "baseline": "frequency baseline",
}


def metrics_text(metrics: dict[str, Any]) -> str:
    if not metrics:
        return "Nothing was held out, so there are no metrics."
    if "accuracy" in metrics.get("test", ()):
        return class_metrics_text(metrics["test"])
    rows = []
    for split, measured in metrics.items():
        parts = {split: measured} | {
            f"  {_PARTS[p]}": measured[p] for p in _PARTS if p in measured
        }
        rows += [
            [name, *(_cell(part.get(column)) for column in _COLUMNS)]
            for name, part in parts.items()
            if part["count"]
        ]
    table = tabulate(
        rows,
        ["", *_COLUMNS.values()],
        floatfmt=["", *[".4f"] * 5, ".1f"],
        intfmt=",",
        preserve_whitespace=True,
    )
    first = next(iter(metrics.values()))
    filtered = first["filtered"]
    notes = [
        f"Each triple is ranked both ways among all entities ({measured['protocol']} "
        f"protocol), leaving out the other facts of {', '.join(filtered)}."
    ]
    if measured["filtered"] != filtered:
        notes.append("Validation leaves out no test facts, which must not steer it.")
    if folds := first.get("folds"):
        each = ", ".join(f"{mrr:.4f}" for mrr in folds)
        notes.append(f"The test pools {len(folds)} folds, whose MRRs are {each}.")
    elif first["before_refit"] and first.get("interval") and first["count"] < _FEW:
        notes.append("So few ranks say little. --eval.folds=5 tests on all the facts.")
    if measured["before_refit"]:
        notes.append("Measured before the model was refitted on all the facts.")
    if measured.get("before_update"):
        notes.append("They are the earlier run's: this update was not measured again.")
    if first.get("lists"):
        notes += ["", lists_table(metrics).text()]
    return "\n".join([table, "", *notes])


def lists_table(metrics: dict[str, Any]) -> Table:
    return Table(
        "Whole lists",
        headed(Metrics(metrics).tables().get("lists", [])),
        "A list has every unknown pair of a relation's heads and tails, and the test "
        "triples are the true ones. Its order is the model's, or by their degrees.",
    )


def _cell(value: Any) -> Any:
    return "{:.3f} to {:.3f}".format(*value) if isinstance(value, list) else value
