"""Keeping distinctive real rows out of a sample.

Rows that could match by chance stay: a gap there would distort the sample, and would itself tell. `docs/synthesis.md`
states the rule.
"""

import numpy as np
import pandas as pd

from cohorta.arrays import Floats, Ints
from cohorta.synthesis.codec import holders
from cohorta.synthesis.layout import row_keys
from cohorta.table.schema import RARE_BELOW

# How often a table of this size would hold a row, were its columns independent.
_UNLIKELY, _ALL_BUT_IMPOSSIBLE = 0.01, 1e-6
# If more of the unlikely real rows than this match another patient's, the columns' dependence makes matches ordinary.
_MATCHING_SHARE = 0.02


def distinctive_rows(values: dict[str, Floats], patients: Ints) -> np.ndarray:
    """Their hashes, sorted."""
    keys, log_expected = row_keys(np.column_stack(list(values.values()))), np.full(len(patients), np.log(len(patients)))
    for column in values.values():
        position = pd.factorize(column, use_na_sentinel=False)[0]
        log_expected += np.log(np.bincount(position) / len(column))[position]
    position = pd.factorize(keys)[0]
    held, unlikely = holders(position, patients)[position], log_expected < np.log(_UNLIKELY)
    if np.sum(held[unlikely] > 1) > _MATCHING_SHARE * unlikely.sum():
        unlikely = log_expected < np.log(_ALL_BUT_IMPOSSIBLE)
    return np.unique(keys[unlikely & (held < RARE_BELOW)])
