"""A graph as integer triples, with the labels that the integers stand for."""

import hashlib
import json
import zipfile
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from jaxtyping import Bool, Int32

from jaxkg.data.arrays import numbers
from jaxkg.data.evidence import Evidence, evidence_for
from jaxkg.data.layouts import Layout
from jaxkg.data.schema import Schema
from jaxkg.data.vocabulary import Vocabulary
from jaxkg.errors import JaxkgError
from jaxkg.graph.index import Graph

Triples: TypeAlias = Int32[np.ndarray, "triples 3"]

SPLITS = ("train", "valid", "test")
_KINDS = {"entities": "entity", "relations": "relation"}


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows of `train`, `valid` and `test` are (head, relation, tail) ids."""

    entities: Vocabulary
    relations: Vocabulary
    train: Triples
    valid: Triples
    test: Triples
    was_split: bool = False  # We cut valid and test from one file, so a refit follows.
    notes: tuple[str, ...] = ()  # For the user: how it was read, merged and split.
    duplicates: int = 0  # Repeated training rows that were merged.
    # Statements that the data marks as false, under the split that they came with.
    # They are never facts or suggestions; those of "valid" and "test" also calibrate.
    negatives: dict[str, Triples] = field(default_factory=dict)
    # Training facts that `thinned` took out. They are still known to be true.
    withheld: Triples = field(default_factory=lambda: np.zeros((0, 3), np.int32))
    layout: Layout | None = None  # How its table of triples was read.
    # Its keyed tables, and the ranges of its numbers and dates.
    schema: Schema = field(default_factory=Schema)

    @property
    def single_valued(self) -> Bool[np.ndarray, " relations"]:
        """The relations that hold one value a row: a second is never a missing fact."""
        columns = (column for table in self.schema.tables for column in table.columns)
        ids = self.relations.ids([c.relation for c in columns if c.single])
        return np.isin(np.arange(len(self.relations)), ids)

    @cached_property
    def evidence(self) -> Evidence:
        """Edges to count over beside `train`, and made from no other facts."""
        return evidence_for(
            self.train, self.entities, self.relations, self.schema.scales
        )

    @property
    def known_false(self) -> Triples:
        """All of `negatives`."""
        return np.concatenate([self.train[:0], *self.negatives.values()])

    @property
    def known(self) -> Triples:
        return np.concatenate([self.train, self.valid, self.test, self.withheld])

    @cached_property
    def graph(self) -> Graph:
        """The index of the training triples."""
        return Graph(self.train, len(self.entities), len(self.relations))

    @cached_property
    def known_graph(self) -> Graph:
        """The index of all the triples that are known to be true."""
        if not any(map(len, (self.valid, self.test, self.withheld))):
            return self.graph
        return Graph(self.known, len(self.entities), len(self.relations))

    @property
    def without_test(self) -> "Dataset":
        """All that may choose a setting or be learned from."""
        # Caching itself would be a cycle, which keeps a large graph in memory.
        return self._stripped if len(self.test) or "test" in self.negatives else self

    @cached_property
    def _stripped(self) -> "Dataset":
        false = {s: rows for s, rows in self.negatives.items() if s != "test"}
        return replace(self, test=self.test[:0], negatives=false)

    def has_labels_of(self, triples: Triples) -> Bool[np.ndarray, " triples"]:
        """For triples numbered by a dataset that goes on past this one's labels."""
        entities, relations = len(self.entities), len(self.relations)
        return (triples - [entities, relations, entities]).max(axis=1) < 0

    def arrow(self, signed: int, entity: int) -> str:
        """A step of a walk, as in "-[speaks]-> French", by name or label."""
        is_inverse, relation = divmod(signed, len(self.relations))
        (link,), (end,) = (
            self.relations.shown([relation]),
            self.entities.shown([entity]),
        )
        return f"<-[{link}]- {end}" if is_inverse else f"-[{link}]-> {end}"

    def pooled(self) -> "Dataset":
        """Every triple trains."""
        none = self.train[:0]
        held_out: dict = dict.fromkeys(("valid", "test", "withheld"), none)
        negatives = {"train": self.known_false} if self.negatives else {}
        return replace(self, train=self.known, negatives=negatives, **held_out)

    def thinned(self, share: float, seed: int) -> "Dataset":
        """Keeps a share of `train`; with one seed, a part of any larger share."""
        facts = self.train
        kept = np.random.default_rng(seed).permutation(len(facts)) < share * len(facts)
        return replace(self, train=facts[kept], withheld=facts[~kept])

    def fingerprint(self) -> str:
        """Differs whenever a label, a text, a triple or the split does."""
        digest = hashlib.sha256()
        for vocabulary in (self.entities, self.relations):
            table = vocabulary.to_table()
            digest.update(repr((table.column_names, len(table))).encode())
            for column in table.columns:
                text = column.combine_chunks()
                lengths = numbers(pc.binary_length(text))
                digest.update(lengths.data)
                if lengths.any():
                    _, offsets, characters = text.buffers()
                    start = np.frombuffer(offsets, np.int64)[text.offset]
                    digest.update(characters.slice(start, lengths.sum()))
        optional = [
            self.negatives[split] for split in SPLITS if split in self.negatives
        ]
        optional += filter(len, [self.withheld])
        for triples in (self.train, self.valid, self.test, *optional):
            digest.update(repr(len(triples)).encode())
            digest.update(np.ascontiguousarray(triples, np.int32).data)
        return digest.hexdigest()[:16]

    def save(self, folder: Path) -> None:
        """Writes three files into an existing folder."""
        for name in _KINDS:
            pq.write_table(
                getattr(self, name).to_table(),
                folder / f"{name}.parquet",
                use_dictionary=False,
                write_page_checksum=True,
            )
        schema, tables = self.schema.to_stored()
        about = {
            "was_split": self.was_split,
            "notes": self.notes,
            "duplicates": self.duplicates,
            "sizes": [len(self.entities), len(self.relations)],
            "layout": self.layout and asdict(self.layout),
            "schema": schema,
            "prefixes": self.entities.prefixes,
        }
        splits: dict[str, Any] = {split: getattr(self, split) for split in SPLITS}
        splits |= {f"false_{split}": rows for split, rows in self.negatives.items()}
        splits |= {"withheld": self.withheld} if len(self.withheld) else {}
        splits |= tables
        np.savez(folder / "triples.npz", about=json.dumps(about), **splits)

    @classmethod
    def load(cls, folder: Path) -> "Dataset":
        try:
            vocabularies = []
            for name, kind in _KINDS.items():
                path = Path(folder, f"{name}.parquet")
                with pq.ParquetFile(path, page_checksum_verification=True) as file:
                    vocabularies.append(Vocabulary.from_table(file.read(), kind))
            path = Path(folder, "triples.npz")
            with path.open("rb") as stream, np.load(stream) as arrays:
                train, valid, test = (arrays[split] for split in SPLITS)
                negatives = {
                    s: arrays[f"false_{s}"] for s in SPLITS if f"false_{s}" in arrays
                }
                withheld = arrays.get("withheld", train[:0])
                about = json.loads(str(arrays["about"]))
                stored = about.get("schema")
                schema = Schema.from_stored(stored, arrays) if stored else Schema()
            layout = Layout(**about["layout"]) if about.get("layout") else None
            if about["sizes"] != [len(vocabulary) for vocabulary in vocabularies]:
                raise ValueError("the triples belong to other labels")
        except (
            OSError,
            EOFError,
            KeyError,
            TypeError,
            ValueError,
            zipfile.BadZipFile,
            pa.ArrowException,
        ) as error:
            raise JaxkgError(
                f"{path} is missing or damaged. Restore it from a copy, or train again."
            ) from error
        prefixes = about.get("prefixes", {})
        entities, relations = (replace(v, prefixes=prefixes) for v in vocabularies)
        return cls(
            entities,
            relations,
            train,
            valid,
            test,
            was_split=about["was_split"],
            notes=tuple(about["notes"]),
            duplicates=about["duplicates"],
            negatives=negatives,
            withheld=withheld,
            layout=layout,
            schema=schema,
        )
