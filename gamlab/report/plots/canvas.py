"""Figures, axes and text in one style, set on each artist so that rcParams stay as they are."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import ceil
from textwrap import fill
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.transforms import offset_copy

from gamlab.arrays import Array
from gamlab.data.columns import Column
from gamlab.errors import GamlabError
from gamlab.figures import new_figure

#: Okabe and Ito's colours, which stay distinct under colour blindness, and dashes for print in grey.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
DASHES = ("-", (0, (5, 1.5)), (0, (5, 1.2, 1, 1.2)), (0, (1.2, 1.2)))
MARKERS = "os^Dv<>P"
INK, FAINT = "0.2", "0.6"
LABEL_SIZE, TICK_SIZE = 9, 8
MAX_PANELS = 48
#: About how many small characters fit across a panel.
LINE = 42

_PANEL_INCHES = (3.4, 2.8)
#: Measuring and drawing tick labels is most of a figure's cost.
_TICK_STEPS = 6


class Panel(NamedTuple):
    """Something to draw on one set of axes."""

    draw: Callable[[Any], None]
    projection: str | None = None


def compose(panels: Sequence[Panel], ax: Any) -> Figure:
    """Draw the panels on the user's axes, or on a new figure."""
    axes = _new_axes(panels) if ax is None else _given_axes(panels, ax)
    for panel, own in zip(panels, axes, strict=True):
        own.tick_params(labelsize=TICK_SIZE, color=INK, width=0.6, length=3)
        if panel.projection is None:
            own.spines[["top", "right"]].set_visible(False)
            own.spines[:].set(linewidth=0.6, edgecolor=INK)
        panel.draw(own)
    return axes[0].figure.figure


def check_panel_count(count: int) -> None:
    if not count:
        raise GamlabError("The model has no term to plot.")
    if count > MAX_PANELS:
        raise GamlabError(
            f"The figure needs {count:,} panels; the limit is {MAX_PANELS}. Choose some with terms= or at=."
        )


def _new_axes(panels: Sequence[Panel]) -> list[Any]:
    count = len(panels)
    check_panel_count(count)
    columns = count if count < 4 else 2 if count == 4 else 3 if count < 13 else 4
    rows, zoom = ceil(count / columns), 1.3 if count == 1 else 1
    inches = (zoom * columns * _PANEL_INCHES[0], zoom * rows * _PANEL_INCHES[1])
    layout = ConstrainedLayoutEngine(w_pad=0.08, h_pad=0.07)
    figure = new_figure(layout, figsize=inches)
    axes = [
        figure.add_subplot(rows, columns, i + 1, projection=one.projection) for i, one in enumerate(panels)
    ]
    for ax in axes:
        ax.locator_params(nbins=_TICK_STEPS)
    return axes


def _given_axes(panels: Sequence[Panel], ax: Any) -> list[Any]:
    axes = list(np.ravel(ax))
    if not all(isinstance(one, plt.Axes) for one in axes):
        raise GamlabError(f"ax= takes matplotlib axes, or a list of them, not {type(ax).__name__}.")
    check_panel_count(len(panels))
    if len(axes) < len(panels):
        raise GamlabError(
            f"The figure has {len(panels)} panels, but ax= holds {len(axes)}. Pass more axes, or draw less."
        )
    for panel, own in zip(panels, axes, strict=False):
        if (panel.projection == "3d") != (own.name == "3d"):
            raise GamlabError('Surfaces under surface="3d", and only they, need axes with projection="3d".')
    return axes[: len(panels)]


def literal(text: object, width: int = 40) -> str:
    """The user's words, wrapped, and safe from being read as mathematics."""
    return "\n".join(fill(line, width, max_lines=3) for line in str(text).split("\n")).replace("$", r"\$")


def short(text: object, width: int = 20) -> str:
    """A level's name, cut to fit beside a tick or in a legend."""
    words = " ".join(str(text).split())
    return literal(words if len(words) <= width else f"{words[: width - 1]}…")


def label(ax: Any, title: str = "", x: str = "", y: str = "") -> None:
    ax.set_title(literal(title), loc="left", fontsize=LABEL_SIZE)
    ax.set_xlabel(literal(x), fontsize=LABEL_SIZE)
    ax.set_ylabel(literal(y, 32), fontsize=LABEL_SIZE)
    for axis in (ax.xaxis, ax.yaxis):
        axis.get_offset_text().set_fontsize(TICK_SIZE)


def axis_label(axis: Column) -> str:
    return f"{axis.name} (days)" if axis.kind == "timedelta" else axis.name


def positions(axis: Column, values: Array) -> Array:
    """Numbers as matplotlib takes them, which for dates is as dates."""
    return axis.restore(values) if axis.kind == "datetime" else values


def mark_dates(drawn: Any, axis: Column, most: int = 7) -> None:
    """Give a matplotlib axis short date labels, if it shows dates."""
    if axis.kind == "datetime":
        drawn.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=most))
        drawn.set_major_formatter(ConciseDateFormatter(locator))


def legend(ax: Any, handles: list[Any], names: list[str], title: str) -> None:
    """A legend that hides no data: one line under the panel's title, or beside the axes if it is long."""
    names, title = [short(name) for name in names], short(title)
    style: dict[str, Any] = {
        "fontsize": TICK_SIZE,
        "frameon": False,
        "handletextpad": 0.4,
        "borderpad": 0,
        "borderaxespad": 0.3,
    }
    if len(title) + sum(len(name) + 6 for name in names) <= LINE:
        handles, names = [Line2D([], [], linestyle="none"), *handles], [f"{title}:", *names]
        style |= {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": len(names), "columnspacing": 0.9}
        ax.set_title(ax.get_title("left"), loc="left", fontsize=LABEL_SIZE, pad=16)
    else:
        style |= {
            "loc": "center left",
            "bbox_to_anchor": (1, 0.5),
            "title": title,
            "title_fontsize": TICK_SIZE,
        }
    box = ax.legend(handles, [" "] * len(names), **style)
    # Given as labels, names that start with an underscore would be left out.
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set_text(name)
    if "ncols" in style:
        # The heading has no handle, so it and the rest move over the room left for one.
        box.set_bbox_to_anchor(
            (0, 1), offset_copy(ax.transAxes, ax.figure.figure, -2.7 * TICK_SIZE, 0, "points")
        )


def scatter(ax: Any, x: Array, y: Array, colour: Any = FAINT, total: int = 0) -> None:
    """Points that are smaller and fainter, the more of them the panel has in `total`."""
    crowding = np.clip(np.sqrt((total or len(x)) / 150), 1, 4)
    ax.scatter(x, y, s=12 / crowding, color=colour, alpha=0.75 / crowding**0.6, linewidths=0, zorder=1.5)


def zero_line(ax: Any) -> None:
    ax.axhline(0, color=FAINT, linewidth=0.6, zorder=0.5)
