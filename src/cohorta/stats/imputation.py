"""Multiple imputation by chained equations, with predictive mean matching."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.spatial import KDTree

from cohorta.arrays import Floats, Ints
from cohorta.stats.risk_sets import RiskTable, step_values
from cohorta.table.outcome import Outcome

_ROUNDS = 5
_DONORS = 5
_MAX_PREDICTORS = 60


def outcome_predictors(y: Outcome) -> Floats:
    """Each cause's event indicator and Nelson-Aalen hazard over the row's follow-up (White and Royston 2009).

    Imputing without them would pull every coefficient toward 0.
    """
    middle = Outcome((y.time + y.end) / 2, y.event, y.causes, y.entry)
    table = RiskTable.of(middle)
    cumulative = np.cumsum(table.hazards, axis=1)
    hazard = cumulative[:, table.position] - (
        0 if y.entry is None else step_values(table.times, cumulative, y.entry, 0)
    )
    return np.column_stack([y.event[:, None] == np.arange(1, len(y.causes) + 1), hazard.T])


def impute(
    values: Floats, blocks: Sequence[slice], known: Floats, count: int, rng: np.random.Generator
) -> Iterator[Floats]:
    """`count` completed copies of `values`. Each block of columns, such as a category's indicators, is drawn as one.

    `known` holds further predictors. A missing cell takes the value of an observed row whose prediction is close,
    so it is always a value that occurs.
    """
    gaps = [(block, np.isnan(values[:, block]).any(axis=1)) for block in blocks]
    tasks = [(block, np.flatnonzero(gap), np.flatnonzero(~gap)) for block, gap in gaps if gap.any()]
    raw = np.column_stack([values, known])
    standard = np.column_stack(
        [(raw - np.nanmean(raw, axis=0)) / np.maximum(np.nanstd(raw, axis=0), 1e-300), np.ones(len(raw))]
    )
    for _ in range(count):
        work, donors = standard.copy(), [rng.choice(seen, len(missing)) for _, missing, seen in tasks]
        for (block, missing, _), donor in zip(tasks, donors, strict=True):
            work[missing, block] = work[donor, block]
        gram = work.T @ work
        for index in list(range(len(tasks))) * _ROUNDS:
            block, missing, seen = tasks[index]
            donors[index] = _draw_donors(work, gram, block, missing, seen, values.shape[1], rng)
            work[missing, block] = work[donors[index], block]
            gram[block] = work[:, block].T @ work
            gram[:, block] = gram[block].T
        completed = values.copy()
        for (block, missing, _), donor in zip(tasks, donors, strict=True):
            completed[missing, block] = values[donor, block]
        yield completed


def _draw_donors(
    work: Floats, gram: Floats, block: slice, missing: Ints, seen: Ints, covariates: int, rng: np.random.Generator
) -> Ints:
    others = np.delete(np.arange(covariates), block)
    closest = np.argsort(-np.abs(gram[block][:, others]).max(axis=0))[: min(_MAX_PREDICTORS, len(seen) // 3)]
    used = np.append(others[closest], np.arange(covariates, len(gram)))
    absent = work[missing]
    both = np.append(used, np.arange(len(gram))[block])
    observed = gram[np.ix_(both, both)] - absent[:, both].T @ absent[:, both]
    size = len(used)
    root = cholesky(observed[:size, :size] + 1e-5 * len(seen) * np.eye(size))
    fitted = cho_solve((root, False), observed[:size, size:])
    residual = np.maximum(np.diag(observed[size:, size:]) - np.sum(fitted * observed[:size, size:], axis=0), 0)
    # The coefficients are drawn from their posterior, so that the imputations vary as much as they are unsure.
    spread = np.sqrt(residual / rng.chisquare(max(len(seen) - size, 1)))
    drawn = fitted + solve_triangular(root, rng.standard_normal(fitted.shape)) * spread
    coef = np.zeros((len(gram), fitted.shape[1]))
    coef[used] = fitted
    return seen[_near((work @ coef)[seen], absent[:, used] @ drawn, rng)]


def _near(offered: Floats, wanted: Floats, rng: np.random.Generator) -> Ints:
    """For each wanted row, one of the nearest offered rows, or any other that is offered at the same value."""
    order = np.argsort(offered[:, 0])
    offered = offered[order]
    if offered.shape[1] == 1:
        place = np.searchsorted(offered[:, 0], wanted[:, 0]) + rng.integers(-_DONORS, _DONORS, len(wanted))
        place = np.clip(place, 0, len(order) - 1)
    else:
        found = KDTree(offered).query(wanted, range(1, min(2 * _DONORS, len(offered)) + 1), eps=0.5)[1]
        place = found[np.arange(len(wanted)), rng.integers(found.shape[1], size=len(wanted))]
    first, stop = (np.searchsorted(offered[:, 0], offered[place, 0], side) for side in ("left", "right"))
    return order[rng.integers(first, stop)]
