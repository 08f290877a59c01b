"""Calibration over the whole distribution of time, and not just at one time."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from cohorta.arrays import Bools, Floats

_MOST_BINS, _EVENTS_PER_BIN = 10, 10


@dataclass(frozen=True)
class DistributionCalibration:
    """`bins` has the `observed` and `expected` events up to each value `hazard` of the predicted cumulative hazard."""

    bins: pd.DataFrame
    statistic: float
    p: float


def distribution_calibration(hazard: Floats, happened: Bools) -> DistributionCalibration:
    """From each patient's predicted cumulative hazard of a cause at the end of their follow-up.

    If the model is right, those are a censored sample of a unit exponential (Cox and Snell 1968), so in any range
    the expected events equal the patients' total exposure to it. This is Haider's D-calibration with the censored
    patients counted for just as long as they were followed, which keeps the chi-squared test at its level. The bins
    have equal expected counts.
    """
    ordered = np.sort(hazard)
    exposure = np.append(0, np.cumsum(np.diff(ordered, prepend=0) * np.arange(len(ordered), 0, -1)))
    count = int(np.clip(exposure[-1] // _EVENTS_PER_BIN, 1, _MOST_BINS))
    ends = np.interp(np.arange(1, count + 1) / count * exposure[-1], exposure, np.append(0, ordered))
    observed = np.bincount(np.searchsorted(ends[:-1], hazard[happened]), minlength=count)
    expected = exposure[-1] / count
    statistic = float(np.sum((observed - expected) ** 2) / expected) if expected else np.nan
    bins = pd.DataFrame({"hazard": ends, "observed": observed, "expected": expected})
    return DistributionCalibration(bins, statistic, float(chdtrc(count, statistic)))
