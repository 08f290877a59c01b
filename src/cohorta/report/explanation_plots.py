"""Importance, effect curves, and one patient's curve and drivers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from cohorta.arrays import Floats
from cohorta.report.figures import COLOURS, grid_shape, label_rows, new_figure, risk_axis_top

_MOST_BARS = 20
_MOST_LEVELS = 12


def draw_importance(importance: pd.Series, sage: pd.DataFrame | None) -> Figure:
    """The largest twenty, and beside them their `sage` and its `se`, if there is such a frame."""
    top = importance.iloc[:_MOST_BARS]
    with new_figure(8.5 if sage is not None else 6.5, 0.9 + 0.28 * len(top)) as figure:
        panels = figure.subplots(1, 1 if sage is None else 2, sharey=True, squeeze=False)[0]
        _bars(panels[0], top.index, 100 * top.to_numpy(), color=COLOURS[0])
        panels[0].set_xlabel("Mean shift in risk (percentage points)")
        if sage is not None:
            own = sage.loc[top.index]
            _bars(panels[1], top.index, own["sage"].to_numpy(), color=COLOURS[2], xerr=1.96 * own["se"].to_numpy())
            panels[1].set_xlabel("Gain in Brier score (SAGE), with 95% interval")
            panels[1].locator_params(axis="x", nbins=5)
    return figure


def draw_effects(effects: Sequence[pd.DataFrame], subject: str) -> Figure:
    """A panel for each frame of `risk`, `p10` and `p90` by a column's values."""
    rows, columns = grid_shape(len(effects))
    with new_figure(0.6 + 2.9 * columns, 0.4 + 2.5 * rows) as figure:
        top = risk_axis_top(effect["p90"].max() for effect in effects)
        for index, effect in enumerate(effects, start=1):
            axes = figure.add_subplot(rows, columns, index, ylim=(0, top), xlabel=str(effect.index.name)[:40])
            if effect.index.dtype.kind in "fM" and len(effect) > 2:
                axes.fill_between(effect.index, effect["p10"], effect["p90"], alpha=0.18, linewidth=0)
                axes.plot(effect.index, effect["risk"])
                axes.tick_params(axis="x", labelrotation=30 * (effect.index.dtype.kind == "M"))
            else:
                _levels(axes, effect.nlargest(_MOST_LEVELS, "risk") if len(effect) > _MOST_LEVELS else effect)
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        figure.suptitle(f"Predicted {subject} (an association)", fontsize=10)
    return figure


def draw_patient(
    times: Floats, panels: Sequence[tuple[str, Floats]], level: float, time_label: str, cohort_label: str
) -> Figure:
    """A panel for each titled set of the patient's risk, its lower and upper edge, and the cohort's risk."""
    rows, columns = grid_shape(len(panels))
    with new_figure(8.5, 0.4 + (2.5 if rows == 1 else 1.7) * rows) as figure:
        top = risk_axis_top(float(np.max(curves)) for _, curves in panels)
        for index, (title, (risk, lower, upper, cohort)) in enumerate(panels, start=1):
            axes = figure.add_subplot(rows, columns, index, xlim=(times[0], times[-1]), ylim=(0, top))
            axes.plot(times, risk, linewidth=2, label="This patient")
            axes.fill_between(times, lower, upper, alpha=0.2, linewidth=0, label=f"{100 * level:g}% band")
            axes.plot(times, cohort, "--", color="0.3", linewidth=1.3, label=cohort_label)
            axes.set(title=title, xlabel=time_label)
            axes.yaxis.set_major_formatter(PercentFormatter(1))
            axes.grid(axis="y", color="0.92")
        figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
    return figure


def draw_drivers(shifts: pd.Series) -> Figure:
    """Shapley values in units of risk, by label."""
    with new_figure(8.5, 0.6 + 0.24 * len(shifts)) as figure:
        axes, points = figure.add_subplot(), 100 * shifts.to_numpy()
        bars = _bars(axes, shifts.index, points, color=np.where(points > 0, COLOURS[1], COLOURS[0]))
        axes.bar_label(bars, [f"{value:+.1f}" for value in points], padding=3, fontsize=9)
        reach = 1.2 * max(np.abs(points).max(), 0.1)
        axes.set(xlim=(-reach, reach), xlabel="← lower risk        percentage points        higher risk →")
    return figure


def _bars(axes: Axes, labels: Sequence[object], values: Floats, **style: Any) -> Any:
    bars = axes.barh(np.arange(len(values)), values, height=0.68, **style)
    axes.axvline(0, color="0.4", linewidth=0.8)
    label_rows(axes, labels)
    axes.set_ylim(len(values) - 0.5, -0.5)
    return bars


def _levels(axes: Axes, effect: pd.DataFrame) -> None:
    places = np.arange(len(effect))
    labels = [f"{label:g}" if isinstance(label, float) else str(label)[:14] for label in effect.index]
    axes.vlines(places, effect["p10"], effect["p90"], color=COLOURS[0], alpha=0.18, linewidth=10)
    axes.plot(places, effect["risk"], "o")
    crowded = sum(map(len, labels)) > 24
    axes.set_xticks(places, labels, rotation=40 * crowded, ha="right" if crowded else "center")
    axes.set_xlim(-0.6, len(effect) - 0.4)
