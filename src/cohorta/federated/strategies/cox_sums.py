"""A site's part in a federated Cox model: which rows it sums over, and the sums."""

import numpy as np
import pandas as pd

from cohorta.arrays import Bools, Floats, Ints
from cohorta.errors import InputError, counted, quoted, warn
from cohorta.federated.messages import Score
from cohorta.federated.site import Site
from cohorta.stats.cox import CoxScore, cox_score
from cohorta.stats.partial_likelihood import RiskSets
from cohorta.synthesis.codec import holders
from cohorta.table.cohort import Cohort
from cohorta.table.design import Design
from cohorta.table.schema import RARE_BELOW, category_of

# A step too far has no finite score. One this low makes the search shorten the step all the same.
_WORST = -1e25


def summed_rows(site: Site, cohort: Cohort, design: Design, complete_only: bool) -> Cohort:
    """The rows that the site's sums may rest on, with a warning for any that it keeps back."""
    if cohort.rows_are_dependent:
        raise InputError("A patient has several rows that are not successive periods, which needs robust errors.")
    keep = cohort.complete if complete_only else np.ones(len(site), bool)
    if not site.policy.small_counts:
        usable, keep = keep.sum(), _without_rare(site, design.terms(design.base(cohort.matrix)), keep)
        y, advice = cohort.outcome[keep], "Its setting small_counts includes them."
        if left := int(usable - keep.sum()):
            warn(
                f"Site {site.name!r} keeps {counted(left, 'row')} out of the Cox sums, for values that fewer than "
                f"five of its patients hold. {advice}"
            )
        if few := [cause for cause, count in zip(y.causes, y.event_counts, strict=True) if 0 < count < RARE_BELOW]:
            warn(f"Site {site.name!r} sends no sums for cause {quoted(few)}, with fewer than five events. {advice}")
    if len(np.unique(site.patients[keep])) < site.policy.min_patients:
        raise InputError(f"Fewer than {site.policy.min_patients} patients are left to sum over.")
    return cohort[keep]


def own_score(site: Site, sets: RiskSets, terms: Floats, coef: Floats) -> Score:
    """The score of one to four events would be little more than those patients' rows, so it counts as none."""
    nothing = np.zeros(len(coef)), np.zeros((len(coef), len(coef)))
    if len(sets.events) < (1 if site.policy.small_counts else RARE_BELOW):
        return as_score((0.0, *nothing))
    with np.errstate(all="ignore"):
        found = cox_score(sets, terms, coef)
    return as_score(found if (np.abs([found[0], *found[1], *found[2].ravel()]) < -_WORST).all() else (_WORST, *nothing))


def as_score(parts: CoxScore) -> Score:
    return Score(value=float(parts[0]), gradient=parts[1].tolist(), information=parts[2].tolist())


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
    spread = np.sqrt(np.where(np.diag(mean) > 0, np.diag(mean), 1))
    values, vectors = np.linalg.eigh((mean + mean.T) / 2 / np.outer(spread, spread))
    return (vectors * np.maximum(values, 0)) @ vectors.T * np.outer(spread, spread)


def _without_rare(site: Site, terms: Floats, keep: Bools) -> Bools:
    """Less the rows with a label, or with anything but a term's usual value, that fewer than five patients have.

    That term's row of the information matrix would be little else than their covariates. Leaving them out depends
    on covariates alone, so it does not bias a regression.
    """
    labelled = [site.natural[name] for name in site.covariates if site.kinds[name] == "category"]
    labels = [np.nan_to_num(category_of(own, pool=False).read(own, False), nan=-1).astype(int) for own in labelled]
    alike = np.zeros(len(site), int)
    while True:  # Taking rows out can leave another value rare.
        rare = np.zeros(len(site), bool)
        for codes in labels:
            rare |= _rare(codes, keep & (codes >= 0), site.patients)
        for values in terms.T:
            if (present := keep & ~np.isnan(values)).any():
                unusual = values != pd.Series(values[present]).mode().iloc[0]
                rare |= _rare(alike, present & unusual, site.patients) | _rare(alike, present, site.patients)
        if not rare.any():
            return keep
        keep = keep & ~rare


def _rare(codes: Ints, rows: Bools, patients: Ints) -> Bools:
    rare = np.zeros(len(codes), bool)
    rare[rows] = holders(codes[rows], patients[rows])[codes[rows]] < RARE_BELOW
    return rare
