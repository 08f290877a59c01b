"""Intervals and tests that are not particular to survival data."""

import numpy as np
from scipy import special

from cohorta import settings
from cohorta.arrays import Floats

_LEVEL = {"level": settings.number("a number between 0 and 1, such as 0.95", lambda value: 0 < value < 1)}


def normal_quantile(level: float) -> float:
    """How many standard errors a two-sided interval reaches."""
    return float(t_quantile(level, np.inf))


def t_quantile(level: float, freedom: Floats | float) -> Floats:
    settings.check_settings({"level": level}, _LEVEL)
    return special.stdtrit(freedom, (1 + level) / 2)


def two_sided_p(statistic: Floats | float, freedom: Floats | float) -> Floats:
    return 2 * special.stdtr(freedom, -np.abs(statistic))


def holm(p: Floats) -> Floats:
    """Holm's step-down adjustment. A missing p-value stays missing and does not count as a test."""
    order = np.argsort(p)
    adjusted = np.empty(len(p))
    adjusted[order] = np.minimum(1, np.maximum.accumulate(p[order] * (np.isfinite(p).sum() - np.arange(len(p)))))
    return adjusted


def pool_imputations(estimates: Floats, variances: Floats, complete_freedom: float) -> tuple[Floats, Floats, Floats]:
    """Rubin's rules over the first axis: the estimate, its error, and Barnard and Rubin's degrees of freedom."""
    count = len(estimates)
    between = (1 + 1 / count) * estimates.var(axis=0, ddof=1)
    total = variances.mean(axis=0) + between
    # The share of the variance that the missing cells cause.
    lost = np.divide(between, total, out=np.zeros_like(total), where=total > 0)
    observed = (complete_freedom + 1) / (complete_freedom + 3) * complete_freedom * (1 - lost)
    return estimates.mean(axis=0), np.sqrt(total), 1 / (lost**2 / (count - 1) + 1 / observed)


def resampled_mean(values: Floats, folds: int) -> tuple[float, float, int]:
    """The mean of per-fold figures from repeated cross-validation, its standard error and degrees of freedom.

    Training sets overlap, so the figures are correlated. Nadeau and Bengio's correction adds the ratio of test
    to training rows to the usual 1 / folds. Repeats bring no new patients, so they sharpen the estimate of the
    variance but do not shrink it. Missing figures are left out.
    """
    values = values[np.isfinite(values)]
    if len(values) < 2:
        return float(values[0]) if len(values) else np.nan, np.nan, 1
    return (
        float(values.mean()),
        float(np.sqrt((1 / min(len(values), folds) + 1 / (folds - 1)) * values.var(ddof=1))),
        len(values) - 1,
    )
