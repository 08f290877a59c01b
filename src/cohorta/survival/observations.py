"""From recorded times to what a continuous distribution can be asked about them."""

import numpy as np

from cohorta.arrays import Floats
from cohorta.table.outcome import Outcome

# An interval narrower than this share of its end is as good as an exact time, and too narrow for float32.
_NARROW = 1e-3


def event_intervals(y: Outcome, ties_are_rounded: bool) -> tuple[Floats, Floats]:
    """Each row's (lower, upper]; the two are equal for an exact or right-censored time.

    An event at time 0 has no density, so it becomes an event by the first positive time in the table. With
    `ties_are_rounded`, an event time that several patients share means "since the event time before it". The
    fitted curve then matches the data at the recorded times, and cannot put a spike on them.
    """
    lower, upper = y.time.copy(), y.end.copy()
    exact = (y.event > 0) & (upper == lower)
    positive = upper[upper > 0]
    upper[exact & (lower == 0)] = positive.min() if len(positive) else 1.0
    if ties_are_rounded:
        times, position, count = np.unique(upper[exact], return_inverse=True, return_counts=True)
        previous = np.append(0.0, times[:-1])[: len(times)]
        lower[exact] = np.minimum(lower[exact], np.where(count > 1, previous, times)[position])
        lower = lower if y.entry is None else np.maximum(lower, y.entry)
        lower = np.where(upper - lower < _NARROW * upper * (1 - 1e-6), upper, lower)
    return lower, upper
