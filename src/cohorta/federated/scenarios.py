"""One table dealt to imagined sites: by a column, or as in the thesis's seven scenarios."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cohorta.arrays import Bools, Ints
from cohorta.errors import InputError, counted
from cohorta.table.cohort import deal_folds
from cohorta.table.frames import find_column
from cohorta.table.groups import Groups
from cohorta.table.values import as_numbers

_EQUAL, _SCARCE = (2000, 2000, 2000), (2000, 500, 50)
SIZES = {1: _EQUAL, 2: _SCARCE, 3: _SCARCE, 4: _EQUAL, 5: _SCARCE, 6: _SCARCE, 7: (3500, 3500)}
_SMALLEST = 50
_SKEWED = (4, 5, 6)
# In those scenarios, the share of sites 2 and 3 that is at or below the median.
_YOUNG_SHARE = {1: 0.95, 2: 0.05}
_MAX_SITES = 200


@dataclass(frozen=True)
class Split:
    """Each site's training rows, and the one test fifth as that site would have recorded it.

    `typical` marks the test rows that are like a site's own patients, which its generator should imitate.
    """

    sites: dict[str, pd.DataFrame]
    tests: dict[str, pd.DataFrame]
    typical: dict[str, Bools]


def split_by(table: pd.DataFrame, column: str, patients: Ints, rng: np.random.Generator) -> Split:
    column = find_column(table, column)
    groups, rest = Groups.of(table[[column]], len(table)), table.drop(columns=column)
    if not 2 <= len(groups.labels) <= _MAX_SITES:
        raise InputError(
            f"Column {column!r} has {counted(len(groups.labels), 'value')}; 2 to {_MAX_SITES} sites are possible."
        )
    test = deal_folds(groups.codes, patients, 5, rng) == 0
    own = {label: groups.codes == code for code, label in enumerate(groups.labels)}
    own = {label: rows for label, rows in own.items() if (rows & ~test).any()}
    return Split(
        {label: rest[rows & ~test] for label, rows in own.items()},
        dict.fromkeys(own, rest[test]),
        {label: rows[test] for label, rows in own.items()},
    )


def split_as(table: pd.DataFrame, scenario: int, outcome: list[str], column: str, rng: np.random.Generator) -> Split:
    """`column` is the one by which sites are skewed or, in scenario 7, that the second lacks. A row is a patient."""
    if scenario not in SIZES:
        raise InputError("`scenario=` is a number from 1 to 7.")
    ending = pd.factorize(table[outcome[1]], use_na_sentinel=False)[0] if outcome else np.zeros(len(table), int)
    test = deal_folds(ending, np.arange(len(table)), 5, rng) == 0
    young = np.zeros(len(table), bool)
    if scenario >= 4:
        column = find_column(table, column, "For `column=`, the table has")
    if scenario in _SKEWED:
        values = as_numbers(table[column]).to_numpy()
        young = values <= np.nanmedian(values[~test])

    free, sites, tests, typical = ~test, {}, {}, {}
    for index, size in reversed(list(enumerate(_sizes(scenario, int(free.sum()))))):
        name, share = f"site {index + 1}", _YOUNG_SHARE.get(index) if scenario in _SKEWED else None
        rows = _draw(free, young, size, share, rng)
        free, sites[name], tests[name] = free & ~rows, table[rows], table[test]
        most = test.sum() if share is None else min((test & young).sum() / share, (test & ~young).sum() / (1 - share))
        typical[name] = _draw(test, young, int(most), share, rng)[test]
    last = f"site {len(sites)}"
    for tables in (sites, tests):
        if scenario in (3, 6):
            tables[last] = _half_missing(tables[last], outcome, rng)
        if scenario == 7:
            tables[last] = tables[last].drop(columns=column)
    return Split(dict(sorted(sites.items())), tests, typical)


def _sizes(scenario: int, rows: int) -> list[int]:
    """The larger sites shrink to fit the table."""
    fixed = _SMALLEST * SIZES[scenario].count(_SMALLEST)
    factor = min(1, (rows - fixed) / (sum(SIZES[scenario]) - fixed))
    sizes = [size if size == _SMALLEST else int(size * factor) for size in SIZES[scenario]]
    if min(sizes) < _SMALLEST:
        raise InputError(f"The table is too small to give each site of scenario {scenario} {_SMALLEST} patients.")
    return sizes


def _draw(free: Bools, young: Bools, size: int, share: float | None, rng: np.random.Generator) -> Bools:
    count = 0 if share is None else round(size * share)
    parts = [(free, size)] if share is None else [(free & young, count), (free & ~young, size - count)]
    rows = np.zeros(len(free), bool)
    for among, wanted in parts:
        if among.sum() < wanted:
            raise InputError("Too few rows lie on one side of the median to skew the sites. Choose another `column=`.")
        rows[rng.choice(np.flatnonzero(among), wanted, replace=False)] = True
    return rows


def _half_missing(table: pd.DataFrame, outcome: list[str], rng: np.random.Generator) -> pd.DataFrame:
    return table.mask((rng.random(table.shape) < 0.5) & ~table.columns.isin(outcome)[None])
