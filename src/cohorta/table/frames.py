"""Whatever users pass as a table, as a DataFrame, and its columns by name."""

import difflib
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from cohorta.errors import InputError, quoted
from cohorta.table.values import label_key


def as_frame(table: Any, names: list[str] | None = None) -> pd.DataFrame:
    """A frame with distinct text names. An array's columns get `names`, or x0, x1 and so on."""
    if hasattr(table, "to_pandas"):
        table = table.to_pandas()
    if isinstance(table, pd.Series):
        raise InputError("Expected a table but got a Series. Use table.iloc[[row]] or table[[column]].")
    if not isinstance(table, pd.DataFrame):
        array = np.asarray(table.toarray() if hasattr(table, "toarray") else table)
        if array.ndim != 2:
            raise InputError("Expected a DataFrame or a two-dimensional array, with one row per patient.")
        if names is not None and len(names) != array.shape[1]:
            raise InputError(f"The array has {array.shape[1]} columns, but the model was given {len(names)}.")
        return pd.DataFrame(array, columns=names or [f"x{index}" for index in range(array.shape[1])])
    if not all(type(name) is str for name in table.columns):
        table = table.set_axis([str(name) for name in table.columns], axis=1)
    if table.columns.has_duplicates:
        repeated = table.columns[table.columns.duplicated()].unique()
        raise InputError(f"The table repeats the column name {quoted(repeated)}. Give each column its own name.")
    return table


def as_grouping(values: Any) -> pd.DataFrame:
    """A table as it is, or one value a row as a table of one column."""
    if np.ndim(values) == 2:
        return as_frame(values)
    return pd.Series(values).to_frame(getattr(values, "name", None) or "group")


def require_same_order(first: Any, second: Any) -> None:
    """Rows are matched by position, so the same labels in another order are most likely a mistake."""
    one, other = (given.index if isinstance(given, pd.DataFrame | pd.Series) else None for given in (first, second))
    if one is None or other is None or len(one) != len(other) or one.equals(other):
        return
    if one.is_unique and other.is_unique and one.isin(other).all():
        raise InputError(
            "The two indexes have the same labels in different orders, but rows are matched by position. Put them in "
            "one order, as with y.loc[X.index], or call reset_index(drop=True) on both if they already match."
        )


def find_columns(
    table: pd.DataFrame | Iterable[str], names: Iterable[object], holder: str = "The table has"
) -> list[str]:
    """Each name as `table`, a frame or a list of names, spells it. Failing that, case and spacing are ignored."""
    columns = dict.fromkeys(table)
    wanted = [str(name) for name in names]
    exact = set(wanted)
    if exact <= columns.keys():
        return wanted
    loose: dict[str, list[str]] = {}
    for column in columns:
        loose.setdefault(loose_name(column), []).append(column)
    found, absent = [], []
    for name in wanted:
        matches = [name] if name in columns else [c for c in loose.get(loose_name(name), []) if c not in exact]
        if len(matches) > 1:
            raise InputError(f"{name!r} could mean any of the columns {quoted(matches)}. Give its exact spelling.")
        found += matches
        absent += [] if matches else [name]
    if absent:
        close = difflib.get_close_matches(absent[0], columns.keys() - found, n=1, cutoff=0.7)
        hint = f"Did you mean {close[0]!r}?" if close else f"The columns are {quoted(columns, 20)}."
        raise InputError(f"{holder} no column {quoted(absent)}. {hint}")
    return found


def find_column(table: pd.DataFrame | Iterable[str], name: object, holder: str = "The table has") -> str:
    return find_columns(table, [name], holder)[0]


def loose_name(name: str) -> str:
    """One spelling for names that differ only in case, spacing or underscores."""
    return label_key(name.replace("_", " "))
