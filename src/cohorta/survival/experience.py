"""What happened to the training cohort as a whole, and so how much it can say about each time."""

from dataclasses import dataclass

import numpy as np

from cohorta import store
from cohorta.arrays import Floats
from cohorta.stats.risk_sets import RiskTable, step_values
from cohorta.stats.samples import sample_of
from cohorta.table.outcome import Outcome

_MOST_ROWS = 20_000
_TIMES = 64


@store.register
@dataclass(frozen=True)
class Experience:
    """Each array is (1 + causes, times): for any cause, then for each."""

    patients: int
    times: Floats
    risk: Floats  # Aalen and Johansen's.
    events: Floats  # The inverse of the variance of the log of Nelson and Aalen's hazard: nearly the count so far.

    @classmethod
    def of(cls, y: Outcome, patients: int) -> "Experience":
        part = y[sample_of(len(y), _MOST_ROWS)]
        table = RiskTable.of(at_midpoints(part))
        hazards = with_total(table.hazards)
        variance = np.cumsum(hazards / np.maximum(table.at_risk, 1), axis=1)
        events = np.cumsum(hazards, axis=1) ** 2 / np.where(variance > 0, variance, 1) * len(y) / len(part)
        places = (np.linspace(0, 1, _TIMES) ** 1.5 * (len(table.times) - 1)).astype(int)
        times = np.union1d(table.times[places], np.linspace(0, table.times[-1], _TIMES // 2))
        return cls(
            patients, times, *(step_values(table.times, v, times, 0.0) for v in (with_total(table.incidence), events))
        )

    def events_by(self, times: Floats, given: Floats | None = None) -> Floats:
        """(patients or 1, 1 + causes, times), counted from `given`, and at least 1."""
        events = at_times(self.times, self.events, times)
        if given is not None:
            earlier, later = (at_times(self.times, self.risk, at) for at in (given, times))
            events = events * (1 - earlier / np.maximum(later, 1e-12))
        return np.maximum(events, 1)


def at_midpoints(y: Outcome) -> Outcome:
    """With each interval-censored event at the middle of its interval."""
    return y if y.upper is None else Outcome((y.time + y.upper) / 2, y.event, y.causes, y.entry, columns=y.columns)


def with_total(by_cause: np.ndarray, axis: int = 0) -> Floats:
    """The sum over the causes, then each cause."""
    return np.concatenate([by_cause.sum(axis=axis, keepdims=True), by_cause], axis=axis)


def at_times(knots: Floats, values: Floats, times: Floats) -> Floats:
    """From (states, knots) to (patients or 1, states, times), linearly, and level beyond the knots."""
    return np.stack([np.interp(times, knots, own) for own in values], axis=1)
