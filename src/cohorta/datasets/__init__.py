"""One real table, and simulated cohorts whose true curves are known."""

from pathlib import Path

import pandas as pd

from cohorta.datasets.simulation import Simulation, simulate
from cohorta.table.read import read_table

__all__ = ["Simulation", "gbsg2", "simulate"]


def gbsg2() -> pd.DataFrame:
    """686 women with node-positive breast cancer; `time` is in days, and `cens` is 1 for recurrence or death.

    German Breast Cancer Study Group 2 (Schumacher et al., Journal of Clinical Oncology, 1994), from the R
    package TH.data by way of lifelines (MIT licence).
    """
    return read_table(Path(__file__).with_name("gbsg2.csv"))
