"""A fixed sample of a large table, for summaries that more rows would only slow down."""

import numpy as np

from cohorta.arrays import Ints


def sample_of(rows: int, most: int) -> Ints:
    """Every row, or the same random `most` of them each time, in order."""
    return np.arange(rows) if rows <= most else np.sort(np.random.default_rng(0).choice(rows, most, replace=False))
