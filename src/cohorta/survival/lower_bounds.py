"""Conformal lower bounds on the time to an event, under right censoring.

A held-out patient's score is the predicted risk at the time of their event. The bound for a new patient is the time
at which their predicted risk reaches a cut, chosen so that few enough scores fall below it. Each event stands for
those lost to censoring before it, through its inverse probability of censoring weight.
"""

from dataclasses import dataclass

import numpy as np

from cohorta import store
from cohorta.arrays import Floats

_MISS_RATES = np.arange(1000) / 1000


@store.register
@dataclass(frozen=True)
class Conformal:
    """No bound is more than `horizon` after entry, since too few of the `rows` were followed for longer."""

    rows: int
    horizon: float
    cuts: Floats  # (1 + causes, miss rates)

    def cut(self, state: int, level: float) -> float:
        return float(self.cuts[state, np.searchsorted(_MISS_RATES, 1 - level + 1e-9) - 1])


def cuts_of(scores: Floats, weights: Floats, rows: int) -> Floats:
    """For each miss rate, the highest cut that keeps to it. `scores` and `weights` are those of the events alone.

    The new patient counts as one more miss, at the largest weight so far. With no censoring, that is the
    floor(rate * (rows + 1))-th smallest score, as in split conformal prediction. A cut above 1 is never reached.
    """
    order = np.argsort(scores)
    weights = np.append(0, weights[order])
    missed = np.cumsum(weights) + np.maximum(np.maximum.accumulate(weights), 1)
    return np.concatenate([[0], scores[order], [2]])[np.searchsorted(missed, _MISS_RATES * (rows + 1) + 1e-9)]
