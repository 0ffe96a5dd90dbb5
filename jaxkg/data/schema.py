"""How a dataset's columns and literals were read, so that more can be read alike."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from jaxtyping import Int32

from jaxkg.data.arrays import TEXT
from jaxkg.data.ranges import Scale

# The kinds of column whose cells are facts, and then the others.
FACT_KINDS = ("category", "number", "date", "link", "list")
KINDS = (*FACT_KINDS, "name", "text", "ignore")


@dataclass(frozen=True)
class Column:
    name: str
    kind: str  # One of `KINDS`, or "key".
    relation: str = ""  # The label of its relation.
    type: str = ""  # That of the entities in its cells.
    single: bool = False  # No row's entity has two values in it.


@dataclass(frozen=True, eq=False)
class KeyedTable:
    """One of the user's tables, with its cells as they were given."""

    name: str
    type: str  # That of its rows' entities.
    columns: Sequence[Column]  # Without a "key" among them, the rows are numbered.
    blanks: Sequence[str] = ()  # Words such as "n/a" that stand for an empty cell.
    delimiter: str | None = None
    # Each row's entity, or -1 for a row that is none, such as a total.
    entities: Int32[np.ndarray, " rows"] = field(
        default_factory=lambda: np.zeros(0, np.int32)
    )
    packed: bytes = b""  # The cells as Parquet: small, and unpacked only when needed.

    @property
    def key(self) -> str | None:
        return next((c.name for c in self.columns if c.kind == "key"), None)

    def cells(self) -> list[pa.Array]:
        """Each column, as text."""
        table = pq.ParquetFile(pa.BufferReader(self.packed)).read()
        return [column.cast(TEXT).combine_chunks() for column in table.columns]


def packed(columns: Sequence[pa.Array]) -> bytes:
    sink, names = pa.BufferOutputStream(), [str(n) for n in range(len(columns))]
    pq.write_table(pa.Table.from_arrays(list(columns), names), sink)
    return sink.getvalue().to_pybytes()


@dataclass(frozen=True, eq=False)
class Schema:
    tables: Sequence[KeyedTable] = ()
    scales: Mapping[str, Scale] = field(default_factory=dict)  # By relation label.
    # RDF predicates whose literals are a "name" or "text", and so are not facts.
    texts: Mapping[str, str] = field(default_factory=dict)
    reads_literals: bool = False  # If not, every RDF literal is an entity as it is.

    def to_stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Plain values for JSON, and arrays."""
        tables, arrays = [], {}
        for number, table in enumerate(self.tables):
            about: dict[str, Any] = dict(vars(table))
            about["columns"] = list(map(asdict, table.columns))
            arrays[f"rows_{number}"] = about.pop("entities")
            arrays[f"cells_{number}"] = np.frombuffer(about.pop("packed"), np.uint8)
            tables.append(about)
        scales = {relation: asdict(scale) for relation, scale in self.scales.items()}
        return vars(self) | {"tables": tables, "scales": scales}, arrays

    @classmethod
    def from_stored(cls, about: Mapping[str, Any], arrays: Mapping) -> "Schema":
        tables = [
            KeyedTable(
                **table | {"columns": [Column(**c) for c in table["columns"]]},
                entities=arrays[f"rows_{number}"],
                packed=arrays[f"cells_{number}"].tobytes(),
            )
            for number, table in enumerate(about["tables"])
        ]
        scales = {name: Scale(**scale) for name, scale in about["scales"].items()}
        return cls(tables, scales, about["texts"], about["reads_literals"])
