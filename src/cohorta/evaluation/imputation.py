"""Multiple imputation of a table's missing cells, through a latent normal score for each cell."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cohorta import settings
from cohorta.arrays import Floats, Ints
from cohorta.errors import InputError, quiet, quoted, warn
from cohorta.stats.imputation import impute as draw_copies
from cohorta.stats.partial_likelihood import RiskSets
from cohorta.survival.experience import at_midpoints
from cohorta.table.cohort import Cohort
from cohorta.table.design import Design
from cohorta.table.frames import as_frame
from cohorta.table.outcome import Outcome

_MOST_COLUMNS = 1000
# The best guess is a mean over draws. A small table affords more of them.
_DRAWN_CELLS, _FEWEST_DRAWS, _MOST_DRAWS = 2_000_000, 25, 200
_RULES = {"copies": settings.whole(1, 1000), "random_state": settings.SEED}


@dataclass(frozen=True)
class Imputation:
    """Tables with the columns, types and index of the one given.

    Attributes:
        copies: independent draws. Analyse each, and pool the results by Rubin's rules.
        best: each cell's best single guess. It understates the spread, so it is for description, not inference.
        filled: True where a cell was filled.
    """

    copies: list[pd.DataFrame]
    best: pd.DataFrame
    filled: pd.DataFrame


def impute(X: Any, y: Any = None, *, copies: int = 5, random_state: int | None = 0) -> Imputation:
    """Fill the missing cells of `X`, each with a value that its column holds.

    Give the outcome `y` if the copies are for estimating effects on it, which are otherwise drawn toward none.
    Leave it out if they will be used to test a model's predictions. Identifiers and free text are left as they are.
    """
    settings.check_settings(locals(), _RULES)
    raw, rng = as_frame(X), np.random.default_rng(random_state)
    cohort = Cohort.read(X, Outcome(np.ones(len(raw)), np.zeros(len(raw), int)) if y is None else y)
    columns, gaps = cohort.schema.used, np.isnan(cohort.matrix)
    if len(columns) > _MOST_COLUMNS:
        raise InputError(f"Imputation takes up to {_MOST_COLUMNS:,} columns, but the table has {len(columns):,}.")
    if skipped := [column.name for column in cohort.schema.columns if column.missing and not column.used]:
        warn(f"Not filled: {quoted(skipped)} (identifiers, free text or empty).")
    lone = np.fmin.reduce(cohort.matrix, axis=0) == np.fmax.reduce(cohort.matrix, axis=0)
    if ticks := [column.name for column, alone in zip(columns, lone & gaps.any(axis=0), strict=True) if alone]:
        warn(f"Not filled: {quoted(ticks)} (one value and blanks, so a blank may mean no).")
    drawn, best = _draws(cohort, copies, rng) if gaps.any() else ([np.empty(0)] * copies, np.empty(0))

    def completed(values: Floats) -> pd.DataFrame:
        table, parts = raw.copy(), np.split(values, np.cumsum(gaps.sum(axis=0)))
        for index in np.flatnonzero(gaps.any(axis=0) & ~lone):
            source: Ints = np.arange(len(raw))
            source[gaps[:, index]] = _donors(cohort.matrix[:, index], parts[index], rng)
            source = _one_for_each_patient(cohort, cohort.matrix[:, index], source)
            table[columns[index].name] = raw[columns[index].name].array.take(source)
        return table

    filled = pd.DataFrame(gaps & ~lone, raw.index, [column.name for column in columns])
    return Imputation(
        list(map(completed, drawn)), completed(best), filled.reindex(columns=raw.columns, fill_value=False)
    )


def _draws(cohort: Cohort, copies: int, rng: np.random.Generator) -> tuple[list[Floats], Floats]:
    """The missing cells, column after column: for each copy, and at their mean or most likely level."""
    gaps, y = np.isnan(cohort.matrix), at_midpoints(cohort.outcome)
    with quiet():
        design = Design.learn(cohort.schema, cohort.matrix)
        base = design.base(cohort.matrix)
        design = design.standardised(design.filled(base), drop_collinear=False)

    def cells(completed: Floats) -> Floats:
        parts = []
        for rows, codes, block, column in zip(gaps.T, design.levels, design.blocks, cohort.matrix.T, strict=True):
            own = completed[rows, block]
            if codes is not None:
                levels = np.append(np.nanmin(column), codes)
                own = levels[np.column_stack([1 - own.sum(axis=1), own]).argmax(axis=1), None]
            parts.append(own[:, 0])
        return np.concatenate(parts)

    count = max(copies, int(np.clip(_DRAWN_CELLS // base.size, _FEWEST_DRAWS, _MOST_DRAWS)))
    causes = [RiskSets(y, int(cause)) for cause in y.causes_by_size]
    kept, total = [], np.zeros_like(base)
    for index, copy in enumerate(draw_copies(base, design, causes, np.empty((len(base), 0)), count, rng, shrink=True)):
        total += copy
        kept += [cells(copy)] if index % (count // copies) == 0 else []
    return kept[:copies], cells(total / count)


def _one_for_each_patient(cohort: Cohort, cells: Floats, source: Ints) -> Ints:
    """If no patient's known `cells` differ, a gap takes the patient's own value, or one draw for all their rows."""
    if cohort.patient_count == len(cohort) or pd.Series(cells).groupby(cohort.patients).nunique().max() > 1:
        return source
    order = np.argsort(np.isnan(cells), kind="stable")
    first = order[np.unique(cohort.patients[order], return_index=True)[1]]
    return np.where(np.isnan(cells), source[first[cohort.patients]], source)


def _donors(cells: Floats, wanted: Floats, rng: np.random.Generator) -> Ints:
    """For each wanted value, a random row among those that hold the nearest one."""
    order = np.argsort(cells, kind="stable")
    values, first, counts = np.unique(cells[order[: (~np.isnan(cells)).sum()]], return_index=True, return_counts=True)
    nearest = np.searchsorted((values[:-1] + values[1:]) / 2, wanted)
    return order[first[nearest] + rng.integers(counts[nearest])]
