"""A table's values as a network's inputs, on scales learned from the training rows."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import ndtri

from cohorta import store
from cohorta.arrays import Bools, Floats, Ints, row_blocks
from cohorta.table.schema import Column, Schema

Scaling = Literal["rank", "standard"]

# The outer half percent on each side is cut off, so one wild value cannot move a prediction far.
_KNOT_QUANTILES = np.linspace(0.005, 0.995, 50)


@store.register
@dataclass(frozen=True)
class Inputs:
    """How one column becomes inputs: a number through a piecewise-linear scale, a category as indicators.

    Every input is centred, so 0 stands for both the average and a missing cell.
    """

    knots: Floats | None  # None for a category. Empty for a number that is only shifted and stretched.
    scores: Floats
    centre: Floats  # One per input.
    spread: float
    missing_share: float | None  # None if there is no input for missingness.

    @property
    def width(self) -> int:
        return len(self.centre) + (self.missing_share is not None)

    @property
    def two_valued(self) -> bool:
        return len(self.centre) == 1 and self.spread == 1.0 and len(self.scores) in (1, 2)

    def fill(self, out: Floats, cells: Floats, missing: float) -> None:
        """Write the inputs for `cells` into `out` (rows, width)."""
        size, gaps = len(self.centre), np.isnan(cells)
        if self.knots is None:
            raw = cells[:, None] == self.scores
        else:
            raw = (np.interp(cells, self.knots, self.scores) if len(self.knots) else cells)[:, None]
        out[:, :size] = np.where(gaps[:, None], missing, (raw - self.centre) / self.spread)
        if self.missing_share is not None:
            out[:, size] = gaps - self.missing_share


@store.register
@dataclass(frozen=True)
class Encoding:
    """The inputs of every used column, side by side."""

    columns: tuple[Inputs, ...]

    @classmethod
    def learn(cls, schema: Schema, matrix: Floats, scaling: Scaling, missing_flags: bool) -> "Encoding":
        """`matrix` is `schema.read` of the training table."""
        return cls(tuple(_learn(column, matrix[:, i], scaling, missing_flags) for i, column in enumerate(schema.used)))

    @property
    def width(self) -> int:
        return sum(column.width for column in self.columns)

    def apply(self, matrix: Floats, width: int | None = None, missing: float = 0.0) -> Floats:
        """Inputs (rows, width) in float32, with zeros in any columns past our own width.

        `missing` stands in for a missing cell; its flag is always a number.
        """
        out = np.zeros((len(matrix), width or self.width), dtype=np.float32)
        edges = np.cumsum([0, *(column.width for column in self.columns)])
        for rows in row_blocks(len(matrix), 256):  # Writing columns is slow unless the rows stay in the cache.
            for index, column in enumerate(self.columns):
                column.fill(out[rows, edges[index] : edges[index + 1]], matrix[rows, index], missing)
        return out

    def roles(self) -> tuple[Bools, Bools, Ints]:
        """For each input: is it continuous, is it a lone indicator, and which category's level is it (else -1)."""
        continuous, binary, category = [], [], []
        for index, column in enumerate(self.columns):
            size, flag = len(column.centre), column.missing_share is not None
            continuous += [size == 1 and not column.two_valued] * size + [False] * flag
            binary += [column.two_valued] * size + [False] * flag
            category += [index if size > 1 else -1] * size + [-1] * flag
        return (np.array(continuous, dtype=bool), np.array(binary, dtype=bool), np.array(category, dtype=np.int64))


def _learn(column: Column, cells: Floats, scaling: Scaling, missing_flags: bool) -> Inputs:
    present = np.sort(cells[~np.isnan(cells)])
    missing_share = 1 - len(present) / len(cells) if missing_flags and len(present) < len(cells) else None
    distinct, counts = np.unique(present, return_counts=True)
    if column.kind == "category" or len(distinct) <= 1:
        first = 1 if len(distinct) <= 2 else 0  # Two levels need one indicator, and one level needs none.
        return Inputs(None, distinct[first:], counts[first:] / len(present), 1.0, missing_share)
    if len(distinct) == 2:  # Interpolation gives a sensible input for a third value met later.
        return Inputs(distinct, np.array([0.0, 1.0]), counts[1:] / len(present), 1.0, missing_share)
    if scaling == "standard":
        return Inputs(np.empty(0), np.empty(0), present.mean(keepdims=True), float(present.std()), missing_share)
    knots = np.unique(np.quantile(present, _KNOT_QUANTILES, method="nearest"))
    knots = knots if len(knots) > 1 else distinct[[0, -1]]
    mid_ranks = (np.searchsorted(present, knots, "left") + np.searchsorted(present, knots, "right")) / 2
    scores = ndtri(mid_ranks / len(present))
    scaled = np.interp(present, knots, scores)
    return Inputs(knots, scores, scaled.mean(keepdims=True), float(scaled.std()), missing_share)
