"""Charts as data, and drawing them with matplotlib."""

import io
import math
import textwrap
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import pandas as pd
from matplotlib import colormaps, style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter

from orchestrator.output import for_terminal

# Okabe and Ito's colours, which people with any common colour blindness can tell apart.
_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]
_MARKERS = "osD^vph*"
GREY = "#6b7280"
_WIDTH = 7.2  # inches: across a journal's page
_LEGEND = 110  # characters across
_STYLE = {
    "text.parse_math": False,
    "font.size": 8,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial", "sans-serif"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "figure.constrained_layout.wspace": 0.06,
    "figure.constrained_layout.hspace": 0.04,
    "grid.color": "#eceef1",
    "legend.frameon": False,
    "legend.handletextpad": 0.4,
    "lines.linewidth": 1.2,
    "lines.markersize": 5,
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "svg.fonttype": "none",
    "svg.hashsalt": "drgctl",  # the same chart gives the same file
}


class Look(NamedTuple):
    colour: str
    marker: str = ""


def category(number: int) -> Look:
    return Look(_COLOURS[number % len(_COLOURS)], _MARKERS[number % len(_MARKERS)])


def shades(count: int) -> list[Look]:
    """For lines that have an order."""
    if count < len(_COLOURS):
        return [Look(colour) for colour in _COLOURS[:count]]
    return [Look(to_hex(colormaps["viridis"](0.9 * i / (count - 1)))) for i in range(count)]


class Rule(NamedTuple):
    """A level to compare with, across the panel."""

    label: str
    axis: Literal["x", "y"]
    at: float
    dashes: str = "--"


@dataclass(frozen=True)
class Panel:
    x: str
    y: str
    points: pd.DataFrame  # series, x and y, and perhaps low and high: the score's interval
    rules: list[Rule] = field(default_factory=list)
    rows: Sequence[str] = ()  # names down the y axis; the scores then run along x
    joined: bool = False
    y_range: tuple[float, float] | None = None  # what lies beyond is cut off
    log_x: bool = False
    x_names: Sequence[str] = ()  # of the places 0, 1, ... along x


@dataclass(frozen=True)
class Chart:
    caption: str
    panels: list[Panel]
    looks: Mapping[str, Look]  # by series, in the order of the legend


class Drawing(NamedTuple):
    caption: str
    svg: bytes
    pdf: bytes


def draw(chart: Chart) -> Drawing:
    """The user's own matplotlib settings are ignored: they could pass names to LaTeX."""
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        # The SVG keeps text as text, so its viewer finds a font for any script.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = _figure(chart.panels, chart.looks)
        svg, pdf = io.BytesIO(), io.BytesIO()
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
        figure.set_layout_engine("none")  # laying out takes longer than drawing
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Drawing(chart.caption, svg.getvalue(), pdf.getvalue())


def _figure(panels: list[Panel], looks: Mapping[str, Look]) -> Figure:
    across = 2 if len(panels) == 4 else min(len(panels), 3)
    down = math.ceil(len(panels) / across)
    figure = Figure(layout="constrained")
    handles: dict[str, Artist] = {}
    for number, panel in enumerate(panels, 1):
        axes = figure.add_subplot(down, across, number)
        handles |= _plot(axes, panel, looks)
    lines = 0
    if any(handles):
        labels = [_label(label) for label in handles]
        widest = max(len(line) for label in labels for line in label.splitlines())
        columns = (
            len(labels) if sum(len(t) + 8 for t in labels) < _LEGEND else _LEGEND // (widest + 8)
        )
        lines = math.ceil(len(labels) / columns) * max(label.count("\n") + 1 for label in labels)
        figure.legend(list(handles.values()), labels, loc="outside upper center", ncols=columns)
    rows = [_label(row).count("\n") + 1 for row in panels[0].rows]
    height = 0.6 + len(rows) * (0.06 + 0.13 * max(rows)) if rows else 0.3 + 2.0 * down
    figure.set_size_inches(_WIDTH, height + 0.18 * lines)
    return figure


def _plot(axes: Axes, panel: Panel, looks: Mapping[str, Look]) -> dict[str, Artist]:
    """Returns what the legend shows, by label."""
    handles: dict[str, Artist] = {}
    line: dict[str, Any] = {
        "linestyle": "-" if panel.joined else "",
        "clip_on": bool(panel.y_range),
    }
    for label, (colour, marker) in looks.items():
        points = panel.points[panel.points.series == label]
        if points.empty:
            continue
        marker = marker or ("o" if len(points) == 1 else "")
        (handles[label],) = axes.plot(
            points.x, points.y, color=colour, marker=marker, mec="white", mew=0.4, **line
        )
        if "low" in points:
            draw_bars, at = (axes.hlines, points.y) if panel.rows else (axes.vlines, points.x)
            draw_bars(at, points.low, points.high, color=colour, linewidth=1.1, alpha=0.55)
    if panel.y_range:
        low, high = panel.y_range
        margin = (high - low) / 20 or high / 20
        axes.set_ylim(low - margin, high + 3 * margin)
    for rule in panel.rules:
        draw_rule = axes.axvline if rule.axis == "x" else axes.axhline
        handles[rule.label] = draw_rule(rule.at, color=GREY, linewidth=1, linestyle=rule.dashes)
    axes.set(xlabel=_label(panel.x), ylabel=_label(panel.y))
    if panel.log_x:
        axes.set_xscale("log")
        axes.xaxis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
    elif panel.x_names:
        axes.set_xticks(range(len(panel.x_names)), map(_label, panel.x_names))
        axes.set_xlim(-0.5, len(panel.x_names) - 0.5)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    if panel.rows:
        axes.set_yticks(range(len(panel.rows)), map(_label, panel.rows))
        axes.set_ylim(len(panel.rows) - 0.4, -0.6)
    else:
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    return handles


def _label(text: str) -> str:
    return textwrap.fill(for_terminal(text), 46, max_lines=3, placeholder="…")
