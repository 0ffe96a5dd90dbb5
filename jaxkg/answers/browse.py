"""Looking around a graph, with no model: entities by name, their facts, relations."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxkg.answers.labels import labelled, labelled_column
from jaxkg.data.arrays import flags, indices, numbers, strings
from jaxkg.data.dataset import Dataset
from jaxkg.data.vocabulary import Vocabulary
from jaxkg.graph.ragged import Ids
from jaxkg.graph.signed import as_facts
from jaxkg.results.rows import Rows, table_of

_MOST_WORDS = 8  # Of a search, since each takes a pass over the names.


class Directory:
    """A dataset's entities and relations, indexed for many small questions."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._graph = dataset, dataset.known_graph
        entities = dataset.entities
        columns = [entities.labels, entities.names]
        self._folded = [_folded(column) for column in columns if column is not None]

    def search(self, text: str, top: int) -> Rows:
        """The entities whose name or label has every word, whatever case or accents.

        Whole matches come first, then those where a word starts with the text, then the
        others. Within each, those with more facts come first.
        """
        wanted = _folded(strings([text]))[0].as_py()
        fit = np.max([_fit(column, wanted) for column in self._folded], axis=0)
        found = np.flatnonzero(fit)
        order = np.lexsort([-self._graph.degrees[found], -fit[found]])
        return self._entities(found[order[:top]])

    def entity(self, label: str) -> Rows:
        """The row of one entity, given by label or by name."""
        return self._entities(np.array([self._dataset.entities.id_of(label)]))

    def facts(self, label: str, top: int, skip: int) -> Rows:
        """An entity's known facts, by relation: as the head first, then as the tail."""
        graph, entity = self._graph, self._dataset.entities.id_of(label)
        edges = slice(*graph.starts[entity : entity + 2])
        signed, others = graph.relations[edges], graph.targets[edges]
        once = (others != entity) | (signed < graph.relation_count)  # For self-loops.
        kept = np.flatnonzero(once)[skip : skip + top]
        rows = np.column_stack([np.full(len(kept), entity), signed[kept], others[kept]])
        facts = as_facts(rows, graph.relation_count)
        return Rows(table_of(labelled(self._dataset, facts)))

    def relations(self) -> Rows:
        """Every relation, with its number of facts."""
        relations = self._dataset.relations
        counts = np.bincount(self._graph.triples[:, 1], minlength=len(relations))
        return _described(relations, np.arange(len(relations)), counts)

    def _entities(self, ids: Ids) -> Rows:
        return _described(self._dataset.entities, ids, self._graph.degrees[ids])


def _described(vocabulary: Vocabulary, ids: Ids, facts: Ids) -> Rows:
    columns: dict[str, Any] = labelled_column(vocabulary.kind, vocabulary, ids)
    details = {"type": vocabulary.types, "description": vocabulary.descriptions}
    for name, cells in details.items():
        if cells is not None:
            columns[name] = cells.take(indices(ids))
    return Rows(table_of(columns | {"facts": facts}))


def _folded(texts: pa.Array) -> pa.Array:
    """Lower case, no accents, and one space before each word."""
    bare = pc.replace_substring_regex(pc.utf8_normalize(texts, "NFKD"), r"\p{Mn}", "")
    words = pc.replace_substring_regex(pc.utf8_lower(bare), r"[\s_/#:.,()-]+", " ")
    space, nothing = strings([" ", ""])
    return pc.binary_join_element_wise(space, pc.utf8_trim(words, " "), nothing)


def _fit(folded: pa.Array, wanted: str) -> np.ndarray:
    """3 for the whole text, 2 for the start of a word, 1 for every word anywhere."""
    fit, found = np.zeros(len(folded), np.int8), np.arange(len(folded))
    for word in wanted.split()[:_MOST_WORDS]:
        having = np.flatnonzero(flags(pc.match_substring(folded, word)))
        folded, found = folded.take(indices(having)), found[having]
    starts = flags(pc.match_substring(folded, wanted))
    is_whole = (
        starts & (numbers(pc.utf8_length(folded)) == len(wanted)) & (wanted != " ")
    )
    fit[found] = 1 + starts + is_whole
    return fit
