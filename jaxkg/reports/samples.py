"""A few of a run's answers, for a reader to judge."""

from typing import Any

import numpy as np

from jaxkg.data.statistics import shown_names
from jaxkg.reports.tables import Table, headed
from jaxkg.runs.classes.run import ClassRun

_QUERIES, _TOP, _KNOWN, _ENTITIES = 8, 3, 3, 12


def sample_answers(run: Any) -> Table:
    return _classes(run) if isinstance(run, ClassRun) else _links(run)


def _links(run: Any) -> Table:
    dataset, random = run.dataset, np.random.default_rng(0)
    entities, facts = dataset.entities, dataset.known
    sizes = np.bincount(facts[:, 1])
    rows = []
    for relation in np.argsort(-sizes, kind="stable")[
        : min(_QUERIES, np.count_nonzero(sizes))
    ]:
        heads, _, tails = facts[facts[:, 1] == relation].T
        head = random.choice(heads)
        known = np.unique(tails[heads == head])
        more = f" and {len(known) - _KNOWN:,} more" * (len(known) > _KNOWN)
        (entity,), (label,) = entities.take([head]), dataset.relations.take([relation])
        answers = run.predict(head=entity, relation=label, top=_TOP)
        names = shown_names(entities, entities.ids([row["tail"] for row in answers]))
        rows.append(
            {
                "Head": shown_names(entities, [head])[0],
                "Relation": shown_names(dataset.relations, [relation])[0],
                "Known tails": "; ".join(shown_names(entities, known[:_KNOWN])) + more,
                "Likeliest new tails": "; ".join(
                    map(_with_probability, names, answers)
                ),
            }
        )
    note = (
        "A random head for each of the commonest relations. The new tails are the best "
        "that remain, even where nothing is missing."
    )
    return Table("Sample predictions", rows, note)


def _with_probability(name: str, row: dict[str, Any]) -> str:
    probability = row.get("probability")
    return name if probability is None else f"{name} ({probability:.0%})"


def _classes(run: ClassRun) -> Table:
    data = run.data
    examples = data.test if len(data.test) else data.train
    ids, classes = np.random.default_rng(0).permutation(examples)[:_ENTITIES].T
    answers = run.classify(run.dataset.entities.take(ids))
    rows = [
        answer | {"entity": name, "true_class": label}
        for answer, name, label in zip(
            answers,
            shown_names(run.dataset.entities, ids),
            data.classes.take(classes),
            strict=True,
        )
    ]
    return Table(
        "Sample predictions", headed(rows), "Labelled entities, drawn at random."
    )
