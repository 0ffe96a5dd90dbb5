"""Tables that give entities a class."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from jaxkg.data.files import counted
from jaxkg.data.headers import Expected
from jaxkg.data.layouts import CLASSES, plain
from jaxkg.data.table_files import read_table
from jaxkg.data.tables import TextTable
from jaxkg.data.vocabulary import Vocabulary
from jaxkg.errors import JaxkgError


class Labels(NamedTuple):
    """Each entity's class and row in `table`, in the order of the entities' labels."""

    table: TextTable
    classes: dict[str, str]
    rows: dict[str, int]

    def where(self, entity: str) -> str:
        return self.table.where(self.rows[entity])


def read_classes(
    source: Any, entities: Vocabulary, columns: tuple[str, ...] | None = None
) -> Labels:
    """Reads a class for each entity, whether or not the graph has that entity."""

    def known(row: Sequence[str]) -> np.ndarray:
        return entities.ids(_spelled(list(row), entities)) >= 0

    expected = Expected(2, sure=CLASSES, given=columns or (), known=known)
    table = read_table(source, expected)
    places = _chosen(table, columns) if columns else _find_columns(table, entities)
    table = table.trimmed(places)
    if len(table.columns) > 2 or places != [0, 1]:
        names = [repr(table.header[at]) if table.header else at + 1 for at in places]
        table = table.noting("entity and class are columns {} and {}.".format(*names))
    listed = _spelled(table.labels(places[0], "entity").to_pylist(), entities)
    given = table.labels(places[1], "class").to_pylist()

    rows: dict[str, int] = {}
    for row, entity in enumerate(listed):
        first = rows.setdefault(entity, row)
        if given[first] != given[row]:
            raise JaxkgError(
                f"{table.where(row)}: {entity!r} has the class {given[row]!r} here and "
                f"{given[first]!r} on {table.unit} {table.lines[first]}. Keep one."
            )
    if repeats := len(table) - len(rows):
        table = table.noting(f"merged {counted(repeats, 'repeated row')}.")
    return Labels(table, {entity: given[rows[entity]] for entity in sorted(rows)}, rows)


def stratified(
    classes: Int[np.ndarray, " entities"], share: float, seed: int
) -> Bool[np.ndarray, " entities"]:
    """Marks about this share of each class, but never the last of one."""
    sizes = np.bincount(classes)
    quotas = np.minimum(np.round(share * sizes), sizes - 1)
    if not quotas.any():
        quotas[sizes.argmax()] = sizes.max() > 1
    order = np.lexsort((np.random.default_rng(seed).random(len(classes)), classes))
    ranks = np.argsort(order) - (np.cumsum(sizes) - sizes)[classes]
    return ranks < quotas[classes]


def _spelled(labels: list[str], entities: Vocabulary) -> list[str]:
    """IRIs without the angle brackets that a SPARQL result puts around them."""
    return [
        label[1:-1] if found < 0 and label[:1] + label[-1:] == "<>" else label
        for label, found in zip(labels, entities.ids(labels), strict=True)
    ]


def _count_known(cells: list[str], entities: Vocabulary) -> int:
    distinct = _spelled([cell.strip() for cell in set(cells)], entities)
    return int(np.sum(entities.ids(distinct) >= 0))


def _chosen(table: TextTable, columns: tuple[str, ...]) -> list[int]:
    places = table.choose(columns)
    if len(places) != 2 or places[0] == places[1]:
        raise JaxkgError(
            f"--data.label_columns={','.join(columns)} must name two different "
            "columns: the entity and the class."
        )
    return places


def _find_columns(table: TextTable, entities: Vocabulary) -> list[int]:
    """The column with most of the graph's entities; the other, or one named so."""
    cells = [column.to_pylist() for column in table.columns]
    known = Counter({at: _count_known(c, entities) for at, c in enumerate(cells)})
    others = [at for at in known if any(cell.strip() for cell in cells[at])]
    names = [plain(name) for name in table.header or ()]
    named = [at for at, name in enumerate(names) if name.startswith(CLASSES)]
    if len(named) == 1:  # Classes may be entities too.
        del known[named[0]]
    ((entity, _),) = known.most_common(1)
    others = [at for at in others if at != entity]
    found = others if len(others) == 1 else [at for at in named if at != entity]
    if len(table.columns) == 2:
        return [entity, 1 - entity]
    if len(found) != 1:
        raise JaxkgError(
            f"{table.source} has {len(table.columns)} columns "
            f"({table.describe_columns()}). Choose the entity and the class by name or "
            "position, for example with --data.label_columns=1,2."
        )
    return [entity, found[0]]
