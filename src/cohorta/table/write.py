"""Writing a table so that a spreadsheet shows its text as text."""

import sys

import pandas as pd

from cohorta.files import PathLike, atomic_write
from cohorta.table.values import is_text, spelled_as_number


def write_table(table: pd.DataFrame, path: PathLike | None) -> None:
    """Write CSV in UTF-8, atomically, or to standard output if `path` is None.

    Text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    safe = pd.DataFrame({index: _defused(column) for index, (_, column) in enumerate(table.items())})
    header = _defused(pd.Series(table.columns, dtype="str")).tolist()
    if path is None:
        safe.to_csv(sys.stdout, header=header, index=False, lineterminator="\n", float_format="%.10g")
    else:
        with atomic_write(path) as file:
            safe.to_csv(file, header=header, index=False, lineterminator="\n", float_format="%.10g")


def _defused(column: pd.Series) -> pd.Series:
    if not (is_text(column) or isinstance(column.dtype, pd.CategoricalDtype)):
        return column
    text = column.astype("string[pyarrow]")
    formula = text.str.match(r"\s*[=+\-@]|[\t\r]") & ~spelled_as_number(text)
    return text.mask(formula.fillna(False), "'" + text)
