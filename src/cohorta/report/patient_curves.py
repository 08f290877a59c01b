"""Predicted curves, one line per patient."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from cohorta.arrays import Floats
from cohorta.report.figures import COLOURS, grid_shape, new_figure


def draw_patient_curves(
    times: Floats, panels: Mapping[str, Floats], patients: Sequence[str], total: int, time_label: str
) -> Figure:
    """A panel for each titled array (1 or 3, patients, times): the curves, then any band's edges.

    Up to ten patients are named; more are drawn as a cloud.
    """
    rows, columns = grid_shape(len(panels))
    with new_figure(2.2 + 3.8 * columns, 0.5 + 3.4 * rows) as figure:
        for index, (title, (curves, *edges)) in enumerate(panels.items(), start=1):
            axes = figure.add_subplot(rows, columns, index)
            if len(patients) <= len(COLOURS):
                lines, labels = axes.plot(times, curves.T, linewidth=1.8), list(patients)
                for line, lower, upper in zip(lines, *edges, strict=True) if edges else ():
                    axes.fill_between(times, lower, upper, color=line.get_color(), alpha=0.15, linewidth=0)
            else:
                cloud = axes.plot(times, curves.T, color=COLOURS[0], alpha=0.18, linewidth=0.7)
                lines = [cloud[0], *axes.plot(times, np.mean(curves, axis=0), color="black", linewidth=2)]
                drawn = f"{len(patients)} of {total:,}" if total > len(patients) else f"{total}"
                labels = [f"{drawn} patients", "their mean"]
            axes.set(title=title, xlabel=time_label, xlim=(times[0], times[-1]), ylim=(0, 1.02))
            axes.set_ylabel("Predicted probability" if index % columns == 1 % columns else "")
            axes.grid(axis="y", color="0.92")
        for handle in figure.legend(lines, labels, loc="outside right upper").get_lines():
            handle.set_alpha(1)
    return figure
