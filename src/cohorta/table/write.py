"""Writing a table so that a spreadsheet shows its text as text."""

import sys
from collections.abc import Iterable
from contextlib import nullcontext

import pandas as pd

from cohorta.files import PathLike, atomic_write
from cohorta.table.values import is_text, spelled_as_number


def write_table(table: pd.DataFrame, path: PathLike | None) -> None:
    """Write CSV in UTF-8, atomically, or to standard output if `path` is None.

    Text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    write_batches([table], path, digits=10)


def write_batches(batches: Iterable[pd.DataFrame], path: PathLike | None, digits: int = 15) -> None:
    """`write_table` for a table that comes in parts."""
    with nullcontext(sys.stdout) if path is None else atomic_write(path) as file:
        for index, table in enumerate(batches):
            safe = pd.DataFrame({place: _defused(column) for place, (_, column) in enumerate(table.items())})
            header = not index and _defused(pd.Series(table.columns, dtype="str")).tolist()
            safe.to_csv(file, header=header, index=False, lineterminator="\n", float_format=f"%.{digits}g")


def _defused(column: pd.Series) -> pd.Series:
    if not (is_text(column) or isinstance(column.dtype, pd.CategoricalDtype)):
        return column
    text = column.astype("string[pyarrow]")
    formula = text.str.match(r"\s*[=+\-@]|[\t\r]") & ~spelled_as_number(text)
    return text.mask(formula.fillna(False), "'" + text)
