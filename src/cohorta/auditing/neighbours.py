"""Exact nearest neighbours by matrix products, in tiles so that memory does not grow with the tables."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cohorta.arrays import Floats, Ints
from cohorta.auditing.space import Space
from cohorta.auditing.tables import Rows

_QUERY_TILE, _REFERENCE_TILE = 128, 4096
# In so few dimensions, neighbours lie closer than a product in single precision can tell.
_NARROW = 8


@dataclass(frozen=True)
class Neighbours:
    """For each query: the closest `row`, the `distance` to it, and the distance to the `next` closest patient."""

    row: Ints
    distance: Floats
    next: Floats


def nearest(queries: Floats, reference: Rows, space: Space, own: Ints | None = None) -> Neighbours:
    """`own` is each query's patient in `reference`, whose rows are passed over. A tie goes to the earlier row."""
    points = space.points(queries)
    rows, squares = np.zeros((len(points), 2), int), np.full((len(points), 2), np.inf)
    each = np.arange(len(points))[:, None]
    for start in range(0, len(reference), _REFERENCE_TILE):
        tile = slice(start, start + _REFERENCE_TILE)
        found, measured = _best_two(points, space.points(reference.values[tile]), reference.patients[tile], own)
        rows, squares = np.hstack([rows, found + start]), np.hstack([squares, measured])
        first = squares.argmin(axis=1)[:, None]
        others = np.where(reference.patients[rows] == reference.patients[rows[each, first]], np.inf, squares)
        second = others.argmin(axis=1)[:, None]
        rows, squares = rows[each, np.hstack([first, second])], np.hstack([squares[each, first], others[each, second]])
    return Neighbours(rows[:, 0], *np.sqrt(squares).T)


def _best_two(points: Floats, others: Floats, patients: Ints, own: Ints | None) -> tuple[Ints, Floats]:
    """The closest rows of two different patients, and their squared distances, measured afresh without rounding."""
    dtype: Any = np.float64 if points.shape[1] <= _NARROW else np.float32
    left, right = np.pad(points, ((0, 0), (0, 1)), constant_values=1).astype(dtype), others.astype(dtype)
    right = np.vstack([-2 * right.T, (right**2).sum(axis=1)])
    rows_of = _RowsOfPatients(patients)
    found, usable = np.empty((len(points), 2), int), np.empty((len(points), 2), bool)
    for start in range(0, len(points), _QUERY_TILE):
        tile = slice(start, start + _QUERY_TILE)
        scores = left[tile] @ right
        if own is not None:
            scores[rows_of(own[tile])] = np.inf
        for place in range(2):
            best = found[tile, place] = scores.argmin(axis=1)
            usable[tile, place] = scores[np.arange(len(best)), best] < np.inf
            scores[rows_of(patients[best])] = np.inf
    return found, np.where(usable, ((others[found] - points[:, None]).astype(float) ** 2).sum(axis=2), np.inf)


class _RowsOfPatients:
    def __init__(self, patients: Ints) -> None:
        self._order = np.argsort(patients)
        self._sorted = patients[self._order]

    def __call__(self, wanted: Ints) -> tuple[Ints, Ints]:
        """Every pair of a position in `wanted` and a row of that patient."""
        first = np.searchsorted(self._sorted, wanted)
        counts = np.searchsorted(self._sorted, wanted, "right") - first
        places = np.arange(counts.sum()) + np.repeat(first - (np.cumsum(counts) - counts), counts)
        return np.repeat(np.arange(len(wanted)), counts), self._order[places]
