"""The labels of entities or relations, their ids and their text."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Int32
from numpy.typing import ArrayLike

from jaxkg.data.arrays import TEXT, flags, indices, numbers, repeated, replaced, strings
from jaxkg.data.finder import Finder
from jaxkg.errors import JaxkgError, suggestion

DETAILS = ("names", "descriptions", "types")


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """A label's id is its position. A detail that is not given for a label is ""."""

    labels: pa.Array
    names: pa.Array | None = None
    descriptions: pa.Array | None = None
    types: pa.Array | None = None
    kind: str = "entity"
    prefixes: Mapping[str, str] = field(default_factory=dict)  # Those of an RDF file.

    def __len__(self) -> int:
        return len(self.labels)

    def ids(self, labels: Sequence[str] | pa.Array) -> Int32[np.ndarray, " labels"]:
        """The id of each exact label, or -1."""
        wanted = strings(labels)
        if len(wanted) >= len(self):
            return numbers(pc.index_in(wanted, strings(self.labels)))
        # Hashing the few wanted labels is far cheaper than hashing millions of ours.
        found, _ = self._by_label.find(wanted)
        places = numbers(pc.index_in(wanted, self.labels.take(indices(found))))
        return np.append(found, -1).astype(np.int32)[places]

    def id_of(self, label: str) -> int:
        """The id that `looked_up` gives, or an error that says why there is none."""
        if (found := int(looked_up(self, strings([label]))[0])) >= 0:
            return found
        for aliases in self.aliases() if label else ():
            if len(named := np.flatnonzero(flags(pc.is_in(aliases, strings([label]))))):
                listed = ", ".join(map(repr, self.take(named[:10])))
                raise JaxkgError(
                    f"The {self.kind} name {label!r} belongs to {len(named):,} ids: "
                    f"{listed}{', ...' if len(named) > 10 else ''}. Give one of them."
                )
        raise JaxkgError(f"Unknown {self.kind} {label!r}.{self.nearest(label)}")

    def aliases(self) -> list[pa.Array]:
        """What else each label goes by: its name, and then its IRI's local name."""
        names = [] if self.names is None else [self.names]
        return [*names, self._local_names] if self.prefixes else names

    def index(self) -> None:
        """Makes later look-ups take no longer for millions of labels than for a few."""
        for finder in (self._by_label, *self._by_alias):
            finder.index()

    @cached_property
    def _by_label(self) -> Finder:
        return Finder(self.labels)

    @cached_property
    def _by_alias(self) -> list[Finder]:
        return [Finder(aliases) for aliases in self.aliases()]

    @cached_property
    def _local_names(self) -> pa.Array:
        return pc.replace_substring_regex(self.labels, r'^[^"].*[#/]', "")

    def nearest(self, label: str) -> str:
        """Returns " Did you mean 'x'?" for the nearest label or name, or ""."""
        columns = [self.labels, *self.aliases()]
        options = [text for column in columns for text in _shortlist(label, column)]
        return suggestion(label[:300], options)

    def take(self, ids: ArrayLike) -> list[str]:
        return self.labels.take(indices(ids)).to_pylist()

    def shown(self, ids: ArrayLike) -> list[str]:
        """Each one's name or, if it has none, its label."""
        labels = self.take(ids)
        if self.names is None:
            return labels
        names = self.names.take(indices(ids)).to_pylist()
        return [name or label for name, label in zip(names, labels, strict=True)]

    def texts(self, ids: ArrayLike | None = None) -> list[str]:
        """What a text model reads: name and description where given, else the label."""
        places = indices(np.arange(len(self)) if ids is None else ids)
        names, descriptions = (
            [""] * len(places) if column is None else column.take(places).to_pylist()
            for column in (self.names, self.descriptions)
        )
        rows = zip(
            self.labels.take(places).to_pylist(), names, descriptions, strict=True
        )
        return [": ".join(filter(None, text)) or label for label, *text in rows]

    def extended(self, labels: Sequence[str] | pa.Array) -> "Vocabulary":
        """Appends the labels that are new. Old ids stay."""
        distinct = pc.unique(strings(labels))
        unknown = np.flatnonzero(self.ids(distinct) < 0)
        return self.appended(distinct.take(indices(unknown)))

    def appended(self, new: pa.Array) -> "Vocabulary":
        blank = repeated("", len(new))
        details = {
            detail: pa.concat_arrays([strings(column), blank])
            for detail, column in self.details().items()
        }
        return replace(
            self, labels=pa.concat_arrays([strings(self.labels), new]), **details
        )

    def with_detail(
        self, detail: str, ids: np.ndarray, cells: pa.Array
    ) -> "Vocabulary":
        """Gives each id its cell. A later one wins, and an id of -1 is skipped."""
        old = self.details().get(detail, repeated("", len(self)))
        rows = np.flatnonzero(ids >= 0)
        column = replaced(old, ids[rows], cells.take(indices(rows)))
        return replace(self, **{detail: column})

    def details(self) -> dict[str, pa.Array]:
        """Those of `names`, `descriptions` and `types` that are given."""
        columns = {detail: getattr(self, detail) for detail in DETAILS}
        return {key: column for key, column in columns.items() if column is not None}

    def to_table(self) -> pa.Table:
        columns = {"labels": self.labels, **self.details()}
        return pa.Table.from_arrays(
            [column.cast(TEXT) for column in columns.values()], names=list(columns)
        )

    @classmethod
    def from_table(cls, table: pa.Table, kind: str) -> "Vocabulary":
        columns = {name: strings(table[name]) for name in table.column_names}
        return cls(kind=kind, **columns)


def looked_up(vocabulary: Vocabulary, labels: pa.Array) -> Int32[np.ndarray, " labels"]:
    """The id of each label, of a prefixed IRI, or of an alias that only one label has.

    Anything else gets -1.
    """
    ids = vocabulary.ids(labels)
    if not len(missing := np.flatnonzero(ids < 0)):
        return ids
    coded = pc.dictionary_encode(strings(labels).take(indices(missing)))
    wanted, found = coded.dictionary, np.full(len(coded.dictionary), -1)
    if vocabulary.prefixes:
        found = vocabulary.ids(expanded(wanted, vocabulary.prefixes))
    is_open = (found < 0) & (numbers(pc.binary_length(wanted)) > 0)
    for aliases in vocabulary._by_alias if is_open.any() else ():
        owners, places = aliases.find(wanted)
        counts = np.bincount(places, minlength=len(wanted))
        alone = (is_open & (counts == 1))[places]
        found[places[alone]] = owners[alone]
        is_open &= counts == 0
    ids[missing] = found[numbers(coded.indices)]
    return ids


def expanded(labels: pa.Array, prefixes: Mapping[str, str]) -> pa.Array:
    """Whole IRIs for those like rdfs:label, and for those in angle brackets."""

    def whole(label: str) -> str:
        prefix, colon, rest = label.partition(":")
        if colon and prefix in prefixes and not rest.startswith("//"):
            return prefixes[prefix] + rest
        return label[1:-1] if label[:1] + label[-1:] == "<>" else label

    return strings(map(whole, labels.to_pylist()))


def local_name(iri: str) -> str:
    return re.split("[#/:]", iri)[-1] or iri


def _shortlist(wrong: str, options: pa.Array, size: int = 1000) -> list[str]:
    """The options that share most with `wrong`, since difflib is too slow for all."""
    if len(options) > size:
        folded, wrong = pc.utf8_lower(options), wrong.lower()
        # A typo leaves the start or the end of a label as it was.
        shared = -np.abs(numbers(pc.utf8_length(folded)) - len(wrong)) / len(
            wrong + " "
        )
        for length in np.unique(np.linspace(1, len(wrong), 8).astype(int)):
            shared += flags(pc.starts_with(folded, wrong[:length]))
            shared += flags(pc.ends_with(folded, wrong[-length:]))
        options = options.take(indices(np.argpartition(-shared, size)[:size]))
    return [option for option in options.to_pylist() if len(option) < 1000]
