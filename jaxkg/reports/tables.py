"""Titled tables for people, the same in a terminal, a notebook and a page."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from markupsafe import Markup
from tabulate import tabulate

_HEADINGS = {"mrr": "MRR", "macro_f1": "Macro-F1", "self_loops": "Self-loops"}
_HEADINGS |= {"auroc": "AUROC", "mrr_low": "MRR from", "mrr_high": "MRR to"}
_LONGEST = 400
_IRI = re.compile(r"https?://\S*([/#][^/#\s]+)")


def printable(text: str, longest: int = _LONGEST) -> str:
    """Spells out what would not show or would steer a terminal, and shortens.

    A long IRI keeps its last part; other long text loses its middle.
    """
    if len(text) > longest and (iri := _IRI.fullmatch(text)):
        text = f"…{iri[1]}"
    if len(text) > longest:
        text = f"{text[: longest // 4]}…{text[-(longest * 3 // 4 - 1) :]}"
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def heading(name: str) -> str:
    return _HEADINGS.get(name, name.replace("_", " ").capitalize())


def headed(rows: Any) -> list[dict[str, Any]]:
    """Rows whose keys are field names, with headings in their place."""
    return [{heading(name): value for name, value in row.items()} for row in rows]


@dataclass(frozen=True)
class Table:
    """A column that is empty in every row is left out."""

    title: str
    rows: Sequence[Mapping[str, Any]]
    note: str = ""

    def text(self) -> str:
        parts = (self.title, self._render("simple"), self.note)
        return "\n".join(filter(None, parts))

    def __html__(self) -> Markup:
        parts = [
            ("<h3>{}</h3>", self.title),
            ('<div class="table">{}</div>', Markup(self._render("html"))),
            ('<p class="note">{}</p>', Markup("<br>").join(self.note.splitlines())),
        ]
        return Markup().join(Markup(tag).format(part) for tag, part in parts if part)

    def _render(self, style: str) -> str:
        names = dict.fromkeys(name for row in self.rows for name in row)
        columns = {name: [row.get(name) for row in self.rows] for name in names}
        columns = {n: c for n, c in columns.items() if any(v is not None for v in c)}
        if not columns:
            return ""
        # Cells are formatted here, so that a label such as 007 stays as it is.
        return tabulate(
            list(zip(*(map(_cell, c) for c in columns.values()), strict=True)),
            list(map(printable, columns)),
            style,
            disable_numparse=True,
            colalign=[
                "right" if any(isinstance(v, int | float) for v in column) else "left"
                for column in columns.values()
            ],
        )


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4f}" if abs(value) <= 1 else f"{value:,.2f}"
    if isinstance(value, int):
        return f"{value:,}"
    return "" if value is None else printable(str(value))
