"""Turns ATOMIC's own CSV into a dataset folder.

    python data_prep/atomic_csv.py --source=v4_atomic_all_agg.csv --out=data/atomic-v4

Each row is an event, with a JSON list of answers under each of nine relations. Every
answer becomes a triple, in the event's own split. That split shares no event between
its parts and is not the papers': resplit.py makes a uniform one.
"""

import json
from collections import Counter

import numpy as np
from absl import flags

from jaxkg.data.arrays import strings
from jaxkg.data.dataset import Dataset
from jaxkg.data.headers import Expected
from jaxkg.data.preparing import join_tables, run_script
from jaxkg.data.table_files import read_table
from jaxkg.data.tables import TextTable
from jaxkg.errors import JaxkgError

SOURCE = flags.DEFINE_string("source", None, "A v4_atomic_*.csv file.", required=True)
KEEP_NONE = flags.DEFINE_bool(
    "keep_none", True, "Keep the answer 'none', as the papers do."
)

RELATIONS = "oEffect oReact oWant xAttr xEffect xIntent xNeed xReact xWant"
SPLITS = {"trn": "train", "dev": "valid", "tst": "test"}


def answers(cell: str, where: str) -> list[str]:
    try:
        listed = json.loads(cell)
    except json.JSONDecodeError:
        listed = None
    if not isinstance(listed, list):
        raise JaxkgError(f"{where}: {cell[:60]!r} is not a JSON list of answers.")
    return [" ".join(str(answer).split()) for answer in listed]


def convert() -> Dataset:
    table = read_table(SOURCE.value, Expected(11, given=["event"]))
    relations = RELATIONS.split()
    places = table.choose(["event", "split", *relations])
    columns = [table.columns[place].to_pylist() for place in places]
    # Each split's distinct triples, with the line that first gave them.
    found: dict[str, dict[tuple[str, str, str], int]] = {split: {} for split in SPLITS}
    dropped: Counter[str] = Counter()
    for row, (event, split, *cells) in enumerate(zip(*columns, strict=True)):
        if split not in SPLITS:
            raise JaxkgError(f"{table.where(row)}: {split!r} is not trn, dev or tst.")
        for relation, cell in zip(relations, cells, strict=True):
            for answer in answers(cell, table.where(row)):
                triple = (" ".join(event.split()), relation, answer)
                if not answer:
                    dropped["empty"] += 1
                elif answer.lower() == "none" and not KEEP_NONE.value:
                    dropped["'none'"] += 1
                elif triple in found[split]:
                    dropped["repeated"] += 1
                else:
                    found[split][triple] = table.lines[row]
    for kind, count in dropped.items():
        table = table.noting(f"{kind} answers dropped: {count:,}.")

    parts = []
    for split, triples in found.items():
        if triples:
            labels = tuple(map(strings, zip(*triples, strict=True)))
            lines = np.array(list(triples.values()))
            part = TextTable(table.source, labels, None, lines, notes=table.notes)
            parts.append((SPLITS[split], part))
    return join_tables(parts)


if __name__ == "__main__":
    run_script(convert)
