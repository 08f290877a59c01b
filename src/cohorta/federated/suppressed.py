"""Counts that sites keep to themselves because they are under five. Taking them for 0 would make every risk too low."""

import numpy as np
from scipy.special import gammaln, softmax

from cohorta.arrays import Floats
from cohorta.table.schema import RARE_BELOW


def expected_counts(counts: Floats, patients: Floats, least: int) -> Floats:
    """`counts` by site, with each NaN, a count from `least` to four, replaced by its expectation.

    Counts are taken to be Poisson at one rate for all sites' `patients`, which is fitted by EM.
    """
    hidden, possible = np.isnan(counts), np.arange(least, RARE_BELOW)
    filled = np.where(hidden, possible.mean(), counts)
    for _ in range(100):
        means = np.maximum(filled.sum() / patients.sum() * patients[hidden], 1e-12)
        filled[hidden] = softmax(np.log(means)[:, None] * possible - gammaln(possible + 1), axis=1) @ possible
    return filled
