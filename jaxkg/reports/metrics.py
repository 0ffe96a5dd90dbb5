"""Metrics as a table for the terminal."""

from typing import Any

from tabulate import tabulate

from jaxkg.reports.classes import class_metrics_text

_COLUMNS = {
    "mrr": "MRR",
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
            [name, *(part[column] for column in _COLUMNS)]
            for name, part in parts.items()
            if part["count"]
        ]
    table = tabulate(
        rows,
        ["", *_COLUMNS.values()],
        floatfmt=["", *[".4f"] * 4, ".1f"],
        intfmt=",",
        preserve_whitespace=True,
    )
    filtered = next(iter(metrics.values()))["filtered"]
    notes = [
        f"Each triple is ranked both ways among all entities ({measured['protocol']} "
        f"protocol), leaving out the other facts of {', '.join(filtered)}."
    ]
    if measured["filtered"] != filtered:
        notes.append("Validation leaves out no test facts, which must not steer it.")
    if measured["before_refit"]:
        notes.append("Measured before the model was refitted on all the facts.")
    if measured.get("before_update"):
        notes.append(
            "They are the earlier run's: nothing was held out from this update."
        )
    return "\n".join([table, "", *notes])
