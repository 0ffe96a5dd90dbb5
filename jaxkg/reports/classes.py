"""A classifier's metrics as tables for the terminal."""

from typing import Any

from tabulate import tabulate

_MOST_COLUMNS = 20


def class_metrics_text(measured: dict[str, Any]) -> str:
    parts = {"test": measured, "  majority baseline": measured["baseline"]}
    scores = tabulate(
        [[name, p["accuracy"], p["macro_f1"], p["count"]] for name, p in parts.items()],
        ["", "Accuracy", "Macro-F1", "Entities"],
        floatfmt=".4f",
        intfmt=",",
        preserve_whitespace=True,
    )
    notes = [f"The baseline always answers {measured['baseline']['class']!r}."]
    if measured["unknown"]:
        notes.append("An unknown entity has no trained input, and counts as wrong.")
    if measured["before_refit"]:
        notes.append("Measured before the model was refitted on all the labels.")
    return "\n".join([scores, "", _confusion(measured), "", *notes])


def _confusion(measured: dict[str, Any]) -> str:
    """Columns go by number, since a class's name is often a long IRI."""
    names = [n if n.isprintable() else repr(n) for n in measured["classes"]]
    rows = enumerate(zip(names, measured["confusion"], strict=True))
    if len(names) > _MOST_COLUMNS:
        headers = ["True class", "Right", "Wrong", "Unknown"]
        cells = [[n, row[i], sum(row[:-1]) - row[i], row[-1]] for i, (n, row) in rows]
    else:
        numbers = [f"as ({number + 1})" for number in range(len(names))]
        headers = ["True class", *numbers, "Unknown"]
        cells = [[f"({i + 1}) {name}", *row] for i, (name, row) in rows]
    shown = len(headers) - (not measured["unknown"])
    return tabulate(
        [row[:shown] for row in cells], headers[:shown], disable_numparse=[0]
    )
