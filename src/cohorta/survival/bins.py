"""Time cut into bins, for the models that predict one probability a bin."""

from dataclasses import dataclass

import numpy as np

from cohorta import store
from cohorta.arrays import Floats, Ints, row_blocks
from cohorta.survival.observations import event_intervals
from cohorta.table.outcome import Outcome


@store.register
@dataclass(frozen=True)
class Bins:
    """Bin b is (edges[b], edges[b + 1]], and the first also takes time 0. Within a bin, events fall evenly."""

    edges: Floats

    @classmethod
    def of(cls, y: Outcome, count: int) -> "Bins":
        """At most `count` bins, with about equal numbers of events. Their edges are recorded times."""
        times = event_intervals(y, ties_are_rounded=False)[1][y.event > 0]
        inner = np.quantile(times, np.arange(1, count) / count, method="inverted_cdf")
        start = 0.0 if y.entry is None else y.entry.min()
        return cls(np.unique([start, *inner, max(times.max(), y.time.max())]))

    def __len__(self) -> int:
        return len(self.edges) - 1

    def position(self, times: Floats) -> Floats:
        """How many bins lie before each time, in fractions of a bin."""
        return np.interp(times, self.edges, np.arange(len(self.edges)))

    def index(self, times: Floats) -> Ints:
        return np.clip(np.searchsorted(self.edges, times) - 1, 0, len(self) - 1)

    def spans(self, y: Outcome) -> tuple[Floats, Floats]:
        """The positions between which each row is at risk. A row with an event is at risk to the end of its bin."""
        start = np.zeros(len(y)) if y.entry is None else self.position(y.entry)
        return start, np.where(y.event > 0, self.index(y.time) + 1, self.position(y.time))

    def totals(self, y: Outcome) -> tuple[Floats, Floats]:
        """Events (causes, bins), and the exposure of all rows in each bin."""
        start, stop = self.spans(y)
        cell = y.event * len(self) + self.index(y.time)
        events = np.bincount(cell, minlength=(1 + len(y.causes)) * len(self)).reshape(-1, len(self))[1:]
        at_risk = [exposure(start[rows], stop[rows], len(self)).sum(axis=0) for rows in row_blocks(len(y), len(self))]
        return events.astype(float), np.sum(at_risk, axis=0)

    def interpolate(self, masses: Floats, times: Floats) -> Floats:
        """States at `times`, from each cause's probability in each bin: (patients, causes, bins)."""
        index = self.index(times)[:, None]
        unspent = index + 1 - self.position(times)[:, None]
        incidence = np.take_along_axis(np.cumsum(masses, axis=2), index, 2) - unspent * np.take_along_axis(
            masses, index, 2
        )
        return np.concatenate([1 - incidence.sum(axis=1, keepdims=True), incidence], axis=1)


def exposure(start: Floats, stop: Floats, bins: int) -> Floats:
    """(rows, bins): the share of each bin that lies between two positions."""
    return np.clip(stop[:, None] - np.arange(bins), 0, 1) - np.clip(start[:, None] - np.arange(bins), 0, 1)


def masses_from_hazards(hazards: Floats) -> Floats:
    """From each cause's chance in a bin for those who reach it, to its chance from the start."""
    hazards = hazards / np.maximum(hazards.sum(axis=1, keepdims=True), 1)
    survival = np.cumprod(np.maximum(1 - hazards.sum(axis=1, keepdims=True), 0), axis=2)
    return hazards * np.pad(survival[:, :, :-1], ((0, 0), (0, 0), (1, 0)), constant_values=1)
