"""Results that are plain dicts, and also tables."""

from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa

from jaxkg.errors import JaxkgError
from jaxkg.results.rows import Rows
from jaxkg.store.inputs import HasInputs

_PARTS = (
    "tail",
    "head",
    "unseen",
    "not_given_away",
    "type_restricted",
    "raw",
    "vectors",
    "baseline",
)
_MEASURES = ("mrr", "hits@1", "hits@3", "hits@10", "mean_rank")
_MEASURES_OF_CLASSES = ("accuracy", "macro_f1")


def as_rows(records: Iterable[Mapping[str, Any]]) -> Rows:
    return Rows(pa.Table.from_pylist(list(records)))


class Result(HasInputs, dict[str, Any]):
    """A dict of JSON values with named tables. The first is its summary."""

    def tables(self) -> dict[str, list[dict[str, Any]]]:
        """Every table, by name."""
        raise NotImplementedError

    def table(self, name: str | None = None) -> Rows:
        """The table of this name, or the summary."""
        tables = self.tables()
        if name is not None and name not in tables:
            raise JaxkgError(
                f"There is no table {name!r}. The tables are {', '.join(tables)}."
            )
        return as_rows(tables[name or next(iter(tables))])

    def to_pandas(self, name: str | None = None) -> Any:
        """That table as a DataFrame."""
        return self.table(name).to_pandas()


class Metrics(Result):
    """Measurements by split. Beside the summary, a link predictor has the tables
    `relations`, `degrees` and, with `eval.relations`, `lists`. A classifier has
    `classes`."""

    def tables(self) -> dict[str, list[dict[str, Any]]]:
        tables: dict[str, list[dict[str, Any]]] = {"summary": []}
        for split, measured in self.items():
            parts = {"all": measured} | {p: measured.get(p) for p in _PARTS}
            breakdowns = [("summary", "part", parts)] + [
                (f"{column}s", column, measured[f"{column}s"])
                for column in ("relation", "degree")
                if f"{column}s" in measured
            ]
            for name, column, breakdown in breakdowns:
                tables.setdefault(name, []).extend(
                    {"split": split, column: key} | _measures(part)
                    for key, part in breakdown.items()
                    if part and part["count"]
                )
            for label, own in measured.get("lists", {}).items():
                about = {"split": split, "relation": label}
                sizes = {"pairs": own["pairs"], "true": own["true"]}
                tables.setdefault("lists", []).extend(
                    about | {"by": by} | {n: part[n] for n in own["baseline"]} | sizes
                    for by, part in (("model", own), ("degree", own["baseline"]))
                )
            if "confusion" in measured:
                tables["classes"] = _by_class(split, measured)
        return tables

    def _repr_html_(self) -> str:
        if not self:
            return "<p>Nothing was held out, so there are no metrics.</p>"
        notes = [
            f"<p>Measured before the {stage}.</p>"
            for stage in ("refit", "update")
            if any(measured.get(f"before_{stage}") for measured in self.values())
        ]
        return "".join([self.table()._repr_html_(), *notes])


def _measures(part: Mapping[str, Any]) -> dict[str, Any]:
    names = (*_MEASURES, *_MEASURES_OF_CLASSES, "count")
    measures = {name: part[name] for name in names if name in part}
    if interval := part.get("interval"):
        measures |= dict(zip(("mrr_low", "mrr_high"), interval, strict=True))
    return measures


def _by_class(split: str, measured: Mapping[str, Any]) -> list[dict[str, Any]]:
    confusion, rows = measured["confusion"], []
    for number, name in enumerate(measured["classes"]):
        right, true = confusion[number][number], sum(confusion[number])
        answered = sum(row[number] for row in confusion)
        rows.append(
            {
                "split": split,
                "class": name,
                "precision": right / answered if answered else None,
                "recall": right / true if true else None,
                "count": true,
            }
        )
    return rows
