"""Reads numbers and dates as people spell them. A date becomes days since 1970.

Each kind has two spellings: a decimal point or comma, and the day or the month first.
Most cells read only one way, and those settle the others of their column.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Float

from jaxkg.data.arrays import flags, indices, numbers, strings
from jaxkg.errors import JaxkgError

Values = Float[np.ndarray, " cells"]  # NaN where a cell is not of the kind.

SPELLINGS = {"number": ("point", "comma"), "date": ("dmy", "mdy")}
FLAGS = {"number": "decimal", "date": "dates"}
_CURRENCY = r"(?:\p{Sc}|USD|EUR|GBP|CHF)"
_TIME = (
    r"^(?P<date>.*?)(?:[T ,]+(?P<hour>\d\d?):(?P<minute>\d\d)(?::[\d.]+)? ?"
    r"(?P<half>[AaPp][Mm])?)?(?: ?(?:Z|UTC|[+-]\d\d:\d\d|\+\d{4}))?$"
)
_DATES = (
    "%Y %m %d|%d %b %Y|%d %B %Y|%b %d %Y|%B %d %Y|%d %b %y|%Y %b %d|%Y %m|%b %Y|%B %Y"
)
_CODE_NAMES = re.compile(
    r"(?i)(?:^|[\W_])(?:id|code|zip|postcode|zipcode|phone|isbn|ean|sku)$|(?-i:[a-z]I[dD])$"
)


@dataclass(frozen=True, eq=False)
class Readings:
    """A column's cells under each of the two spellings of its kind."""

    kind: str
    cells: pa.Array
    by_spelling: tuple[Values, Values]

    @property
    def readable(self) -> np.ndarray:
        return ~np.isnan(np.fmax(*self.by_spelling))

    @property
    def shown(self) -> set[str]:
        """The spellings that some cell can only be in."""
        ours, others = map(np.isnan, self.by_spelling)
        alone = ((~ours & others).any(), (ours & ~others).any())
        return {s for s, some in zip(SPELLINGS[self.kind], alone, strict=True) if some}

    def resolved(
        self, given: str | None, likely: str | None, where: Callable[[int], str]
    ) -> Values:
        """One value a cell. Where the spellings differ, `given` decides, then the
        column's other cells, then `likely`. Failing all, the cell is asked about."""
        first, second = self.by_spelling
        doubts = np.flatnonzero(np.abs(first - second) > 0)
        shown = self.shown
        spelling = given or (likely if not shown else None)
        spelling = spelling or (min(shown) if len(shown) == 1 else None)
        names = SPELLINGS[self.kind]
        if len(doubts) and spelling is None:
            row = int(doubts[0])
            options = (
                f"{spelled(values[row], self.kind)} (--data.{FLAGS[self.kind]}={name})"
                for name, values in zip(names, self.by_spelling, strict=True)
            )
            raise JaxkgError(
                f"{where(row)}: {self.cells[row].as_py()!r} may be "
                f"{' or '.join(options)}. Pass one of these."
            )
        if spelling == names[1]:
            first, second = second, first
        return np.where(np.isnan(first), second, first)


def readings(cells: pa.Array, kind: str) -> Readings:
    if pc.string_is_ascii(cells).false_count:
        plain = strings(pc.utf8_normalize(cells, "NFKC"))
        plain = pc.replace_substring(pc.replace_substring(plain, "−", "-"), "’", "'")
    else:
        plain = cells
    return Readings(kind, cells, (_numbers if kind == "number" else _dates)(plain))


def are_codes(name: str, cells: list[str]) -> bool:
    """Whether digits identify something, as a postcode does, and so have no order."""
    return bool(_CODE_NAMES.search(name)) or any(
        re.fullmatch(r"0\d+", c) for c in cells
    )


def spelled(value: float, kind: str) -> str:
    if kind == "number":
        return f"{value + 0.0:.15g}"
    minute = np.datetime64(round(value * 1440), "m")
    return str(minute).removesuffix("T00:00").replace("T", " ")


def _numbers(cells: pa.Array) -> tuple[Values, Values]:
    if pc.match_substring_regex(cells, r"[^-\d.,]").true_count:
        cells = pc.replace_substring_regex(cells, r"^\((.*)\)$", r"-\1")
        marks = rf"^(-?){_CURRENCY} ?| ?(?:{_CURRENCY}|%)$|^\+"
        cells = pc.replace_substring_regex(cells, marks, r"\1")

    def read(point: str, thousands: str) -> Values:
        mark = f"[{thousands} ']"
        whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{mark}\d{{2,3}})*{mark}\d{{3}})"
        form = rf"^-?(?:{whole}(?:[{point}]\d*)?|[{point}]\d+)(?:[eE][-+]?\d+)?$"
        fits = flags(pc.match_substring_regex(cells, form))
        digits = cells.take(indices(np.flatnonzero(fits)))
        for old, new in ((thousands, ""), (" ", ""), ("'", ""), (point, ".")):
            digits = pc.replace_substring(digits, old, new)
        values = np.full(len(cells), np.nan)
        values[fits] = digits.cast(pa.float64()).to_numpy()
        return np.where(np.isinf(values), np.nan, values)

    return read(".", ","), read(",", ".")


def _dates(cells: pa.Array) -> tuple[Values, Values]:
    import pandas as pd

    parts = pc.extract_regex(cells, "(?s)" + _TIME)
    hours, minutes = (
        numbers(pc.utf8_lpad(parts.field(name), 1, "0")) for name in ("hour", "minute")
    )
    half = pc.utf8_lower(parts.field("half"))
    is_am, is_pm = (flags(pc.starts_with(half, letter)) for letter in "ap")
    hours = np.where(is_am | is_pm, hours % 12 + 12 * is_pm, hours)

    coded = pc.dictionary_encode(parts.field("date"))
    given = coded.dictionary.to_pandas()
    words = given.str.replace(r"(\d)(?:st|nd|rd|th)\b", r"\1", regex=True)
    words = words.str.replace(r"[-/., ]+", " ", regex=True).str.strip()

    def read(forms: str, usable: pd.Series) -> Values:
        days = np.full(len(words), np.nan)
        for form in forms.split("|"):
            rows = np.flatnonzero(np.isnan(days) & usable)
            dates = pd.to_datetime(words.iloc[rows], format=form, errors="coerce")
            since = dates.to_numpy("datetime64[s]") - np.datetime64(0, "s")
            days[rows] = since / np.timedelta64(1, "D")
        return days

    # 1.2.10 is a version, and no one writes the month first between full stops.
    is_date = ~given.str.fullmatch(r"\d\.\d+\.\d\d?|\d+\.\d\.\d\d?")
    sure = read(_DATES, is_date)
    day_first = read("%d %m %Y|%d %m %y", is_date & np.isnan(sure))
    dotted = given.str.contains(".", regex=False)
    month_first = read("%m %d %Y|%m %d %y", ~dotted & np.isnan(sure))
    first, second = (
        np.fmax(sure, days)[numbers(coded.indices)] + (60 * hours + minutes) / 1440
        for days in (day_first, month_first)
    )
    return first, second
