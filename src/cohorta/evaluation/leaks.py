"""Finding covariates that give the outcome away: they were recorded after it, or computed from it."""

import numpy as np
from scipy.stats import rankdata

from cohorta.arrays import Bools, Floats
from cohorta.table.cohort import Cohort
from cohorta.table.schema import Column

# Below this many rows on either side, a real effect can separate the outcomes by chance.
_ENOUGH = 10
_MAX_ROWS = 50_000


def find_leaks(cohort: Cohort) -> dict[str, str]:
    """Each suspect column's name, with the reason in words. A leak that is only partial can still go unseen."""
    rows = slice(None, None, -(-len(cohort) // _MAX_ROWS))
    y, matrix = cohort.outcome[rows], cohort.matrix[rows]
    statuses = [y.event > 0, *(y.event == cause + 1 for cause in range(len(y.causes)) if len(y.causes) > 1)]
    durations = [y.end] if y.entry is None else [y.end, y.end - y.entry]
    like_entry = np.zeros(matrix.shape[1], bool) if y.entry is None else _correlated(matrix, y.entry)
    in_order = [_correlated(matrix, time) | _correlated(matrix[statuses[0]], time[statuses[0]]) for time in durations]
    leaks = {}
    for index, (column, cells) in enumerate(zip(cohort.schema.used, matrix.T, strict=True)):
        reasons = [_reveals_status(column, cells, status) for status in statuses]
        if column.kind != "category" and not like_entry[index]:
            reasons += [_reveals_time(cells, time, own[index]) for time, own in zip(durations, in_order, strict=True)]
        if column.kind == "category":
            reasons += [_bands_of_time(cells, time) for time in durations]
        if reason := next(filter(None, reasons), None):
            leaks[column.name] = reason
    rest = [i for i, column in enumerate(cohort.schema.used) if column.kind != "category" and column.name not in leaks]
    for index in _add_up_to_time(matrix[:, rest], durations[-1]):
        leaks[cohort.schema.used[rest[index]].name] = "together with other columns, it gives the follow-up time"
    return leaks


def _reveals_status(column: Column, cells: Floats, status: Bools) -> str | None:
    guessing = min(status.sum(), (~status).sum())  # The errors of always guessing the commoner status.
    if guessing < _ENOUGH:
        return None
    present = ~np.isnan(cells)
    for side in (present, ~present):
        # A cause of death may be known for only some who died, but never for the living.
        if side.sum() >= max(3 * _ENOUGH, status.sum() / 4) and status[side].all() and status.mean() < 0.8:
            return f"it is {'filled in' if side is present else 'empty'} only for patients who had the event"
    values, position = np.unique(cells[present], return_inverse=True)
    events, others = (np.bincount(position, side[present], len(values)) for side in (status, ~status))
    if column.kind == "category":
        errors = np.maximum(np.minimum(events, others), events + others == 1).sum()
    else:
        below = np.append(0, np.cumsum(events - others))
        errors = min((others.sum() + below).min(), (events.sum() - below).min())
    errors += min(status[~present].sum(), (~status[~present]).sum())
    if errors <= 0.1 * guessing:
        return f"it alone tells who had the event in {1 - errors / len(cells):.0%} of rows"
    return None


def _reveals_time(cells: Floats, time: Floats, in_order: bool) -> str | None:
    equal = cells == time
    if equal.mean() >= 0.25 and len(np.unique(time[equal])) >= 2 * _ENOUGH:
        return f"it equals the follow-up time in {equal.mean():.0%} of rows"
    return "it puts patients in almost exactly the order of their times" if in_order else None


def _bands_of_time(codes: Floats, time: Floats) -> str | None:
    rank, level = rankdata(time), np.nan_to_num(codes + 1).astype(int)
    counts = np.bincount(level)
    within = rank - (np.bincount(level, rank) / np.maximum(counts, 1))[level]
    enough = len(time) >= _ENOUGH * np.count_nonzero(counts)
    return (
        "its labels are almost exactly bands of the follow-up time"
        if enough and within.var() < 0.1 * rank.var()
        else None
    )


def _correlated(matrix: Floats, time: Floats) -> Bools:
    """For each column, whether its filled cells rank the rows as `time` does. Those with no gap are ranked together."""
    gaps, result = np.isnan(matrix), np.zeros(matrix.shape[1], bool)
    whole = ~gaps.any(axis=0)
    result[whole] = _ranks_agree(matrix.T[whole], time)
    for index in np.flatnonzero(~whole):
        result[index] = _ranks_agree(matrix[~gaps[:, index], index][None], time[~gaps[:, index]])[0]
    return result


def _ranks_agree(columns: Floats, time: Floats) -> Bools:
    if len(time) < 2 * _ENOUGH or not len(columns):
        return np.zeros(len(columns), bool)
    ranks, own = (rankdata(values, axis=-1) - (len(time) + 1) / 2 for values in (columns, time))
    return np.abs(ranks @ own) > 0.95 * np.linalg.norm(ranks, axis=1) * np.linalg.norm(own)


def _add_up_to_time(numbers: Floats, time: Floats) -> list[int]:
    """The columns in a near-exact linear formula for the time, such as a last visit's date less the first's."""
    gaps = np.isnan(numbers)
    complete = np.flatnonzero(gaps.mean(axis=0) <= 0.2)
    rows = gaps[:, complete].sum(axis=1) == 0
    numbers, time = numbers[rows], time[rows]
    if not 2 <= len(complete) <= min(200, len(time) / _ENOUGH) or not np.ptp(time):
        return []
    design = numbers[:, complete] - numbers[:, complete].mean(axis=0)
    design /= np.maximum(design.std(axis=0), np.finfo(float).tiny)
    target = (time - time.mean()) / time.std()
    effects = np.linalg.lstsq(design, target)[0]
    return complete[np.abs(effects) > 0.1].tolist() if np.var(target - design @ effects) < 0.02 else []
