"""Results on standard output: a readable table, or one JSON value."""

import itertools
import json
import sys
from collections.abc import Iterator
from typing import Any

from jaxkg.cli.flags import Option
from jaxkg.progress import say, without_escapes

JSON = {"json": Option(bool, "Print one JSON value, not a table.")}
ROWS = JSON | {
    "out": Option(str, "Write to a .tsv, .csv, .jsonl, .parquet or .html file.")
}
_MOST_ALIGNED = 2000


def show_rows(rows: Any, out: str | None, as_json: bool) -> None:
    """Never holds more than one part of streamed rows."""
    from jaxkg.results.files import write_tables

    tables = _printed_as_json(rows.tables()) if as_json else rows.tables()
    if out:
        say(f"Wrote {write_tables(tables, out, rows.writers):,} rows to {out}.")
    elif as_json:
        for _ in tables:
            pass
    else:
        _print_table(tables)
    if rows.note:
        sys.stdout.flush()
        say(rows.note)


def _printed_as_json(tables: Iterator[Any]) -> Iterator[Any]:
    before = "["
    for table in tables:
        for batch in table.to_batches(4096):
            if batch.num_rows:
                print(before, json.dumps(batch.to_pylist())[1:-1], sep="", end="")
                before = ", "
        yield table
    print("[]" if before == "[" else "]")


def _print_table(tables: Iterator[Any]) -> None:
    """Aligns a short table. A long one is tab-separated, and printed as it comes."""
    from jaxkg.results.files import tab_separated
    from jaxkg.results.rows import Rows

    first = list(itertools.islice(tables, 2))
    if len(first) == 1 and first[0].num_rows <= _MOST_ALIGNED:
        print(Rows(first[0]))
        return
    for text in tab_separated(itertools.chain(first, tables)):
        print(without_escapes(text), end="")


def show_metrics(metrics: dict[str, Any], as_json: bool) -> None:
    from jaxkg.reports.metrics import metrics_text

    print(json.dumps(metrics) if as_json else metrics_text(metrics))
