"""Survival and incidence over all sites, from each one's counts on an agreed time grid."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator
from msgspec.structs import replace

from cohorta.arrays import Bools, Floats, Ints
from cohorta.errors import InputError, counted, warn
from cohorta.federated.cohorts import read_natural
from cohorta.federated.messages import Answer, EventCounts, State, Summary, require
from cohorta.federated.site import Site, read_outcome
from cohorta.federated.strategies.base import AgreeingStrategy
from cohorta.stats.curves import actuarial_table
from cohorta.table.schema import RARE_BELOW
from cohorta.table.values import label_key

_ALL = "all"
_MAX_GROUPS = 20


class PooledCounts(AgreeingStrategy):
    sends = ("summary", "counts")

    @property
    def most_rounds(self) -> int:
        return 2

    def model(self, site: Site, state: State, without: Bools | None = None) -> Any:
        return None

    def table(self, state: State) -> pd.DataFrame:
        """`life_table`'s columns for each group, and the incidence of each cause if there are several."""
        tables, edges = [], np.array(state.grid)
        require(state.counts and len(edges) > 1, "it has no counts")
        require(all(len(counts) == len(edges) for *_, counts in state.counts), "its counts have the wrong shape")
        for group in dict.fromkeys(group for group, *_ in state.counts):
            own = {ending: np.array(counts) for name, ending, counts in state.counts if name == group}
            censored = own.pop(None, np.zeros(len(edges)))
            table = actuarial_table(edges, sum(own.values(), np.zeros(len(edges))), censored)
            before = np.append(1, table["survival"][:-1])
            for cause, counts in own.items() if len(own) > 1 else ():
                table[f"incidence of {cause}"] = np.cumsum(before * counts[:-1] / table["at_risk"].to_numpy())
            tables.append(table if self.study.by is None else table.assign(group=group)[["group", *table]])
        return pd.concat(tables, ignore_index=True)

    def _summary(self, site: Site) -> Summary:
        return site.summary(filter(None, [self.study.by]))

    def _begin(self, state: State) -> State:
        if not 0 < len(self._groups(state)) <= _MAX_GROUPS:
            raise InputError(f"`by=` needs 1 to {_MAX_GROUPS} groups of at least five patients at some site.")
        end = float(np.quantile(self.agreed(state).table[self.study.time], 0.98))
        ticks = np.array(MaxNLocator(20).tick_values(0, max(end, 1e-9)))
        grid = np.unique(np.append(0, self.study.times or np.round(ticks[(ticks > 0) & (ticks <= end)], 12)))
        if len(grid) < 2:
            raise InputError("The follow-up is too short for a curve.")
        return replace(state, grid=grid.tolist())

    def _answer(self, site: Site, state: State) -> Answer:
        agreed, grid = self.agreed(state), np.array(state.grid)
        require(len(grid) > 1 and grid[0] == 0 and (np.diff(grid) > 0).all(), "its time grid does not rise from 0")
        require(len(grid) <= 22 or grid[1:].tolist() == sorted(set(self.study.times)), "its grid is not the study's")
        y, least = site.outcome(agreed.summary.follow_up), 1 if site.policy.small_counts else RARE_BELOW
        interval = np.searchsorted(grid, y.time, "right") - 1
        event = np.where(interval == len(grid) - 1, 0, y.event)
        group = read_natural(agreed.schema, site.natural)[:, 0] if self.study.by else np.zeros(len(y))
        sent, left = [], len(y)
        for code, label in enumerate(self._groups(state)):
            own = group == code
            events = np.bincount(event[own], minlength=1)[1:]
            if own.sum() < least or ((events > 0) & (events < least)).any():
                continue
            left -= int(own.sum())
            for ending in np.unique(event[own]):
                counts = np.bincount(interval[own & (event == ending)], minlength=len(grid))
                starts = merged_starts(counts[:-1], least) if ending else np.arange(len(grid))
                sent.append(
                    EventCounts(
                        group=label,
                        ending=y.causes[ending - 1] if ending else None,
                        starts=starts.tolist(),
                        counts=np.add.reduceat(counts, starts).tolist(),
                    )
                )
        if left:
            warn(
                f"Site {site.name!r} keeps {counted(left, 'row')} out of the curves: their group is unknown, or has "
                "one to four patients or events of a cause. Its setting small_counts includes those."
            )
        return Answer(counts=sent) if sent else Answer(silence="declined")

    def _check(self, answer: Answer, state: State) -> None:
        for own in answer.counts or []:
            require(own.group in self._groups(state), f"{own.group!r} is not an agreed group")
            size = len(state.grid) - (own.ending is not None)
            rising = own.starts[:1] == [0] and (np.diff([*own.starts, size]) > 0).all()
            require(rising and len(own.counts) == len(own.starts), "its counts do not fit the time grid")

    def _combine(self, answers: Mapping[str, Answer], state: State) -> State:
        sent = [own for answer in answers.values() for own in answer.counts or []]
        endings = list(dict.fromkeys(own.ending for own in sent if own.ending is not None))
        agreed, counts = self.agreed(state), []
        for group in self._groups(state):
            for cause in (None, *read_outcome(self.study, agreed.table, endings).causes):
                key = None if cause is None else label_key(cause)
                own = [c for c in sent if c.group == group and (c.ending and label_key(c.ending)) == key]
                if any(c.group == group for c in sent):
                    counts.append((group, cause, spread_counts(own, np.array(state.grid)).tolist()))
        if not counts:
            raise InputError("No site had a group that is large enough to count.")
        shown = {site: {own.group for own in answer.counts or []} for site, answer in answers.items()}
        notes = [
            f"Site {site!r} has no part in the curve of {group!r}."
            for site, own in shown.items()
            for group in self._groups(state)
            if group not in own
        ]
        return replace(state, counts=counts, notes=state.notes + notes, finished=True)

    def _groups(self, state: State) -> list[str]:
        if self.study.by is None:
            return [_ALL]
        return [label for column in self.agreed(state).schema.used[:1] for label in column.levels]


def merged_starts(counts: Ints, least: int) -> Ints:
    """Where the runs of intervals begin, so that each holds no event or at least `least`."""
    starts, held = [0], 0
    for index, count in enumerate(counts):
        held += count
        if held == 0 or held >= least:
            starts.append(index + 1)
            held = 0
    starts = starts[:-1] if held == 0 else starts
    while held and held < least and len(starts) > 1:  # The last few join the runs before them.
        held += counts[starts[-2] : starts.pop()].sum()
    return np.array(starts)


def spread_counts(sent: list[EventCounts], grid: Floats) -> Floats:
    """The count in each interval, and past the last. A merged run is shared out as all sites' events are.

    This is Turnbull's iteration. Smoothing the rates in each pass keeps it from heaping events on a few intervals.
    """
    runs = [(np.searchsorted(own.starts, np.arange(len(grid)), "right") - 1, np.array(own.counts)) for own in sent]
    if all(own.ending is None for own in sent):
        return np.sum([np.zeros(len(grid)), *(np.bincount(own.starts, own.counts, len(grid)) for own in sent)], axis=0)
    widths = np.diff(grid)
    totals = np.append(widths, 0)
    for _ in range(50):
        rates = np.convolve(np.pad(totals[:-1] / widths, 1, "edge"), [1, 2, 1], "valid")
        shape = np.append(rates * widths, 0)
        totals = np.sum([shape / np.maximum(np.bincount(run, shape), 1e-300)[run] * own[run] for run, own in runs], 0)
    return totals
