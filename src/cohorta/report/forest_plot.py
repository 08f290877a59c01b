"""A forest plot of ratios with their intervals."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from cohorta.report.figures import COLOURS, label_rows, new_figure
from cohorta.report.numbers import p_value, ratio_interval

_MOST_TERMS = 60
_WIDEST = (1 / 50, 50)


def draw_forest_plot(panels: Mapping[str, pd.DataFrame], ratio_name: str, level: float) -> Figure:
    """A panel for each titled frame of `ratio`, `lower`, `upper` and `p` by term; past 60 terms, the strongest."""
    shown = {title: _strongest(table) for title, table in panels.items()}
    heights = [max(len(table), 1) + 3.5 for table in shown.values()]
    with new_figure(8.5, 0.26 * sum(heights) + 0.2) as figure:
        grid = figure.subplots(len(shown), 2, squeeze=False, height_ratios=heights, width_ratios=(3, 2.2))
        for (title, table), (axes, text) in zip(shown.items(), grid, strict=True):
            cut = f" (the strongest {len(table)} of {len(panels[title]):,} terms)" * (len(table) < len(panels[title]))
            _draw_intervals(axes, table)
            axes.set_title(title + cut, loc="left", fontweight="bold")
            axes.set_xlabel(f"{ratio_name} (log scale)")
            text.set(ylim=axes.get_ylim())
            text.set_axis_off()
            text.set_title(f"Ratio ({level:.0%} interval)", loc="left", fontsize=10)
            text.set_title("p", loc="right", fontsize=10)
            for row, (ratio, lower, upper, p) in enumerate(table[["ratio", "lower", "upper", "p"]].to_numpy()):
                text.text(0, row, ratio_interval(ratio, lower, upper), va="center")
                text.text(1, row, p_value(p), va="center", ha="right")
    return figure


def _strongest(table: pd.DataFrame) -> pd.DataFrame:
    if len(table) <= _MOST_TERMS:
        return table
    strength = table["z"].abs().fillna(np.abs(np.log(table["ratio"])))
    return table.iloc[np.sort(np.argsort(-strength.to_numpy())[:_MOST_TERMS])]


def _draw_intervals(axes: Axes, table: pd.DataFrame) -> None:
    rows = np.arange(len(table))
    ratio, lower, upper = (table[name].clip(*_WIDEST).to_numpy() for name in ("ratio", "lower", "upper"))
    axes.axvline(1, color="0.5", linewidth=0.8)
    axes.hlines(rows, lower, upper, color=COLOURS[0])
    axes.plot(np.where(table["ratio"].between(*_WIDEST), ratio, np.nan), rows, "s", markersize=4.5)
    for cut, edge, marker in ((table["lower"] < _WIDEST[0], 0, "<"), (table["upper"] > _WIDEST[1], 1, ">")):
        axes.plot(np.full(cut.sum(), _WIDEST[edge]), rows[cut], marker, color=COLOURS[0], markersize=4.5)
    low, high = np.nanmin([0.5, *lower, *ratio]) / 1.15, np.nanmax([2, *upper, *ratio]) * 1.15
    axes.set(xscale="log", xlim=(low, high), ylim=(max(len(table), 1) - 0.4, -0.6))
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 150 else (1,)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    label_rows(axes, table.index)
