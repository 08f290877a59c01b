"""What the evaluation's pages share."""

from collections.abc import Iterable, Iterator

import numpy as np

from cohorta import __version__
from cohorta.arrays import Floats
from cohorta.metrics.censoring import Censoring
from cohorta.report.page import Page
from cohorta.table.outcome import Outcome, cause_title

MADE_WITH = f"Made with cohorta {__version__}."


def add_cautions(page: Page, cautions: list[str]) -> None:
    if cautions:
        page.box("Read these before trusting the figures", cautions, "caution")


def cause_sections(page: Page, y: Outcome, causes: Iterable[int] | None = None) -> Iterator[tuple[int, str]]:
    """The number and label of those `causes`, or of all, each under a heading of its own if `y` has several."""
    for cause in range(1, len(y.causes) + 1) if causes is None else causes:
        label = y.causes[cause - 1]
        if len(y.causes) > 1:
            page.heading(f"{cause_title(y.columns, label)} ({y.event_counts[cause - 1]:,} events)", 3)
        yield cause, label


def weighted_cases(y: Outcome, censoring: Censoring, cause: int, times: Floats) -> tuple[Floats, Floats]:
    """(rows, times) twice: the censoring weights of the rows with that cause by each time, and of all rows.

    Summed over any group, their ratio is its observed risk.
    """
    weights = np.column_stack(list(censoring.weights(y, times)))
    return weights * ((y.event == cause)[:, None] & (y.time[:, None] <= times)), weights
