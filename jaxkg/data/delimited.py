"""Text files with a character between fields, as columns of strings."""

import csv
import io
import itertools
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from charset_normalizer import CharsetMatch, from_bytes

from jaxkg.data.arrays import TEXT, flags, indices, numbers, strings
from jaxkg.errors import JaxkgError

MOST_ROW_BYTES = 1 << 20
MOST_COLUMNS = 1000
_ENCODINGS = {"utf_8": "UTF-8", "utf_16": "UTF-16", "cp1252": "Windows-1252"}
NAMES = {"\t": "tab", ",": "comma", ";": "semicolon", "|": "pipe", " ": "space"}


def read_utf8(path: Path) -> tuple[bytes, str]:
    """A text file's content, unpacked and as UTF-8, and the encoding that it had."""
    with pa.input_stream(path) as stream:
        readings = from_bytes(
            stream.read(),
            cp_isolation=list(_ENCODINGS),
            threshold=float("inf"),  # Ids and IRIs look like noise, and are not.
            preemptive_behaviour=False,
        )
    # `best()` judges by language, and takes UTF-8 labels like "TNFα" for Windows-1252.
    text = min(readings, key=lambda text: text.encoding == "cp1252", default=None)
    if text is None or b"\0" in (content := _as_utf8(text)):
        cause = "other bytes" if text is None else "NUL characters"
        raise JaxkgError(
            f"{path} is not text in UTF-8, UTF-16 or Windows-1252: it has {cause}. "
            "Save it as UTF-8, or give it its format's ending, such as .gz or .xlsx."
        )
    return content, _ENCODINGS.get(text.encoding, text.encoding)


def _as_utf8(text: CharsetMatch) -> bytes:
    is_plain = text.encoding == "utf_8" and not text.bom
    return bytes(text.raw) if is_plain else text.output()


def first_rows(content: bytes, delimiter: str) -> list[list[str]]:
    """The rows at the top of the file, from which its layout is judged."""
    top = content[:MOST_ROW_BYTES].decode(errors="ignore")
    lines = itertools.islice(io.StringIO(top, newline=None), 200)
    return _parse(lines, delimiter, quoting=delimiter != "\t")


def usual(counts: Iterable[int]) -> int:
    """The commonest count above zero, and of those the largest."""
    tally = Counter(count for count in counts if count)
    return max(tally, key=lambda count: (tally[count], count), default=0)


def choose_delimiter(path: Path, content: bytes, given: str | None, least: int) -> str:
    """The delimiter that cuts most rows alike, into at least `least` fields."""
    if given is not None:
        by_name = {name: character for character, name in NAMES.items()}
        delimiter = (by_name | {"\\t": "\t"}).get(given.lower(), given)
        if len(delimiter.encode()) != 1 or delimiter in '"\r\n':
            raise JaxkgError(
                f"--data.delimiter={given} must be one character, or one of "
                f"{', '.join(by_name)}."
            )
        return delimiter
    is_csv = ".csv" in path.name.lower()
    if least == 1 and not is_csv:
        return "\t"  # In a plain list, a comma is part of the label.
    agreeing = {}
    for delimiter in NAMES:
        widths = [len(row) for row in first_rows(content, delimiter) if any(row)]
        width = usual(count for count in widths if count > 1)
        fits = width == least if delimiter == " " else width >= least
        if width and fits and 2 * widths.count(width) >= len(widths):
            agreeing[delimiter] = widths.count(width)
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
