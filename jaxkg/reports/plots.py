"""Charts, as SVG images to place inside a page."""

import base64
import contextlib
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import EngFormatter, MaxNLocator, NullFormatter

from jaxkg.reports.tables import printable

# Okabe and Ito's colours, which stay distinct to colour-blind eyes.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#7a6a00")
_STYLE = {
    # Text stays text, for the browser's fonts to draw in any script, and `$` is a `$`.
    "svg.fonttype": "none",
    "text.parse_math": False,
    "svg.hashsalt": "jaxkg",  # The same runs give the same page.
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.axisbelow": True,
    "grid.color": "#e5e5e5",
    "legend.frameon": False,
}
_SLANT: Any = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}

# For each run or series, its value at each place along the axis.
Series = Mapping[str, Mapping[str, float]]
# At each place, a mean and half the width of its interval.
Estimates = Mapping[str, tuple[float, float]]


@dataclass
class Chart:
    title: str
    source: str = ""  # A data URI.


def curves(title: str, series: Mapping[str, Mapping[int, float]]) -> Chart:
    with _drawing(title, list(series)) as (chart, axes):
        for points in series.values():
            marker = "o" if len(points) <= 30 else ""
            axes.plot(list(points), list(points.values()), marker=marker, markersize=3)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.set_xlabel("Epoch")
        axes.grid(axis="y")
    return chart


def columns(
    title: str, label: str, groups: Sequence[str], series: Series, *, log: bool = False
) -> Chart:
    with _drawing(title, list(series)) as (chart, axes):
        for places, values, width in _bars(groups, series):
            axes.bar(places, values, width)
        if log:
            axes.set_yscale("log")
            axes.set_ylim(bottom=1)
            axes.yaxis.set_major_formatter(EngFormatter(sep=""))
            axes.yaxis.set_minor_formatter(NullFormatter())
        slant = _SLANT if len(groups) > 6 else {}
        axes.set_xticks(range(len(groups)), groups, **slant)
        axes.set_xlabel(label)
        axes.grid(axis="y")
    return chart


def bars(title: str, groups: Mapping[str, str], series: Series) -> Chart:
    """Horizontal, for values from 0 to 1 with long labels: those of `groups`."""
    height = 1.3 + len(groups) * (0.14 + 0.09 * len(series))
    with _drawing(title, list(series), (10, height)) as (chart, axes):
        for places, values, width in _bars(list(groups), series):
            axes.barh(places, values, width)
        axes.set_yticks(range(len(groups)), [printable(g, 56) for g in groups.values()])
        axes.set(xlim=(0, 1), ylim=(len(groups) - 0.5, -0.5))
        axes.grid(axis="x")
    return chart


def intervals(
    title: str,
    label: str,
    places: Sequence[str],
    series: Mapping[str, Estimates],
    joined: bool,
) -> Chart:
    """Evenly spaced, since a grid's values are seldom on one scale."""
    with _drawing(title, list(series)) as (chart, axes):
        for number, points in enumerate(series.values()):
            means, spreads = np.transpose([points.get(p, (np.nan, 0)) for p in places])
            across = np.arange(len(places)) + 0.08 * (number - (len(series) - 1) / 2)
            style = "o-" if joined else "o"
            axes.errorbar(across, means, spreads, fmt=style, markersize=4, capsize=3)
        names = [printable(place, 20) for place in places]
        slant = _SLANT if sum(map(len, names)) > 40 else {}
        axes.set_xticks(range(len(places)), names, **slant)
        axes.set(xlabel=printable(label, 60), xlim=(-0.4, len(places) - 0.6))
        axes.grid(axis="y")
    return chart


def gaps(title: str, estimates: Estimates) -> Chart:
    """Differences with their intervals, one above another, against a line at zero."""
    count = len(estimates)
    with _drawing(title, [], (10, 1 + 0.27 * count)) as (chart, axes):
        means, spreads = np.transpose(list(estimates.values()))
        axes.axvline(0, color="#555555", linewidth=1)
        axes.errorbar(means, range(count), xerr=spreads, fmt="o", capsize=3)
        axes.set_yticks(range(count), [printable(name, 56) for name in estimates])
        axes.set_ylim(count - 0.5, -0.5)
        axes.grid(axis="x")
    return chart


def reliability(points: Sequence[tuple[float, float, float]]) -> Chart:
    """Stated chances against observed ones, with their standard errors."""
    with _drawing("Stated against observed precision", [], (4.6, 4.2)) as (chart, axes):
        stated, observed, errors = np.transpose(points)
        axes.plot([0, 1], [0, 1], color="#999999", linewidth=1)
        axes.errorbar(stated, observed, errors, fmt="o-", capsize=3, clip_on=True)
        axes.set(xlim=(0, 1.03), ylim=(0, 1.03), xlabel="Stated", ylabel="Observed")
        axes.grid()
    return chart


def scatter(title: str, values: Sequence[Any], scores: Sequence[float]) -> Chart:
    """Of numbers, on a logarithmic scale if they span a decade, or of names."""
    with _drawing(title, []) as (chart, axes):
        if isinstance(values[0], str):
            values = [printable(value, 20) for value in values]
        elif 0 < 10 * min(values) <= max(values):
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter("{x:g}")
            axes.xaxis.set_minor_formatter(NullFormatter())
        axes.plot(values, scores, "o", alpha=0.8)
        axes.margins(x=0.1)
        axes.grid(axis="y")
    return chart


def _bars(
    groups: Sequence[str], series: Series
) -> Iterator[tuple[np.ndarray, list[float], float]]:
    width = 0.8 / len(series)
    for number, values in enumerate(series.values()):
        places = np.arange(len(groups)) - 0.4 + (number + 0.5) * width
        yield places, [values.get(group, np.nan) for group in groups], width


@contextlib.contextmanager
def _drawing(
    title: str, names: Sequence[str], size: tuple[float, float] = (5, 3.4)
) -> Iterator[tuple[Chart, Axes]]:
    """Yields axes to draw a series on for each name, and then fills the chart."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does")
        figure, chart = Figure(size, layout="constrained"), Chart(title)
        axes = figure.add_subplot(title=title)
        yield chart, axes
        if len(names) > 1:
            # The space keeps a name that starts with "_" from being left out.
            labels = [f" {printable(name, 28)}" for name in names]
            drawn: Any = axes.containers or axes.lines
            across = max(1, int(size[0] * 11) // (max(map(len, labels)) + 6))
            figure.legend(drawn, labels, loc="outside lower center", ncols=across)
        image = io.BytesIO()
        figure.savefig(image, format="svg", metadata={"Date": None})
    encoded = base64.b64encode(image.getvalue()).decode()
    chart.source = f"data:image/svg+xml;base64,{encoded}"
