"""Text files with a character between fields, as columns of strings."""

import codecs
import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from jaxkg.data.arrays import TEXT, flags, indices, numbers, strings
from jaxkg.data.headers import Expected
from jaxkg.errors import JaxkgError

MOST_ROW_BYTES = 1 << 20
MOST_COLUMNS = 1000
_ENCODINGS = {
    "utf-8": "UTF-8",
    "utf-16le": "UTF-16",
    "utf-16be": "UTF-16",
    "windows-1252": "Windows-1252",
}
NAMES = {"\t": "tab", ",": "comma", ";": "semicolon", "|": "pipe", " ": "space"}


def read_utf8(path: Path) -> tuple[bytes, str]:
    """A text file's content, unpacked and as UTF-8, and the encoding that it had."""
    with pa.input_stream(path) as stream:
        raw = stream.read()
    if np.frombuffer(raw, np.int8).min(initial=1) > 0:  # ASCII needs no decoding.
        return raw, "UTF-8"
    from bs4.dammit import UnicodeDammit  # Slow to import.

    text = UnicodeDammit(raw, user_encodings=["utf-8", "windows-1252"])
    encoding = _ENCODINGS.get(text.original_encoding or "")
    if encoding not in ("UTF-8", "UTF-16") and b"\0" not in raw:
        _refuse_mixed_encodings(path, raw)
    content = (text.unicode_markup or "").encode()
    if encoding is None or text.contains_replacement_characters or b"\0" in content:
        cause = "NUL characters" if b"\0" in raw else "other bytes"
        raise JaxkgError(
            f"{path} is not text in UTF-8, UTF-16 or Windows-1252: it has {cause}. "
            "Save it as UTF-8, or give it its format's ending, such as .gz or .xlsx."
        )
    return content, encoding


def _refuse_mixed_encodings(path: Path, raw: bytes) -> None:
    """Read as Windows-1252, the rows that are in UTF-8 would be garbled."""
    first: dict[bool, int] = {True: 1} if raw.startswith(codecs.BOM_UTF8) else {}
    for number, line in enumerate(raw.splitlines(), 1):
        if not line.isascii():
            first.setdefault(line.decode(errors="ignore").encode() == line, number)
        if len(first) == 2:
            raise JaxkgError(
                f"{path}, line {first[False]}: this line is not UTF-8, though line "
                f"{first[True]} is. Save the whole file as UTF-8."
            )


def first_rows(content: bytes, delimiter: str) -> list[list[str]]:
    """The rows at the top of the file, from which its layout is judged."""
    top = content[:MOST_ROW_BYTES].decode(errors="ignore")
    lines = itertools.islice(io.StringIO(top, newline=None), 200)
    return _parse(lines, delimiter, quoting=delimiter != "\t")


def usual(counts: Iterable[int]) -> int:
    """The commonest count above zero, and of those the largest."""
    tally = Counter(count for count in counts if count)
    return max(tally, key=lambda count: (tally[count], count), default=0)


def delimiter_named(given: str) -> str:
    by_name = {name: character for character, name in NAMES.items()}
    delimiter = (by_name | {"\\t": "\t"}).get(given.lower(), given)
    if len(delimiter.encode()) != 1 or delimiter in '"\r\n':
        raise JaxkgError(
            f"--data.delimiter={given} must be one character, or one of "
            f"{', '.join(by_name)}."
        )
    return delimiter


def choose_delimiter(
    path: Path, content: bytes, expected: Expected, likely: str | None
) -> str:
    """The delimiter that cuts most rows alike, into enough fields."""
    least = expected.least_columns
    if least == 1 and ".csv" not in path.name.lower():
        return "\t"  # In a plain list, a comma is part of the label.
    agreeing, wide = {}, set()
    for delimiter in dict.fromkeys([*NAMES, likely or "\t"]):
        widths = [len(row) for row in first_rows(content, delimiter) if any(row)]
        width = usual(count for count in widths if count > 1)
        # Spaces also come within labels, so more of the rows must agree.
        share = 0.9 if delimiter == " " and width != 3 else 0.5
        if width >= least and widths.count(width) >= share * max(len(widths), 1):
            agreeing[delimiter] = widths.count(width)
            wide |= {delimiter} if width > 2 and delimiter != " " else set()
    if expected.is_edges and wide:  # Two fields are a label cut at its comma.
        agreeing = {key: rows for key, rows in agreeing.items() if key in wide}
    if likely in agreeing and likely != " " and "\t" not in agreeing:
        return likely
    if "\t" in agreeing or (not agreeing and b"\t" in content[:MOST_ROW_BYTES]):
        return "\t"
    if len(agreeing) > 1 or least == 1:
        agreeing.pop(" ", None)
    best = [key for key, rows in agreeing.items() if rows == max(agreeing.values())]
    if len(best) > 1:
        raise JaxkgError(
            f"{path}: the fields could be separated by "
            f"{' or '.join(NAMES[key] for key in best)}. "
            f"Say which, for example with --data.delimiter={NAMES[best[0]]}."
        )
    return best[0] if best else max(",;", key=lambda key: content.count(key.encode()))


def read_columns(
    path: Path, content: bytes, delimiter: str, *, skip: int, width: int, quoting: bool
) -> tuple[list[pa.Array], np.ndarray]:
    """All rows after the first `skip` lines, and the line on which each starts.

    Short rows are filled with empty fields, for the caller to accept or refuse.
    """
    if width > MOST_COLUMNS:
        raise JaxkgError(
            f"{path} has {width:,} columns; the limit is {MOST_COLUMNS:,}."
        )
    if quoting and delimiter != " ":
        content = _without_spaces_before_quotes(content, delimiter)
    uneven: dict[int, str] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        uneven[row.number - skip - 1] = row.text
        return "skip"

    names = [str(column) for column in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            # Only a single thread numbers the rows that it sets aside.
            pyarrow.csv.ReadOptions(
                column_names=names,
                skip_rows=skip,
                block_size=4 * MOST_ROW_BYTES,
                use_threads=False,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                quote_char='"' if quoting else False,
                newlines_in_values=quoting,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, TEXT), check_utf8=False
            ),
        )
    except pa.ArrowInvalid as error:
        raise JaxkgError(
            f"{path} has a quotation mark that is never closed. Close or double it."
        ) from error
    count, columns = len(table) + len(uneven), table.columns
    del table  # So that each column's pieces are freed as soon as they are joined.
    for place in range(width):
        columns[place] = strings(columns[place])

    rows = _parse(uneven.values(), delimiter, quoting)
    if uneven:
        is_uneven = np.zeros(count, bool)
        is_uneven[list(uneven)] = True
        order = indices(np.argsort(np.argsort(is_uneven, kind="stable")))
        for place, column in enumerate(columns):
            cells = strings(row[place] if place < len(row) else "" for row in rows)
            columns[place] = pa.concat_arrays([column, cells]).take(order)
    lines = np.arange(skip + 1, skip + 1 + count)
    if quoting:
        breaks = sum(numbers(pc.count_substring(cells, "\n")) for cells in columns)
        lines[1:] += np.cumsum(breaks)[:-1]
        _check_quotes_close(path, columns, lines, delimiter)
    for number, row in zip(uneven, rows, strict=True):
        if any(row[width:]):
            raise JaxkgError(
                f"{path}, line {lines[number]}: {len(row)} fields, where other rows "
                f"have {width}. Remove the extra {NAMES.get(delimiter, delimiter)}"
                + ("." if delimiter == "\t" else ", or quote the field that holds it.")
            )
    return columns, lines


def _without_spaces_before_quotes(content: bytes, delimiter: str) -> bytes:
    """People type `a, "b"`, and Arrow takes a quote after a space for text."""
    if b' "' not in content:
        return content
    quoted_field = rb'(?<![^%s\r\n]) *+("(?:[^"]++|"")*+")'
    return re.sub(quoted_field % re.escape(delimiter.encode()), rb"\1", content)


def has_quoted_fields(content: bytes, delimiter: str) -> bool:
    """Between tabs, a quotation mark is text unless the whole file shows otherwise.

    Spreadsheets quote just the fields that need it, and R quotes every label.
    """
    if delimiter != "\t" or b'"' not in content:
        return b'"' in content
    text = pa.Array.from_buffers(
        TEXT,
        1,
        [None, pa.py_buffer(np.array([0, len(content)])), pa.py_buffer(content)],
    )
    # A field with both tabs and line breaks would be several rows, run together.
    one_line, no_tabs = r'(?:[^"\r\n]|"")*', r'(?:[^"\t]|"")*'
    needed = rf'"{one_line}(?:""|[,;\t]){one_line}"|"{no_tabs}\n{no_tabs}"'
    quoted = rf'"{one_line}"|"{no_tabs}"'
    for field in (rf'{needed}|[^"\t\r\n]*', rf"{quoted}|[-+.\d]*"):
        whole = rf"^(?:(?:{field})(?:[\t\r\n]|$))*$"
        if pc.match_substring_regex(text, whole).true_count:
            return True
    return False


def _parse(lines: Iterable[str], delimiter: str, quoting: bool) -> list[list[str]]:
    """Parses each line by itself, so that an open quote cannot swallow the next."""
    if not quoting:
        return [line.rstrip("\n").split(delimiter) for line in lines]
    limit = csv.field_size_limit(4 * MOST_ROW_BYTES)
    try:
        return [
            next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            for line in lines
        ]
    finally:
        csv.field_size_limit(limit)


def check_row_sizes(path: Path, content: bytes) -> None:
    start = 0
    while (end := start + MOST_ROW_BYTES + 1) <= len(content):
        last = content.rfind(b"\n", start, end)
        last = last if last >= 0 else content.rfind(b"\r", start, end)
        if last < 0:
            line = content.count(b"\n", 0, start) + 1
            raise JaxkgError(f"{path}, line {line}: a row may hold at most 1 MiB.")
        start = last + 1


def _check_quotes_close(
    path: Path, columns: list[pa.Array], lines: np.ndarray, delimiter: str
) -> None:
    """Refuses a field whose next line looks like a row of its own."""
    field = f"[^\\x{ord(delimiter):02x}\\n]*"
    row = f"\\n({field}\\x{ord(delimiter):02x}){{{max(len(columns) - 1, 1)}}}"
    for cells in columns:
        swallowed = flags(pc.match_substring_regex(cells, f"{row}{field}(\\n|$)"))
        if swallowed.any():
            raise JaxkgError(
                f"{path}, line {lines[swallowed.argmax()]}: a quotation mark is not "
                "closed, so the next rows would join this field. Close or double it."
            )
