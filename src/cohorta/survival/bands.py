"""Pointwise bands, from the variance of log H, where H = -log(1 - risk). `docs/uncertainty.md` has the method."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from cohorta.arrays import Floats

# A regression's parameters move by this many standard errors, to find the slope of its curves.
STEP = 1e-3
_FLOOR = 1e-12


class Weights(NamedTuple):
    """How much each sign of error adds to a flexible model's variance. They were fitted on simulated cohorts."""

    members: float
    sampling: float
    residual: float
    curvature: float  # Over the root of the events so far.
    early_curvature: float = 0.0  # Over the events so far.
    cause_curvature: float = 0.0  # The same, but for any event it is at least the causes' mean.
    root_sampling: float = 0.0  # For steps, which approach a smooth effect more slowly.


def risks_of(states: Floats) -> Floats:
    """With the risk of any event in the place of survival."""
    return np.clip(np.concatenate([1 - states[:, :1], states[:, 1:]], axis=1), 0, 1)


def log_hazard(risk: Floats) -> Floats:
    return np.log(-np.log1p(-np.clip(risk, _FLOOR, 1 - _FLOOR)))


def delta_variance(risk: Floats, moved: Iterable[Floats]) -> Floats:
    """The delta method, from the risks after a `STEP` along each of some independent directions of error."""
    centre = log_hazard(risk)
    return sum((((log_hazard(other) - centre) / STEP) ** 2 for other in moved), np.zeros(risk.shape))


def member_variance(risks: list[Floats]) -> Floats:
    """Risks below one in 10,000 count as equal, since a member that has seen no event yet gives exactly 0."""
    return np.var([log_hazard(np.maximum(risk, 1e-4)) for risk in risks], axis=0, ddof=1)


def log_scale(margin: Floats) -> Floats:
    """R's log-log band."""
    return np.exp(np.minimum(margin, 50))


def root_scale(margin: Floats) -> Floats:
    """Symmetric in the root of H, as for a count. It can reach 0, since flexible models overstate the least risks."""
    return np.maximum(1 + margin / 2, 0) ** 2


def band(risk: Floats, margin: Floats, scale: Callable[[Floats], Floats]) -> Floats:
    """(2, ...): the lower and upper risk. `scale` turns a margin of log H into a factor."""
    hazard = np.exp(log_hazard(risk))
    lower, upper = (-np.expm1(-hazard * scale(sign * margin)) for sign in (-1, 1))
    return np.array([np.minimum(lower, risk), np.maximum(upper, risk)])
