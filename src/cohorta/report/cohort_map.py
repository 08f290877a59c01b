"""Patients in a plane, coloured by group."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from cohorta.arrays import Floats
from cohorta.report.figures import new_figure


def draw_map(places: Floats, labels: np.ndarray, order: Sequence[str]) -> Figure:
    """Groups take their colours in `order`, as their curves do."""
    with new_figure(6.8, 4.4) as figure:
        axes = figure.add_subplot(
            xticks=[], yticks=[], xlabel="First latent direction", ylabel="Second latent direction"
        )
        for label in [*order, *np.setdiff1d(labels, order)]:
            axes.scatter(
                places[labels == label, 0], places[labels == label, 1], s=12, alpha=0.6, linewidths=0, label=label
            )
        axes.set_aspect("equal", "datalim")
        figure.legend(title="subgroup", loc="outside right upper", markerscale=2)
    return figure
