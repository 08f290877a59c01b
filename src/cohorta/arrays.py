"""Names for the NumPy array types used throughout, and ways through large arrays."""

from collections.abc import Iterable, Iterator
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Ints = NDArray[np.integer]
Bools = NDArray[np.bool_]

_CELLS_PER_BLOCK = 2**21
_MANY = 2000


def row_blocks(rows: int, cells_per_row: int) -> Iterator[slice]:
    """Consecutive slices of `rows`, each of about 16 MB in float64. No rows give one empty slice."""
    size = max(1, _CELLS_PER_BLOCK // max(1, cells_per_row))
    return (slice(start, start + size) for start in range(0, max(rows, 1), size))


def cached_blocks(rows: int, columns: int) -> Iterator[slice]:
    """Slices of an array that fit a processor's cache, unless it is so wide that they would have few rows."""
    return row_blocks(rows, min(32 * columns, max(columns, 4096)))


def products_of(blocks: Iterable[Floats]) -> Floats:
    """X'X, from one or more blocks of X's rows."""
    products = (block.T @ block for block in blocks)
    return sum(products, next(products))


def places_in(ordered: np.ndarray, values: np.ndarray, side: Literal["left", "right"] = "left") -> Ints:
    """`np.searchsorted`, which is several times as quick on many values once they too are in order."""
    if min(len(ordered), len(values)) < _MANY:
        return np.searchsorted(ordered, values, side)
    order, places = np.argsort(values), np.empty(len(values), np.intp)
    places[order] = np.searchsorted(ordered, values[order], side)
    return places


def own_rows(values: Floats, rows: slice | Ints) -> Floats:
    """Some rows' part of an array that has a row per patient, or one row for all."""
    return values if len(values) == 1 else values[rows]
