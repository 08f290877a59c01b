"""From each cause's cumulative hazard to survival and incidence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from cohorta import store
from cohorta.arrays import Floats, Ints, own_rows, row_blocks
from cohorta.stats.partial_likelihood import PartialLikelihood
from cohorta.stats.risk_sets import step_values

# From a block of rows and times (those rows or 1, times) to cumulative hazards (rows, causes, times).
Cumulative = Callable[[slice, Floats], Floats]

# With more steps than this, the product over them is taken in `_CELLS` runs of neighbouring steps.
_MAX_EXACT_STEPS = 2000
_CELLS = 800
# A curve that reaches 0 would otherwise have an infinite hazard.
_LEAST_SURVIVAL = 1e-12


@store.register
@dataclass(frozen=True)
class Baseline:
    """The jumps of one cause's cumulative hazard at a log relative hazard of 0, in order of stratum and time."""

    stratum: Ints
    time: Floats
    jump: Floats

    @classmethod
    def of(cls, partial: PartialLikelihood) -> "Baseline":
        return cls(partial.sets.stratum, partial.sets.time, partial.baseline)

    def within(self, stratum: int) -> "Baseline":
        own = slice(*np.searchsorted(self.stratum, [stratum, stratum + 1]))
        return Baseline(self.stratum[own], self.time[own], self.jump[own])

    def cumulative(self, log_risk: Floats, times: Floats) -> Floats:
        """(patients, times), for a baseline of one stratum. The bound keeps a separated fit's curves finite."""
        with np.errstate(divide="ignore"):
            log_baseline = np.log(step_values(self.time, np.cumsum(self.jump), times, 0.0))
        return np.exp(np.minimum(log_risk[:, None] + log_baseline, 50))


def all_steps(baselines: Sequence[Baseline]) -> Floats:
    return np.unique(np.concatenate([baseline.time for baseline in baselines]))


def step_states(
    cumulative: Cumulative, rows: int, causes: int, steps: Floats, times: Floats, product: bool = True
) -> Floats:
    """States for hazards that jump at `steps`. One cause gives exp(-H), and several the product-limit form.

    Without `product`, each jump is instead multiplied by exp(-H) just before it, and the incidences can sum past 1.
    """
    knots = steps
    if product and len(steps) > _MAX_EXACT_STEPS:
        knots = steps[np.linspace(0, len(steps) - 1, _CELLS).astype(int)]

    def lost(hazard: Floats, start: Floats, end: Floats) -> Floats:
        # Exact for one step, and for several of equal size.
        count = np.maximum(np.searchsorted(steps, end, "right") - np.searchsorted(steps, start, "right"), 1)
        return 1 - np.maximum(1 - hazard / count, 0) ** count if product else hazard

    return _states(cumulative, rows, causes, knots, times, lost, product)


def smooth_states(cumulative: Cumulative, rows: int, causes: int, knots: Floats, times: Floats) -> Floats:
    """States for continuous hazards. Between `knots`, the causes' hazards count as proportional to each other."""
    return _states(cumulative, rows, causes, knots, times, lambda hazard, start, end: -np.expm1(-hazard), True)


def _states(
    cumulative: Cumulative,
    rows: int,
    causes: int,
    knots: Floats,
    times: Floats,
    lost: Callable[[Floats, Floats, Floats], Floats],
    product: bool,
) -> Floats:
    """`lost(hazard, start, end)` is the share of those event-free at `start` who have an event by `end`."""
    if causes == 1:
        hazard = cumulative(slice(None), times)
        return np.concatenate([np.exp(-hazard), -np.expm1(-hazard)], axis=1)
    edges = np.append(-1.0, knots[knots <= times.max()])

    def shares(hazards: Floats) -> Floats:
        return hazards / np.maximum(hazards.sum(axis=1, keepdims=True), np.finfo(float).tiny)

    def block(own: slice) -> Floats:
        at = own_rows(times, own)
        at_edges = cumulative(own, np.maximum(edges, 0)[None])
        at_edges[:, :, 0] = 0
        jumps = np.diff(at_edges)
        leaving = lost(jumps.sum(axis=1, keepdims=True), edges[:-1], edges[1:])
        if product:
            survival = np.cumprod(1 - leaving, axis=2)
        else:
            survival = 1 - np.cumsum(leaving * np.exp(-at_edges[:, :, :-1].sum(1, keepdims=True)), axis=2)
        survival = np.pad(survival, ((0, 0), (0, 0), (1, 0)), constant_values=1)
        incidence = np.pad(np.cumsum(-np.diff(survival) * shares(jumps), axis=2), ((0, 0), (0, 0), (1, 0)))

        cell = np.searchsorted(edges, at, "right")[:, None] - 1
        survival, incidence, reached = (np.take_along_axis(part, cell, 2) for part in (survival, incidence, at_edges))
        rest = np.maximum(cumulative(own, at) - reached, 0)
        leaving = survival * lost(rest.sum(axis=1, keepdims=True), edges[cell], at[:, None])
        return np.concatenate([survival - leaving, incidence + leaving * shares(rest)], axis=1)

    return np.concatenate([block(own) for own in row_blocks(rows, 8 * causes * len(edges))])


def cause_hazards(states: Floats) -> Floats:
    """(patients, causes, times): each cause's cumulative hazard since the first of some rising times."""
    return np.pad(np.cumsum(hazards_between(states[..., :-1], states[..., 1:]), axis=2), ((0, 0), (0, 0), (1, 0)))


def hazards_between(before: Floats, after: Floats) -> Floats:
    """Each cause's hazard from one set of states to a later one, if they are in proportion meanwhile."""
    gained = np.maximum(after[:, 1:] - before[:, 1:], 0)
    total = np.log(np.maximum(before[:, :1], _LEAST_SURVIVAL) / np.maximum(after[:, :1], _LEAST_SURVIVAL))
    return np.maximum(total, 0) * gained / np.maximum(gained.sum(axis=1, keepdims=True), np.finfo(float).tiny)
