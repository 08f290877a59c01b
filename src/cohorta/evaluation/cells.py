"""From a model's numbers back to the values that a user's table holds."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cohorta.arrays import Floats
from cohorta.table.schema import Column


def values_of(column: Column, cells: Floats) -> pd.Series:
    """What `Column.read` would turn into `cells`."""
    if column.kind == "category":
        return pd.Series(pd.Categorical.from_codes(np.nan_to_num(cells, nan=-1).astype(int), column.levels)).astype(
            "str"
        )
    return pd.Series(pd.to_datetime(np.round(cells * 86400), unit="s") if column.kind == "date" else cells)


def table_of(columns: Sequence[Column], matrix: Floats) -> pd.DataFrame:
    parts = {column.name: values_of(column, cells) for column, cells in zip(columns, matrix.T, strict=True)}
    return pd.DataFrame(parts, pd.RangeIndex(len(matrix)))


def shown(value: object) -> str:
    """One cell, for a page."""
    if pd.isna(value):
        return "missing"
    if isinstance(value, pd.Timestamp):
        return f"{value:%Y-%m-%d}"
    return f"{value:.6g}" if isinstance(value, float | np.floating) else str(value)
