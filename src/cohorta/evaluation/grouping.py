"""Groups of patients by one column at a time, for scoring each apart."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from cohorta.arrays import Bools
from cohorta.errors import InputError
from cohorta.evaluation.cells import shown
from cohorta.table.frames import as_grouping, find_columns
from cohorta.table.schema import category_of
from cohorta.table.values import interpret

_MOST_GROUPS = 20
_MOST_NUMBERS = 10


def groups_by(by: Any, table: pd.DataFrame) -> Iterator[tuple[str, Bools]]:
    """Each group's name and rows. `by` names columns of `table`, or is a Series or frame. Missing is a group too."""
    if by is None or isinstance(by, str):
        by = [] if by is None else [by]
    if isinstance(by, list | tuple) and len(by) != len(table):
        by = table[find_columns(table, by)]
    columns = as_grouping(by)
    if len(columns) != len(table):
        raise InputError(f"The table has {len(table):,} rows, but `by=` has {len(columns):,}.")
    for name, cells in interpret(columns).items():
        measured = cells.dtype.kind in "iufM" and cells.nunique() > _MOST_NUMBERS
        for label, rows in (_thirds if measured else _levels)(cells).items():
            if (rows := rows.fillna(False).to_numpy(bool)).any():
                yield f"{name} {label}", rows


def _thirds(cells: pd.Series) -> dict[str, pd.Series]:
    low, high = cells.quantile([1 / 3, 2 / 3], interpolation="lower")
    return {
        f"up to {shown(low)}": cells <= low,
        f"over {shown(low)}, up to {shown(high)}": (cells > low) & (cells <= high),
        f"over {shown(high)}": cells > high,
        "missing": cells.isna(),
    }


def _levels(cells: pd.Series) -> dict[str, pd.Series]:
    column = category_of(cells, pool=False)
    if len(column.levels) > _MOST_GROUPS:
        raise InputError(
            f"Column {cells.name!r} has {len(column.levels):,} different values, and at most {_MOST_GROUPS} groups "
            "can be scored. Group the values first."
        )
    codes = pd.Series(column.read(cells, report=False))
    return {f"= {label}": codes == code for code, label in enumerate(column.levels)} | {"missing": codes.isna()}
