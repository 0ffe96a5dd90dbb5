"""A few of a run's answers, for a reader to judge."""

from typing import Any

import numpy as np

from jaxkg.data.vocabulary import Vocabulary
from jaxkg.reports.tables import Table, headed, printable
from jaxkg.results.rows import Rows
from jaxkg.runs.class_run import ClassRun

_RELATIONS, HEADS, _TOP, _ENTITIES = 8, 25, 3, 12
_LONGEST_NAME = 50
# Entities × queries. A huge graph gets fewer heads, so that its report stays quick.
_MOST_SCORES = 20_000_000


def sample_answers(run: Any) -> Table:
    return _classes(run) if isinstance(run, ClassRun) else _links(run)


def _links(run: Any) -> Table:
    entities, relations = run.dataset.entities, run.dataset.relations
    facts, random = run.dataset.known, np.random.default_rng(0)
    tries = np.clip(_MOST_SCORES // (_RELATIONS * len(entities)), 1, HEADS)
    present, sizes = np.unique(facts[:, 1], return_counts=True)
    rows = []
    for relation in present[np.argsort(-sizes, kind="stable")][:_RELATIONS]:
        heads, _, tails = facts[facts[:, 1] == relation].T
        (label,) = relations.take([relation])
        tried = random.permutation(np.unique(heads))[:tries]
        results = [run.predict(head, label, top=_TOP) for head in entities.take(tried)]
        best = np.argmax([_confidence(answers) for answers in results])
        head, answers = tried[best], results[best]
        known = np.unique(tails[heads == head])
        more = f" and {len(known) - _TOP:,} more" * (len(known) > _TOP)
        names = _names(entities, entities.ids([row["tail"] for row in answers]))
        rows.append(
            {
                "Head": _names(entities, [head])[0],
                "Relation": _names(relations, [relation])[0],
                "Known tails": "; ".join(_names(entities, known[:_TOP])) + more,
                "Likeliest new tails": "; ".join(
                    map(_with_probability, names, answers)
                ),
            }
        )
    note = (
        f"For each of the commonest relations, the surest of up to {tries} random "
        "heads. New tails are the best that remain, even where nothing is missing."
    )
    return Table("Sample predictions", rows, f"{note}\n{answers.note}")


def _confidence(answers: Rows) -> float:
    """An uncalibrated run's answers all tie, since scores do not compare."""
    return (answers[0].get("probability") or 0) if answers else -1


def _with_probability(name: str, row: dict[str, Any]) -> str:
    probability = row.get("probability")
    return name if probability is None else f"{name} ({probability:.0%})"


def _classes(run: ClassRun) -> Table:
    data, entities = run.data, run.dataset.entities
    examples = data.test if len(data.test) else data.train
    ids, classes = np.random.default_rng(0).permutation(examples)[:_ENTITIES].T
    rows = [
        {
            "entity": name,
            "true_class": true,
            "predicted": answer["class"] and printable(answer["class"], _LONGEST_NAME),
            "probability": answer["probability"],
            "status": answer["status"],
        }
        for answer, name, true in zip(
            run.classify(entities.take(ids)),
            _names(entities, ids),
            _names(data.classes, classes),
            strict=True,
        )
    ]
    note = "Labelled entities, drawn at random."
    return Table("Sample predictions", headed(rows), note)


def _names(vocabulary: Vocabulary, ids: Any) -> list[str]:
    return [printable(name, _LONGEST_NAME) for name in vocabulary.shown(ids)]
