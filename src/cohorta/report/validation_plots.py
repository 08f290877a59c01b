"""Calibration, decision curves and risk groups, for several models at once."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from cohorta.arrays import Floats
from cohorta.report.figures import COLOURS, grid_shape, new_figure, risk_axis_top
from cohorta.report.numbers import p_clause

THIRDS = ("Lowest third", "Middle third", "Highest third")
_THIRD_COLOURS = dict(zip(THIRDS, (COLOURS[0], COLOURS[7], COLOURS[1]), strict=True))


def _from_zero(curve: pd.Series) -> tuple[Floats, Floats]:
    return np.append(0, curve.index), np.append(0, curve)


def _percent(share: float, position: float) -> str:
    return f"{100 * share:.3g}%"


def draw_calibration(models: Mapping[str, pd.DataFrame]) -> Figure:
    """A panel for each model's frame of `predicted`, `observed`, `lower` and `upper`."""
    rows, columns = grid_shape(len(models), 4 if len(models) > 6 or len(models) == 4 else 3)
    top = risk_axis_top(table[["predicted", "upper"]].max(axis=None) for table in models.values())
    with new_figure(2.45 * columns + 0.4, 2.6 * rows + 0.3) as figure:
        for index, (name, table) in enumerate(models.items()):
            axes = figure.add_subplot(
                rows, columns, index + 1, aspect="equal", xlim=(0, top), ylim=(0, top), title=name
            )
            colour = COLOURS[index % len(COLOURS)]
            axes.plot([0, top], [0, top], color="0.6", linestyle="--", linewidth=1)
            axes.vlines(table["predicted"], table["lower"], table["upper"], color=colour, linewidth=1)
            axes.plot(table["predicted"], table["observed"], "o", color=colour, markersize=4.5, clip_on=False)
            axes.xaxis.set_major_formatter(_percent)
            axes.yaxis.set_major_formatter(_percent)
            axes.locator_params(nbins=4)
        figure.supxlabel("Predicted risk", fontsize=10)
        figure.supylabel("Observed risk", fontsize=10)
    return figure


def draw_decision_curves(models: Mapping[str, pd.DataFrame]) -> Figure:
    """Each model's frame has, by threshold, the net benefit of the `model` and of treating `everyone`."""
    with new_figure(8, 3.6) as figure:
        axes = figure.add_subplot()
        lines = [axes.plot(table["model"], linewidth=1.4)[0] for table in models.values()]
        everyone = next(iter(models.values()))["everyone"]
        lines += [*axes.plot(everyone, color="0.45", linestyle="--"), axes.axhline(0, color="0.45", linestyle=":")]
        top = max(1e-3, everyone.max(), *(table["model"].max() for table in models.values()))
        axes.set(xlabel="Risk at which you would act", ylabel="Net benefit", ylim=(-0.15 * top, 1.08 * top))
        axes.set_xlim(0, everyone.index[-1])
        axes.xaxis.set_major_formatter(_percent)
        figure.legend(lines, [*models, "Treat everyone", "Treat nobody"], loc="outside right upper")
    return figure


def draw_risk_groups(models: Mapping[str, pd.DataFrame], time_label: str) -> Figure:
    """A panel for each model's frame of observed incidence, by time, with a column for each group."""
    top = risk_axis_top(table.max(axis=None) for table in models.values())
    with new_figure(3.7 * len(models) + 1.8, 3.3) as figure:
        for index, (name, table) in enumerate(models.items()):
            axes = figure.add_subplot(1, len(models), index + 1, title=name, xlabel=time_label)
            for group, curve in table.items():
                axes.step(*_from_zero(curve), where="post", color=_THIRD_COLOURS[group], label=group)
            axes.set(xlim=(0, table.index[-1]), ylim=(0, top), ylabel="Observed incidence" * (index == 0))
            axes.yaxis.set_major_formatter(_percent)
        figure.legend(
            *axes.get_legend_handles_labels(), title="Predicted risk", loc="outside right upper", reverse=True
        )
    return figure


def draw_whole_calibration(curves: pd.DataFrame, bins: pd.DataFrame, p: float, time_label: str) -> Figure:
    """Named risks by time, beside the `observed` events of bins that each have the same `expected`."""
    with new_figure(8.6, 2.9) as figure:
        over_time, by_bin = figure.subplots(1, 2)
        for (name, curve), style in zip(curves.items(), ("-", "--"), strict=True):
            over_time.plot(*_from_zero(curve), style, label=name)
        over_time.set(xlabel=time_label, ylabel="Risk", xlim=(0, curves.index[-1]), ylim=(0, None))
        over_time.yaxis.set_major_formatter(_percent)
        over_time.legend(loc="upper left")
        places = np.arange(1, len(bins) + 1)
        by_bin.bar(places, bins["observed"], color=COLOURS[0], alpha=0.75)
        by_bin.axhline(bins["expected"].iloc[0], color=COLOURS[1], linestyle="--")
        by_bin.set(xlabel="Stretch of predicted hazard, from early to late", ylabel="Events", xticks=places)
        by_bin.set_title("Dashed: expected", loc="left", fontsize=9.5)
        by_bin.set_title("" if np.isnan(p) else p_clause(p), loc="right", fontsize=9.5)
    return figure
