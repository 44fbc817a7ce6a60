"""Draws a plot record as SVG. Only this file needs matplotlib."""

import io
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from ..formats.jsonl import Record
from ..terminal import printable

# Okabe and Ito's, which stay apart with colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9")
FIXED = {"scap": 0, "stock": 1, "libnids": 1, "spd": 2, "tuned": 3}
MARKERS = "os^Dvx"
MOST_MARKED_POINTS = 25
SETTINGS: Any = {
    "font.size": 9,
    "text.parse_math": False,  # a dollar sign stays one
    "svg.fonttype": "none",
    "svg.hashsalt": "scap",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
}


def draw(plot: Record) -> str:
    with rc_context(SETTINGS):
        figure = Figure(figsize=(4.8, 3.1), layout="constrained")
        axes = figure.add_subplot()
        points = [point for series in plot["series"].values() for point in series]
        places = list(dict.fromkeys(point["x"] for point in points))
        if len(places) == 1 or isinstance(places[0], str):
            _bars(axes, plot, places)
        else:
            _lines(axes, plot, max(point["max"] for point in points))
        axes.set_title(printable(plot["title"]), loc="left")
        axes.grid(alpha=0.25)
        if len(plot["series"]) > 1:
            figure.legend(frameon=False, loc="outside lower center", ncols=4)
        svg = io.StringIO()
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return svg.getvalue()


def _styles(plot: Record) -> dict[str, int]:
    """A capture has the same colour in every plot."""
    taken = {FIXED.get(name) for name in plot["series"]}
    free = [index for index in range(len(COLOURS)) if index not in taken]
    others = [name for name in plot["series"] if name not in FIXED]
    return FIXED | {name: free[index % len(free)] for index, name in enumerate(others)}


def _ranges(points: list[Record]) -> list[list[float]]:
    return [[abs(point[end] - point["median"]) for point in points] for end in ("min", "max")]


def _lines(axes: Axes, plot: Record, highest: float) -> None:
    styles = _styles(plot)
    for name, unsorted in plot["series"].items():
        points = sorted(unsorted, key=lambda point: point["x"])
        axes.errorbar(
            [point["x"] for point in points],
            [point["median"] for point in points],
            yerr=_ranges(points) if any(point["runs"] > 1 for point in points) else None,
            label=printable(name),
            color=COLOURS[styles[name]],
            marker=MARKERS[styles[name]] if len(points) <= MOST_MARKED_POINTS else "",
            markerfacecolor="none",
            capsize=2,
        )
    for letter, axis, set_scale in (
        ("x", axes.xaxis, axes.set_xscale),
        ("y", axes.yaxis, axes.set_yscale),
    ):
        if letter in plot["log"]:
            set_scale("log")
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
            axis.set_minor_formatter(NullFormatter())
    if "y" not in plot["log"]:
        axes.set_ylim(-0.03 * (highest or 1), 1.06 * (highest or 1))
    axes.set(xlabel=printable(plot["x"]), ylabel=printable(plot["y"]))


def _bars(axes: Axes, plot: Record, categories: list[str | float]) -> None:
    styles, height = _styles(plot), 0.8 / len(plot["series"])
    for index, (name, points) in enumerate(plot["series"].items()):
        places = [categories.index(point["x"]) - 0.4 + (index + 0.5) * height for point in points]
        bars = axes.barh(
            places,
            [point["median"] for point in points],
            height,
            xerr=_ranges(points),
            label=printable(name),
            color=COLOURS[styles[name]],
        )
        axes.bar_label(bars, fmt="%.3g", padding=2)
    axes.set_yticks(range(len(categories)), [printable(str(name)) for name in categories])
    if not isinstance(categories[0], str):
        axes.set_ylabel(printable(plot["x"]))
    axes.invert_yaxis()
    axes.margins(x=0.12)
    axes.set_xlim(left=0)
    axes.set_xlabel(printable(plot["y"]))
