"""Keeping distinctive real rows out of a sample.

A real row is distinctive if fewer than five patients hold it and, were the columns independent, a table of this size
would hold it less than once in a hundred. Rows that could match by chance stay: a gap there would itself tell.
"""

import numpy as np
import pandas as pd

from cohorta.arrays import Floats, Ints
from cohorta.synthesis.codec import holders
from cohorta.synthesis.layout import row_keys
from cohorta.table.schema import RARE_BELOW

_CHANCE = 0.01


def distinctive_rows(values: dict[str, Floats], patients: Ints) -> np.ndarray:
    """Their hashes, sorted."""
    keys, log_expected = row_keys(np.column_stack(list(values.values()))), np.full(len(patients), np.log(len(patients)))
    for column in values.values():
        position = pd.factorize(column, use_na_sentinel=False)[0]
        log_expected += np.log(np.bincount(position) / len(column))[position]
    position = pd.factorize(keys)[0]
    return np.unique(keys[(holders(position, patients)[position] < RARE_BELOW) & (log_expected < np.log(_CHANCE))])
