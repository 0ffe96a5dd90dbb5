"""The column names that jaxkg knows. A new export's layout is one more row here.

Names are compared as `plain` spells them: without case, spaces or punctuation.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple


def plain(name: str) -> str:
    """A column's name without case, spacing or punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold()) or name


@dataclass(frozen=True)
class Layout:
    """How a file of triples was read. A run keeps it, to read later files alike."""

    columns: Sequence[int]  # Head, relation and tail, or head and tail alone.
    header: Sequence[str] | None = None
    by_name: bool = False  # The header's names chose the columns, not their order.
    delimiter: str | None = None
    typed_ids: bool = False  # Ids are numbered within a type; see `nodes.py`.

    @property
    def names(self) -> list[str]:
        return [self.header[place] for place in self.columns] if self.header else []


class Export(NamedTuple):
    """A tool's own layout. Each role is a pattern for its column's whole name."""

    name: str
    head: str
    tail: str
    relation: str | None = None  # Without such a column there is one relation.
    requires: tuple[str, ...] = ()  # Further columns that set the layout apart.
    node: str | None = None  # The id in rows that describe a node and not an edge.
    node_type: str | None = None
    node_name: str | None = None


EXPORTS = (
    Export("Neo4j", r".*:start_id(\(.*\))?", r".*:end_id(\(.*\))?", ".*:type"),
    Export("APOC", "_start", "_end", "_type", (), "_id", "_labels", "name|title"),
    Export(
        "APOC JSON",
        r"start\.id",
        r"end\.id",
        "label",
        ("type",),
        "id",
        "labels",
        r"properties\.(name|title)",
    ),
    Export("KGX", "subject", "object", "predicate", ("id",)),
    Export("KGTK", "node1", "node2", "label", ("id",)),
    Export("PrimeKG", "x_id", "y_id", "relation", ("x_type", "y_type")),
    Export("GraphRAG", "source", "target", None, ("description", "text_unit_ids")),
    Export("STRING", "#?(protein|node)1", "(protein|node)2", None, ("combined_score",)),
)
# Layouts with no header: the start of each cell, and the head, relation and tail.
HEADERLESS = {"ConceptNet": (("/a/[", "/r/", "/c/"), (2, 1, 3))}


def _pairs(text: str) -> list[tuple[str, ...]]:
    return [tuple(pair.split("/")) for pair in text.split()]


# A head and a tail are named as a pair, as in OGB's head and tail or Gephi's Source and
# Target. Two of these pairs in one header leave a doubt.
PAIRS = _pairs(
    "head/tail subject/object subj/obj sub/obj source/target source/destination "
    "src/dst src/dest src/tgt node1/node2 entity1/entity2 e1/e2 from/to"
)
# These often name something else, such as a span or a position, so they come last.
WEAK_PAIRS = _pairs("start/end h/t s/o u/v x/y")
# What may follow a pair's word, the surest first: source, source_id, source_name.
ID_ENDINGS = ("", "id", "nodeid", "entityid", "entity", "node", "uri", "iri", "index")
NAME_ENDINGS = ("name", "label")
TYPE_ENDINGS = ("type", "category", "kind", "labels")
BESIDE = {"names": NAME_ENDINGS, "types": TYPE_ENDINGS}  # As x_type is beside x_id.
# One column of a pair with no word above: protein1 and protein2, gene_a and gene_b.
NUMBERED = re.compile(r"(.*[^\W\d_])(?:1|[ _.-]a)", re.IGNORECASE)


def _words(words: str, endings: tuple[str, ...] = ("",)) -> tuple[str, ...]:
    return tuple(word + ending for word in words.split() for ending in endings)


_RELATION_ENDINGS = ("", "id", "type", "label", "name")
SURE_RELATIONS = _words("relation predicate relationship", _RELATION_ENDINGS)
_ENDINGS = (*ID_ENDINGS, "type", *NAME_ENDINGS)
TRIPLES = {
    "head": _words(
        "head subject subj source src from start node1 entity1 e1 sub h s", _ENDINGS
    ),
    "relation": SURE_RELATIONS
    + _words(
        "rel pred property edge link interaction verb type label r p kind etype",
        _RELATION_ENDINGS,
    ),
    "tail": _words(
        "tail object obj target dst dest destination to end node2 entity2 e2 t o",
        _ENDINGS,
    ),
}
# Beside a head and a tail, these describe the edge and are never its relation.
NOT_RELATIONS = re.compile(
    r"(.*(weight|score|confidence|probability|count|date|time|timeset|timestamp|year"
    r"|id|ids|description|comments?|notes?|remarks?|evidence|reference|source)|key|value"
    r"|start|end|from|to|text|sentence)"
)
WEIGHTS = re.compile(".*(weight|score|confidence|probability|count|rating|strength)")
DIRECTIONS = ("directed", "undirected", "mutual")  # What Gephi calls an edge's Type.

# A column that says whether its row holds, or that it does not.
AFFIRMING = _words(
    "label truth true istrue correct iscorrect valid isvalid positive ispositive gold "
    "groundtruth verdict holds exists class y"
)
NEGATING = _words(
    "negated isnegated negation negative isnegative false isfalse not qualifier"
)
YES = _words("1 true t yes y positive pos correct not")
NO = _words("0 -1 false f no n negative neg incorrect wrong")

# Tables of entities or relations.
DETAILS = {
    "id": ("id", "entityid", "relationid", "entity", "relation", "iri", "uri", "node"),
    "names": ("name", "entityname", "relationname", "title", "label"),
    "descriptions": ("description", "desc", "definition", "gloss", "text"),
    "types": ("type", "entitytype", "category", "kind"),
}
CLASSES = ("class", "label", "category", "target", "type")
LISTS = ("id", "entity", "entities", "label", "name", "candidate", "candidates")
