"""Cox's partial likelihood from cumulative sums: linear in the rows, after one sort.

A slot is one event time in one stratum. Every row is at risk in one run of consecutive slots, so a sum over
each risk set, and each row's sum over its risk sets, both take one cumulative sum.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from cohorta.arrays import Bools, Floats, Ints, cached_blocks, places_in, products_of, row_blocks
from cohorta.stats.risk_sets import entry_position, reverse_cumsum
from cohorta.table.outcome import Outcome
from cohorta.threads import in_threads


class RiskSets:
    """The risk sets of one cause. Any other cause censors."""

    def __init__(
        self, y: Outcome, cause: int, efron: bool = False, strata: Ints | None = None, weights: Floats | None = None
    ) -> None:
        self.weights = np.ones(len(y)) if weights is None else weights
        self.failed: Bools = (y.event == cause) & (self.weights > 0)
        times = np.unique(y.time[self.failed])
        self.stratum_of_row = np.zeros(len(y), np.int64) if strata is None else strata
        offset = self.stratum_of_row * (len(times) + 1)
        ends = offset + places_in(times, y.time, "right")
        starts = offset if y.entry is None else offset + entry_position(times, y.entry)
        slots, self.ties = np.unique(ends[self.failed] - 1, return_counts=True)
        self.stratum, self.time = slots // (len(times) + 1), times[slots % (len(times) + 1)]
        self.first, self.stop = places_in(slots, starts), places_in(slots, ends)
        self._delayed = bool(self.first.any())

        # Events in order of slot. By Efron's rule, the k-th of d tied events sees k / d of all d removed.
        self.events = np.flatnonzero(self.failed)[np.argsort(self.stop[self.failed], kind="stable")]
        self.slot = self.stop[self.events] - 1
        place = np.arange(len(self.slot)) - (np.cumsum(self.ties) - self.ties)[self.slot]
        self.removed = (place / self.ties[self.slot])[:, None] if efron and place.any() else None
        self.event_weight = (self.per_slot(self.weights[self.events]) / self.ties)[self.slot]

    def per_slot(self, by_event: Floats) -> Floats:
        return add_up(by_event, self.slot, len(self.time))

    def over_rows(self, values: Floats, risk: Floats) -> Floats:
        """From (rows, k) to (slots, k): the sum over each slot's risk set, weighted by `risk`."""
        changes = add_up(values, self.stop, len(self.time) + 1, risk)
        if self._delayed:
            changes -= add_up(values, self.first, len(self.time) + 1, risk)
        return reverse_cumsum(changes)[1:]

    def over_events(self, values: Floats, risk: Floats) -> Floats:
        """The same, over just the rows that fail in each slot."""
        return add_up(values, self.stop * self.failed, len(self.time) + 1, risk)[1:]

    def over_slots(self, values: Floats) -> Floats:
        """From (slots, k) to (rows, k): the sum over the slots in which each row is at risk."""
        totals = np.concatenate([np.zeros((1, values.shape[1])), np.cumsum(values, axis=0)])
        return totals[self.stop] - totals[self.first] if self._delayed else totals[self.stop]

    def spread(self, values: Floats) -> Floats:
        """From (events, k) to (rows, k): the sum over the events at which a row is at risk, allowing for ties."""
        sums = self.over_slots(self.per_slot(values))
        if self.removed is not None:
            sums[self.events] -= self.per_slot(self.removed * values)[self.slot]
        return sums


def weighted_products(terms: Floats, root: Floats) -> Floats:
    """X'WX, where `root` is the square root of each row's weight."""

    def of(rows: slice) -> Floats:
        part, own = terms[rows], root[rows]
        return products_of(own[block] * part[block] for block in cached_blocks(*part.shape))

    first, *rest = in_threads(of, row_blocks(len(terms), min(terms.shape[1], 64)))
    return sum(rest, first)


def add_up(values: Floats, index: Ints, size: int, weights: Floats | None = None) -> Floats:
    """The weighted sums of the rows of `values` that share an index, with no weighted copy of them."""
    weights = np.ones(len(index)) if weights is None else weights.ravel()
    if values.ndim == 1 or values.shape[1] == 1:
        return (
            np.bincount(index, weights * values.ravel(), size)
            .astype(float, copy=False)
            .reshape(size, *values.shape[1:])
        )
    return sparse.csc_array((weights, index, np.arange(len(index) + 1)), (size, len(index))) @ values


@dataclass(frozen=True)
class PartialLikelihood:
    """The partial likelihood and its derivatives, at one log relative hazard for each row."""

    sets: RiskSets
    log_risk: Floats

    @cached_property
    def _shift(self) -> float:
        return float(self.log_risk.max())

    @cached_property
    def _risk(self) -> Floats:
        return (self.sets.weights * np.exp(self.log_risk - self._shift))[:, None]

    @cached_property
    def _totals(self) -> Floats:
        """(events, 1): the risk in each one's risk set, with ties allowed for."""
        sets, ones = self.sets, np.ones_like(self._risk)
        totals = sets.over_rows(ones, self._risk)[sets.slot]
        return totals if sets.removed is None else totals - sets.removed * sets.over_events(ones, self._risk)[sets.slot]

    @cached_property
    def _jumps(self) -> Floats:
        return self.sets.event_weight[:, None] / self._totals

    @cached_property
    def value(self) -> float:
        own = self.sets.weights[self.sets.events] @ (self.log_risk[self.sets.events] - self._shift)
        return float(own - self.sets.event_weight @ np.log(self._totals[:, 0]))

    @cached_property
    def expected(self) -> Floats:
        """Each row's expected number of events, times its weight."""
        return (self._risk * self.sets.spread(self._jumps))[:, 0]

    @property
    def martingale(self) -> Floats:
        """Observed minus expected events, times the weight: the gradient with respect to `log_risk`."""
        return self.sets.weights * self.sets.failed - self.expected

    @property
    def baseline(self) -> Floats:
        """Each slot's jump in cumulative hazard at a log relative hazard of 0."""
        return self.sets.per_slot(self._jumps[:, 0]) * np.exp(-self._shift)

    def summed_means(self, terms: Floats, by_event: Floats) -> Floats:
        """(slots, terms): the sum over a slot's events of `by_event` times the risk-weighted mean of their risk set."""
        sets, factor = self.sets, by_event / self._totals
        sums = sets.per_slot(factor) * sets.over_rows(terms, self._risk)
        if sets.removed is not None:
            sums -= sets.per_slot(factor * sets.removed) * sets.over_events(terms, self._risk)
        return sums

    def slot_means(self, terms: Floats) -> Floats:
        """(slots, terms): what is expected of the terms of a row that fails in each slot."""
        return self.summed_means(terms, 1 / self.sets.ties[self.sets.slot, None])

    def information(self, terms: Floats, emphasis: Floats | None = None) -> Floats:
        """`terms.T @ curvature(terms)`, in a third of the time: the means enter once a slot, not once a row.

        `emphasis`, from 0 up, multiplies each event's part in it.
        """
        sets, jumps = self.sets, self._jumps if emphasis is None else self._jumps * emphasis[:, None]
        expected = self.expected[:, None] if emphasis is None else self._risk * sets.spread(jumps)
        root = np.sqrt(np.maximum(expected, 0))
        information = weighted_products(terms, root)
        sums, factor = sets.over_rows(terms, self._risk), jumps / self._totals
        information -= sums.T @ (sets.per_slot(factor) * sums)
        if sets.removed is not None:
            tied = sets.over_events(terms, self._risk)
            cross = sums.T @ (sets.per_slot(factor * sets.removed) * tied)
            information += cross + cross.T - tied.T @ (sets.per_slot(factor * sets.removed**2) * tied)
        return information

    def curvature(self, terms: Floats) -> Floats:
        """Minus the Hessian in `log_risk`, times `terms`."""
        sets = self.sets
        curved = sets.over_slots(self.summed_means(terms, self._jumps))
        if sets.removed is not None:
            curved[sets.events] -= self.summed_means(terms, self._jumps * sets.removed)[sets.slot]
        curved *= -self._risk
        for rows in cached_blocks(*terms.shape):
            curved[rows] += self.expected[rows, None] * terms[rows]
        return curved

    def schoenfeld(self, terms: Floats) -> Floats:
        """(events, terms), in order of stratum and time: each event's terms less those expected of it."""
        return terms[self.sets.events] - self.slot_means(terms)[self.sets.slot]

    def scores(self, terms: Floats) -> Floats:
        """(rows, terms): each row's part in the gradient, weight included."""
        scores = -self.curvature(terms)
        scores[self.sets.events] += self.sets.weights[self.sets.events, None] * self.schoenfeld(terms)
        return scores
