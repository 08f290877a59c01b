"""Names for the NumPy array types used throughout, and row blocks for bounded memory."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Ints = NDArray[np.integer]
Bools = NDArray[np.bool_]

_CELLS_PER_BLOCK = 2**21


def row_blocks(rows: int, cells_per_row: int) -> Iterator[slice]:
    """Consecutive slices of `rows`, each of about 16 MB in float64. No rows give one empty slice."""
    size = max(1, _CELLS_PER_BLOCK // max(1, cells_per_row))
    return (slice(start, start + size) for start in range(0, max(rows, 1), size))


def own_rows(values: Floats, rows: slice | Ints) -> Floats:
    """Some rows' part of an array that has a row per patient, or one row for all."""
    return values if len(values) == 1 else values[rows]
