"""A table as columns of text, with the line that each row came from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxkg.data import records
from jaxkg.data.arrays import flags, indices, may_be_padded, numbers, strings
from jaxkg.data.files import counted
from jaxkg.data.layouts import ID_ENDINGS, NAME_ENDINGS, plain
from jaxkg.errors import JaxkgError, suggestion

MOST_LABEL_BYTES = 65_536


@dataclass(frozen=True, eq=False)
class TextTable:
    """Columns of text, with "" for an empty cell, and the line of each row."""

    source: str
    columns: tuple[pa.Array, ...]
    header: tuple[str, ...] | None
    lines: np.ndarray
    unit: str = "line"
    notes: tuple[str, ...] = ()  # The first says how the source was read.
    delimiter: str | None = None
    has_lists: bool = False  # Some cells are lists, spelled as `records.ITEM` says.

    def __len__(self) -> int:
        return len(self.lines)

    def where(self, row: int | np.integer) -> str:
        return f"{self.source}, {self.unit} {self.lines[row]}"

    def row(self, row: int) -> list[str]:
        return [column[row].as_py() for column in self.columns]

    def name(self, place: int) -> str:
        """A column, as messages call it."""
        return repr(self.header[place]) if self.header else f"column {place + 1}"

    def sample(self, place: int, filled: bool = False) -> list[str]:
        """Up to 200 trimmed cells from all over a column, or from its filled cells."""
        cells = self.columns[place]
        if filled:
            cells = cells.take(
                indices(np.flatnonzero(numbers(pc.binary_length(cells))))
            )
        rows = np.arange(0, len(cells), len(cells) // 200 + 1)
        return [cell.strip() for cell in cells.take(indices(rows)).to_pylist()]

    def filled_columns(self) -> list[int]:
        """The columns that are not wholly blank."""
        return [
            place
            for place, column in enumerate(self.columns)
            if column[0].as_py().strip()
            or pc.match_substring_regex(column, r"\S").true_count
        ]

    def numbers_the_rows(self, place: int) -> bool:
        cells = [cell.strip() for cell in self.columns[place][:100].to_pylist()]
        are_numbers = all(cell.isdecimal() and len(cell) < 10 for cell in cells)
        return are_numbers and bool((np.diff(list(map(int, cells))) == 1).all())

    def noting(self, note: str) -> "TextTable":
        return replace(self, notes=(*self.notes, f"{self.source}: {note}"))

    def keeping(self, rows: np.ndarray) -> "TextTable":
        chosen = indices(np.flatnonzero(rows))
        columns = tuple(column.take(chosen) for column in self.columns)
        return replace(self, columns=columns, lines=self.lines[rows])

    def with_first_row_as_header(self) -> "TextTable":
        header = tuple(cell.strip() for cell in self.row(0))
        columns = tuple(column[1:] for column in self.columns)
        return replace(self, columns=columns, header=header, lines=self.lines[1:])

    def describe_columns(self) -> str:
        """The first row, numbered, to show in a message."""
        cells = self.header or self.row(0)
        shown = [f"{n}: {cell[:40]!r}" for n, cell in enumerate(cells[:12], 1)]
        return ", ".join(shown) + (", ..." if len(cells) > 12 else "")

    def find(self, *names: str) -> int | None:
        """The column that has the first of these names, in any case and spacing."""
        header = [plain(cell) for cell in self.header or ()]
        for name in map(plain, names):
            if header.count(name) > 1:
                raise JaxkgError(
                    f"{self.source} has more than one column named {name!r} "
                    f"({self.describe_columns()}). Rename one, or choose by position."
                )
            if name in header:
                return header.index(name)
        return None

    def beside(self, place: int, endings: Sequence[str]) -> int | None:
        """The column that describes another, as `x_type` does `x_id`."""
        name = plain(self.header[place]) if self.header else ""
        stems = (name.removesuffix(ending) for ending in (*ID_ENDINGS, *NAME_ENDINGS))
        found = self.find(*(s + e for s in dict.fromkeys(stems) if s for e in endings))
        return None if found == place else found

    def choose(self, wanted: Sequence[str]) -> list[int]:
        """Columns by name or position. Positions start at 1, unless one is 0."""
        wanted = [str(name).strip() for name in wanted]
        first = 0 if "0" in wanted else 1
        places = []
        for name in wanted:
            place = int(name) - first if name.isdecimal() else self.find(name)
            if place is None or place >= len(self.columns):
                raise JaxkgError(
                    f"{self.source} has no column {name!r}; its columns are "
                    f"{self.describe_columns()}.{suggestion(name, self.header or ())}"
                )
            places.append(place)
        return places

    def trimmed(self, places: Iterable[int]) -> "TextTable":
        """Removes spaces around the cells of these columns, and counts the cells."""
        columns, count = list(self.columns), 0
        for place in (place for place in places if may_be_padded(columns[place])):
            bare = pc.utf8_trim_whitespace(columns[place])
            changed = pc.not_equal(*map(pc.binary_length, (bare, columns[place])))
            if changed.true_count:
                columns[place], count = bare, count + changed.true_count
        table = replace(self, columns=tuple(columns))
        note = f"trimmed spaces around {counted(count, 'field')}."
        return table.noting(note) if count else self

    def items(self, place: int) -> tuple[pa.Array, np.ndarray]:
        """The items of a column's lists, and the row of each. A plain cell is one."""
        cells = self.columns[place]
        lists = pc.split_pattern(cells, records.ITEM)
        items, rows = strings(lists.flatten()), numbers(pc.list_parent_indices(lists))
        is_list = flags(pc.starts_with(cells, records.ITEM))[rows]
        kept = np.flatnonzero(~is_list | (numbers(pc.binary_length(items)) > 0))
        return items.take(indices(kept)), rows[kept]

    def first_items(self, place: int) -> pa.Array:
        """A column with each list cut to its first item."""
        if not self.has_lists:
            return self.columns[place]
        return pc.replace_substring_regex(
            self.columns[place], r"(?s)^\x00([^\x00]*).*", r"\1"
        )

    def with_a_row_for_each_item(self, places: Iterable[int]) -> "TextTable":
        table = self
        for place in places if self.has_lists else ():
            items, rows = table.items(place)
            columns = [column.take(indices(rows)) for column in table.columns]
            columns[place] = items
            table = replace(table, columns=tuple(columns), lines=table.lines[rows])
        if not len(table):
            raise JaxkgError(f"{self.source} has only empty lists.")
        note = f"read lists item by item, which gives {counted(len(table), 'row')}."
        return table if len(table) == len(self) else table.noting(note)

    def labels(self, place: int, role: str) -> pa.Array:
        """A column in which no cell is empty or too long."""
        lengths = numbers(pc.binary_length(self.columns[place]))
        if (empty := np.flatnonzero(lengths == 0)).size:
            others = f" ({len(empty):,} rows lack one)" if len(empty) > 1 else ""
            raise JaxkgError(
                f"{self.where(empty[0])}: the {role} is empty or missing{others}. "
                "Fill it in or remove the row."
            )
        if lengths.max(initial=0) > MOST_LABEL_BYTES:
            raise JaxkgError(
                f"{self.where(lengths.argmax())}: the {role} has {lengths.max():,} "
                f"bytes, and a label may have at most {MOST_LABEL_BYTES:,}."
            )
        if self.has_lists:
            is_list = flags(pc.starts_with(self.columns[place], records.ITEM))
            if is_list.any():
                raise JaxkgError(
                    f"{self.where(is_list.argmax())}: the {role} is a list. Give one."
                )
        return self.columns[place]
