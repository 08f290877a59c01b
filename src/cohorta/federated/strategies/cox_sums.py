"""A site's part in a federated Cox model: which rows it sums over, and the sums."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cohorta.arrays import Bools, Floats, Ints
from cohorta.errors import InputError
from cohorta.federated.cohorts import Agreed
from cohorta.federated.messages import Score
from cohorta.federated.site import Site
from cohorta.federated.summaries import rounded_nonzero
from cohorta.stats.cox import CoxScore, cox_score
from cohorta.stats.partial_likelihood import RiskSets
from cohorta.synthesis.codec import holders
from cohorta.table.cohort import Cohort
from cohorta.table.frames import loose_name
from cohorta.table.schema import RARE_BELOW

# A step too far has no finite score. One this low makes the search shorten the step all the same.
_WORST = -1e25
_LEAST_SHARE = 0.9


@dataclass(frozen=True)
class Summed:
    """The rows that a site's sums rest on, and what it went without to keep small counts at home."""

    cohort: Cohort
    rows_left_out: int = 0
    columns_left_out: tuple[str, ...] = ()

    @classmethod
    def of(cls, site: Site, agreed: Agreed, complete_only: bool) -> "Summed":
        """A term that one to four patients differ in has a row of the information that is little else than theirs.

        Leaving those patients out depends on covariates alone, so it does not bias a regression. Where that would
        take over a tenth of the rows, the column counts as missing instead.
        """
        cohort, design = agreed.cohort(site), agreed.design
        if cohort.rows_are_dependent:
            raise InputError(
                f"A patient's rows are not successive periods, which needs robust errors. {site.why_grouped}"
            )
        usable = cohort.complete if complete_only else np.ones(len(site), bool)
        keep, matrix, before = usable, cohort.matrix.copy(), -1
        matrix[:, np.nanmax(agreed.matrix, axis=0) == np.nanmin(agreed.matrix, axis=0)] = np.nan  # It has no term.
        blanked: list[str] = []
        own = {loose_name(name): cells for name, cells in site.natural.items()}
        while not site.policy.small_counts and keep.sum() != before:  # Taking rows out can leave another value rare.
            before = keep.sum()
            for index, column in enumerate(cohort.schema.used):
                if np.isnan(matrix[:, index]).all() or (cells := own.get(loose_name(column.name))) is None:
                    continue
                rare = (
                    _rare_labels(cells, keep, site.patients)
                    if column.kind == "category"
                    else _rare_values(matrix[:, index], keep, site.patients)
                )
                if (keep & ~rare).sum() >= _LEAST_SHARE * usable.sum() or not rare.any():
                    keep = keep & ~rare
                else:
                    matrix[:, index], blanked = np.nan, [*blanked, column.name]
            for values in design.terms(design.base(matrix)).T if design.interactions or design.knots else ():
                keep = keep & ~_rare_values(values, keep, site.patients)
        if len(np.unique(site.patients[keep])) < site.policy.min_patients:
            raise InputError(f"Fewer than {site.policy.min_patients} patients are left to sum over.")
        return cls(replace(cohort, matrix=matrix)[keep], int(usable.sum() - keep.sum()), tuple(blanked))


def own_score(site: Site, sets: RiskSets, terms: Floats, coef: Floats) -> Score:
    """The score of one to four events would be little more than those patients' rows, so it counts as none."""
    nothing = np.zeros(len(coef)), np.zeros((len(coef), len(coef)))
    if len(sets.events) < (1 if site.policy.small_counts else RARE_BELOW):
        return as_score((0.0, *nothing))
    with np.errstate(all="ignore"):
        found = cox_score(sets, terms, coef)
    usable = (np.abs([found[0], *found[1], *found[2].ravel()]) < -_WORST).all()
    return as_score(found if usable else (_WORST, *nothing), rounded_nonzero(len(sets.events)))


def as_score(parts: CoxScore, events: int = 0) -> Score:
    return Score(value=float(parts[0]), gradient=parts[1].tolist(), information=parts[2].tolist(), events=events)


def total(scores: list[Score]) -> CoxScore:
    return (
        sum(score.value for score in scores),
        np.sum([score.gradient for score in scores], axis=0),
        np.sum([score.information for score in scores], axis=0),
    )


def own_covariance(base: Floats, least: int) -> list[list[float | None]]:
    """Each pair's, over the rows that have both; None if those are fewer than `least`."""
    covariance = pd.DataFrame(base).cov(min_periods=least)
    return covariance.astype(object).where(covariance.notna(), None).to_numpy().tolist()


def pooled_covariance(sent: list[list[list[float | None]]], rows: list[int]) -> Floats:
    """Each entry's mean over the sites that have it, made into a valid covariance."""
    mean = np.ma.filled(np.ma.average(np.ma.masked_invalid(np.array(sent, float)), axis=0, weights=rows), 0)
    spread = np.sqrt(np.maximum(np.diag(mean), 0))
    scale = np.outer(spread, spread)  # A column that never varies must stay at exactly 0.
    values, vectors = np.linalg.eigh(np.divide(mean + mean.T, 2 * scale, out=np.zeros_like(mean), where=scale > 0))
    return (vectors * np.maximum(values, 0)) @ vectors.T * scale


def _rare_labels(cells: pd.Series, rows: Bools, patients: Ints) -> Bools:
    codes, rare = pd.factorize(cells)[0], np.zeros(len(cells), bool)
    rows = rows & (codes >= 0)
    rare[rows] = holders(codes[rows], patients[rows])[codes[rows]] < RARE_BELOW
    return rare


def _rare_values(values: Floats, rows: Bools, patients: Ints) -> Bools:
    """The rows that have a value at all, or another than the usual one, if under five patients do."""
    present = rows & ~np.isnan(values)
    unusual = present & ~np.isin(values, pd.Series(values[present]).mode()[:1])
    return next((own for own in (present, unusual) if 0 < len(np.unique(patients[own])) < RARE_BELOW), rows & False)
