"""The commands that ask a finished run, and the one that updates it."""

from json import dumps
from typing import Any

import jaxkg
from jaxkg.cli.flags import Command, Option
from jaxkg.cli.output import JSON, ROWS, show_metrics, show_rows
from jaxkg.config.settings import READING, UPDATABLE
from jaxkg.errors import JaxkgError
from jaxkg.progress import say


def predict(run: str, out: str | None = None, json: bool = False, **query: Any) -> None:
    """Ranks the likeliest missing facts."""
    if (out or "").lower().endswith(".html") and not {"queries", "fill"} & set(query):
        query.setdefault("evidence", True)  # A page is for people, who want reasons.
    show_rows(jaxkg.load(run).predict(**query), out, json)


def score(
    run: str, file: str, out: str | None = None, json: bool = False, **options: Any
) -> None:
    """Scores each triple of a file, in order."""
    show_rows(jaxkg.load(run).score(file, **options), out, json)


def audit(run: str, out: str | None = None, json: bool = False, **query: Any) -> None:
    """Lists the known facts that are likeliest to be wrong."""
    show_rows(jaxkg.load(run).audit(**query), out, json)


def rules(run: str, out: str | None = None, json: bool = False, **query: Any) -> None:
    """Lists the rules that the graph taught, in words."""
    show_rows(jaxkg.load(run).rules(**query), out, json)


def similar(run: str, out: str | None = None, json: bool = False, **query: Any) -> None:
    """Lists likely duplicates, or the entities most like one."""
    show_rows(jaxkg.load(run).similar(**query), out, json)


def classify(
    run: str, entity: str | None = None, out: str | None = None, json: bool = False
) -> None:
    """Gives entities their likeliest class."""
    show_rows(jaxkg.load(run).classify(entity), out, json)


def update(
    run: str, data: str | None = None, json: bool = False, **options: Any
) -> None:
    """Adds facts to a run or retracts some, and writes a new run."""
    updated = jaxkg.update(run, data, **options)
    if json:
        print(dumps(updated.metrics | {"update": updated.last_update}))
    else:
        from jaxkg.reports.updates import update_text

        show_metrics(updated.metrics, False)
        print(f"\n{update_text(updated.last_update or {})}")
    say(f"The run is in {updated.path}.")


def export(run: str, out: str | None = None, relations: bool = False) -> None:
    """Writes the labelled entity vectors to a file."""
    if not out:
        raise JaxkgError("Name the file to write, as in --out=vectors.parquet.")
    jaxkg.load(run).export(out, relations=relations)
    say(f"Wrote {out}.")


_TOP = {"top": Option(int, "How many answers. Default: 10.")}
_JUDGING = {
    "missing_share": Option(
        float, "The share of the true facts that the graph lacks. Default: 0.1."
    ),
    "base_rate": Option(
        float, "In its place, the share of the rows that are known to be true."
    ),
    "evidence": Option(bool, "Add the rules and peers behind each row."),
    "new_text": Option(bool, "Text models: read any unknown entity as a new phrase."),
    "keep_unknown": Option(
        bool, "Mark a file's rows with unknown labels; do not stop."
    ),
}

COMMANDS = {
    "predict": Command(
        predict,
        "RUN",
        {
            "head": Option(
                str,
                "An entity's label or name. Give two of head, relation and tail to ask "
                "for the third, or fewer for the likeliest missing facts.",
            ),
            "relation": Option(str, "A relation's label or name."),
            "tail": Option(str, "An entity's label or name."),
            "head_text": Option(str, "Text models: any phrase, in place of --head."),
            "tail_text": Option(str, "Text models: any phrase, in place of --tail."),
            "queries": Option(str, "A file of triples, each with ? in one place."),
            **_TOP,
            "candidates": Option(str, "A file of the entities to choose from."),
            "include_known": Option(bool, "Also list the facts that are known."),
            "generate": Option(bool, "COMET: write answers that the graph lacks."),
            "fill": Option(bool, "Give the keyed table with its blanks filled."),
            "table": Option(str, "The table to fill, if there are several."),
            **_JUDGING,
            **ROWS,
            "out": Option(
                str,
                "Write to a .tsv, .csv, .jsonl, .parquet or .html file, or as a graph "
                "to .nt, .ttl, .neo4j.csv or .neo4j-nodes.csv.",
            ),
        },
        settings=READING,
    ),
    "score": Command(score, "RUN FILE", _JUDGING | ROWS, settings=READING),
    "audit": Command(
        audit,
        "RUN",
        {"relation": Option(str, "Only this relation's facts."), **_TOP, **ROWS},
    ),
    "rules": Command(
        rules,
        "RUN",
        {"relation": Option(str, "Only this relation's rules."), **_TOP, **ROWS},
    ),
    "similar": Command(
        similar,
        "RUN",
        {
            "entity": Option(
                str, "An entity's label or name. Default: list likely duplicates."
            ),
            "text": Option(str, "Text models: any phrase."),
            **_TOP,
            **ROWS,
        },
    ),
    "classify": Command(
        classify,
        "RUN",
        {
            "entity": Option(
                str,
                "An entity's label or name. Default: the unlabelled entities that "
                "resemble the labelled.",
            ),
            **ROWS,
        },
    ),
    "update": Command(
        update,
        "RUN [DATA]",
        {
            "out": Option(str, "The folder of the new run."),
            "remove": Option(
                str, "A file of false triples, to retract and never to suggest."
            ),
            "freeze": Option(bool, "Train only the new entities and relations."),
            "overwrite": Option(bool, "Replace the run in that folder."),
            **JSON,
        },
        settings=UPDATABLE,
    ),
    "export": Command(
        export,
        "RUN",
        {
            "out": Option(str, "A .parquet, .tsv or .npz."),
            "relations": Option(bool, "Write the relations' vectors to the table."),
        },
    ),
}
