"""What a link predictor found: missing facts, suspected errors and rules."""

import collections
import contextlib
from typing import Any

from jaxkg.errors import JaxkgError
from jaxkg.evaluation.calibration import MISSING_SHARE
from jaxkg.reports import plots
from jaxkg.reports.tables import Table, printable

_SHOWN, _SEARCHED, _OF_ONE_RELATION = 12, 300, 3
_MOST_ASKED = 5  # Relations that get tables of their own.
_MOST_AUDITED = 100_000  # Facts. More would take minutes.
_DOUBTFUL = 0.9
_LONGEST_NAME = 50


def findings(run: Any) -> dict[str, Any]:
    """For the run's `eval.relations`, or else for the whole graph."""
    named = list(run.settings.eval.relations or ())[:_MOST_ASKED]
    asked = named or [None]
    tables = [part(run, one) for part in (_missing, _errors, _rules) for one in asked]
    bands = [band for band in run.calibration.bands if band.facts >= 3]
    points = [(b.stated, min(b.observed, 1), b.observed / b.facts**0.5) for b in bands]
    return {
        "tables": [table for table in tables if table.rows or table.note],
        "precision": len(points) > 1 and plots.reliability(points),
        "missing_share": f"{MISSING_SHARE:.0%}",
    }


def _missing(run: Any, relation: str | None) -> Table:
    found = run.predict(relation=relation, top=_SHOWN if relation else _SEARCHED)
    taken: collections.Counter[str] = collections.Counter()
    triples = []
    for row in found:
        taken[row["relation"]] += 1
        if relation or taken[row["relation"]] <= _OF_ONE_RELATION:
            triples.append((row["head"], row["relation"], row["tail"]))
    rows = [
        _fact(row) | {"Chance": _percent(row), "Why": _first_reason(row)}
        for row in (run.score(triples[:_SHOWN], evidence=True) if triples else ())
    ]
    note = f"At most {_OF_ONE_RELATION} of a relation are shown. " * (not relation)
    return Table(_title("Likeliest missing facts", relation), rows, note + found.note)


def _errors(run: Any, relation: str | None) -> Table:
    title, dataset = _title("Suspected errors", relation), run.dataset
    facts = dataset.known
    if relation:
        facts = facts[facts[:, 1] == dataset.relations.id_of(relation)]
    if not run.answerer.has_reasons or len(facts) > _MOST_AUDITED:
        return Table(title, [], "Finding them here takes a while. Run jaxkg audit.")
    try:
        found = run.audit(relation, top=_SHOWN // 2)
    except JaxkgError as too_few:
        return Table(title, [], str(too_few))
    rows = [
        _fact(row)
        | {
            "Right": _percent(row),
            "Likelier": _name(row, "suggestion"),
            "Why": row["reason"],
        }
        for row in found
        if row["probability"] < _DOUBTFUL
    ]
    return Table(title, rows, found.note if rows else "No fact is in much doubt.")


def _rules(run: Any, relation: str | None) -> Table:
    title = _title("Strongest rules", relation)
    with contextlib.suppress(JaxkgError):  # Not every model has rules.
        found = run.rules(relation, top=_SHOWN // 2)
        rows = [
            {
                "Rule": row["rule"],
                "Confidence": _percent(row, "confidence"),
                "Support": row["support"],
            }
            for row in found
        ]
        return Table(title, rows, found.note if rows else "")
    return Table(title, [])


def _title(title: str, relation: str | None) -> str:
    return f"{title}: {printable(relation, _LONGEST_NAME)}" if relation else title


def _fact(row: dict[str, Any]) -> dict[str, Any]:
    return {role.title(): _name(row, role) for role in ("head", "relation", "tail")}


def _name(row: dict[str, Any], role: str) -> str | None:
    name = row.get(f"{role}_name") or row[role]
    return name and printable(name, _LONGEST_NAME)


def _percent(row: dict[str, Any], column: str = "probability") -> str | None:
    if (share := row.get(column)) is None:
        return None
    return "<1%" if share < 0.005 else f"{share:.0%}"


def _first_reason(row: dict[str, Any]) -> str | None:
    reasons = [*row["evidence_paths"], *row["evidence_peers"]]
    return reasons[0] if reasons else None
