"""Results on standard output: a readable table, or one JSON value."""

import json
from typing import Any

from jaxkg.cli.flags import Option
from jaxkg.progress import say

JSON = {"json": Option(bool, "Print one JSON value, not a table.")}
ROWS = JSON | {"out": Option(str, "Write to a .tsv, .csv, .jsonl or .parquet file.")}


def show_rows(rows: Any, out: str | None, as_json: bool) -> None:
    if out:
        rows.save(out)
        say(f"Wrote {len(rows):,} rows to {out}.")
    if as_json:
        print(json.dumps(list(rows)))
    elif not out:
        print(rows)


def show_metrics(metrics: dict[str, Any], as_json: bool) -> None:
    from jaxkg.reports.metrics import metrics_text

    print(json.dumps(metrics) if as_json else metrics_text(metrics))
