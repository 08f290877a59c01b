"""Survival or incidence by group, with bands, censoring marks and numbers at risk."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from cohorta.arrays import Floats, Ints
from cohorta.report.figures import grid_shape, new_figure

_MOST_POINTS = 2000
_MOST_MARKS = 400


@dataclass(frozen=True)
class Panel:
    """For each group, a frame by time of `estimate`, `lower`, `upper` and `censored`. Curves begin at `start`."""

    title: str
    label: str
    start: float
    curves: Mapping[str, pd.DataFrame]
    note: str


def round_times(first: float, last: float) -> Floats:
    ticks = np.asarray(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]).tick_values(first, max(last, first + 1e-9)))
    return ticks[(ticks >= first) & (ticks <= last)]


def draw_group_curves(
    panels: list[Panel], span: tuple[float, float], ticks: Floats, at_risk: Mapping[str, Ints], time_label: str, by: str
) -> Figure:
    rows, columns = grid_shape(len(panels), 2)
    table_height = 0.22 * (len(at_risk) + 1.6)
    with new_figure(0.6 + 5.6 * columns, rows * (3.9 + table_height)) as figure:
        grid = figure.add_gridspec(2 * rows, columns, height_ratios=[3.4, table_height] * rows)
        for index, panel in enumerate(panels):
            row, column = divmod(index, columns)
            axes = figure.add_subplot(grid[2 * row, column])
            colours = _draw_curves(axes, panel, span[0], by if index == 0 else None)
            margin = (span[1] - span[0]) * 0.04 or 1
            axes.set(xlabel=time_label, xticks=ticks, xlim=(span[0] - margin, span[1] + margin / 2))
            table = figure.add_subplot(grid[2 * row + 1, column], xlim=axes.get_xlim(), ylim=(len(at_risk) - 0.5, -0.5))
            for line, (counts, colour) in enumerate(zip(at_risk.values(), colours, strict=True)):
                for time, count in zip(ticks, counts, strict=True):
                    table.text(time, line, f"{count:,}", color=colour, ha="center", va="center", fontsize=9)
            table.set_yticks(range(len(at_risk)), [label[:24] for label in at_risk], fontsize=9)
            table.set_title("Number at risk", loc="left", fontsize=9, fontweight="bold", pad=3)
            table.set_xticks([])
            table.tick_params(length=0, pad=8)
            table.spines[:].set_visible(False)
    return figure


def _draw_curves(axes: Axes, panel: Panel, first: float, legend_title: str | None) -> list[str]:
    lines, top = [], 0.0
    for curve in panel.curves.values():
        marks = _thinned(curve[curve["censored"] > 0], _MOST_MARKS)
        curve = _thinned(curve, _MOST_POINTS)
        times = np.append(first, curve.index)
        estimate, lower, upper = (np.append(panel.start, curve[name]) for name in ("estimate", "lower", "upper"))
        (line,) = axes.step(times, estimate, where="post", linewidth=1.6)
        axes.fill_between(times, lower, upper, step="post", color=line.get_color(), alpha=0.15, linewidth=0)
        axes.plot(marks.index, marks["estimate"], "|", color=line.get_color(), markersize=5, markeredgewidth=0.7)
        lines.append(line)
        top = max(top, np.nanmax(upper), estimate.max())
    axes.set(ylabel=panel.label, ylim=(0, 1.02 if panel.start else min(1.02, max(top, 0.01) * 1.25)))
    axes.set_title(panel.title, loc="left", fontweight="bold")
    axes.set_title(panel.note, loc="right", fontsize=9.5)
    if legend_title is not None and len(lines) > 1:
        place: Any = "lower left" if panel.start else "upper left"
        axes.legend(lines, [label[:40] for label in panel.curves], title=legend_title, loc=place, alignment="left")
    return [str(line.get_color()) for line in lines]


def _thinned(table: pd.DataFrame, most: int) -> pd.DataFrame:
    """No more rows than a figure can show."""
    return table if len(table) <= most else table.iloc[np.linspace(0, len(table) - 1, most).astype(int)]
