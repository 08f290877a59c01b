"""Inverse probability of censoring weights, and how estimating them adds to a metric's variance."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from cohorta.arrays import Floats
from cohorta.errors import InputError
from cohorta.stats.risk_sets import RiskTable, reverse_cumsum, step_values
from cohorta.table.outcome import Outcome, as_outcome


@dataclass(frozen=True)
class Censoring:
    """G(t), the probability of still being followed: `curve` raised to each patient's `relative_hazard`."""

    times: Floats
    curve: Floats
    relative_hazard: Floats | float = 1.0
    source: RiskTable | None = None  # Set if the curve is the scored rows' own Kaplan-Meier estimate.

    @classmethod
    def of(cls, y: Outcome, given: Any = None) -> "Censoring":
        """The reverse Kaplan-Meier curve of the outcome `given`, by default `y`'s own."""
        if y.entry is not None:
            raise InputError(
                "Censoring weights need everyone to be followed from time 0, but this outcome has delayed entry. "
                "Score time since entry, with predictions `given=` each patient's entry."
            )
        if isinstance(given, Censoring):
            return given
        table = RiskTable.of(y if given is None else as_outcome(given))
        return cls(table.times, table.censoring_survival, source=table if given is None else None)

    def at(self, time: Any, before: bool = False) -> Floats:
        """G at one time, or at each patient's own."""
        return step_values(self.times, self.curve, time, 1.0, before) ** self.relative_hazard

    def require_usable(self, y: Outcome, time: float, before: bool = False) -> None:
        end = min(y.time.max(), self.times[-1])
        if time > end or np.min(self.at(time, before)) <= 0:
            reach = "up to" if np.min(self.at(end, before)) > 0 else "up to, but not including,"
            raise InputError(f"Nobody is followed past time {time:g}. The usable times run from 0 {reach} {end:g}.")

    def weights(self, y: Outcome, times: Floats) -> Iterator[Floats]:
        """For each time, each patient's weight: 1 / G(T-) after an event, 1 / G(t) if still followed, else 0."""
        self.require_usable(y, times.max())
        ended = (y.event > 0) & (y.time <= times.max())
        after_event = np.divide(1, self.at(y.time, before=True), out=np.zeros(len(y)), where=ended)
        return (np.where(y.time > time, 1 / self.at(time), after_event) for time in times)

    def influence(self, y: Outcome, time: float, terms: Floats) -> Floats:
        """Each patient's influence, through G, on the mean of `terms`, which carry the weights at `time`.

        It is the integral of the patient's censoring martingale against the mean of the terms still to come.
        Weights from any other source count as known, which errs toward a wider interval.
        """
        if (table := self.source) is None:
            return np.zeros(len(y))
        later = np.append(reverse_cumsum(np.bincount(table.position, terms))[1:], 0.0)
        at_risk = np.maximum(table.at_risk, 1)
        jump = np.where(table.times <= time, later / at_risk, 0.0)
        expected = np.cumsum(jump * table.censored / at_risk)
        return (y.event == 0) * jump[table.position] - expected[table.position]


def standard_error(influence: Floats) -> float:
    return float(influence.std(ddof=1) / np.sqrt(len(influence)))
