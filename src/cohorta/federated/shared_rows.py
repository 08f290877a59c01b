"""Synthetic rows on their way between sites: out of a generator, and into another site's terms."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from msgspec.structs import replace

from cohorta.federated.messages import SharedColumn, SyntheticRows, require
from cohorta.federated.natural import as_labels
from cohorta.table.frames import loose_name

MAX_ROWS = 20_000
MAX_CELLS = 4_000_000


def pack(table: pd.DataFrame, kinds: Mapping[str, str], real_rows: int) -> SyntheticRows:
    """`table` is in natural form. A column that the generator had to leave empty is not sent."""
    columns = []
    for name, cells in table.dropna(axis=1, how="all").items():
        values = cells.astype(object).where(cells.notna(), None).tolist()
        if kinds[name] == "category":
            columns.append(SharedColumn(name=name, kind="category", labels=values))
        else:
            columns.append(SharedColumn(name=name, kind="date" if kinds[name] == "date" else "number", numbers=values))
    return SyntheticRows(real_rows=real_rows, columns=columns)


def unpack(rows: SyntheticRows) -> pd.DataFrame:
    """In natural form."""
    return pd.DataFrame(
        {
            column.name: as_labels(pd.Series(column.labels, dtype=object))
            if column.kind == "category"
            else np.array(column.numbers, float)
            for column in rows.columns
        }
    )


def first_rows(rows: SyntheticRows, count: int) -> SyntheticRows:
    return replace(rows, columns=[replace(c, numbers=c.numbers[:count], labels=c.labels[:count]) for c in rows.columns])


def check_rows(rows: SyntheticRows, outcome: list[str]) -> None:
    """`outcome` is the time and event columns, or empty."""
    size = len(rows.columns[0].numbers or rows.columns[0].labels)
    require(0 < size <= MAX_ROWS and size * len(rows.columns) <= MAX_CELLS, f"{size:,} rows are too few or too many")
    by_name = {column.name: column for column in rows.columns}
    require(len(set(map(loose_name, by_name))) == len(rows.columns), "it repeats a column")
    for column in rows.columns:
        own, other = (column.labels, column.numbers) if column.kind == "category" else (column.numbers, column.labels)
        require(len(own) == size and not other, f"column {column.name!r} has the wrong length or kind")
        if column.kind == "date":
            require(all(abs(day or 0) < 1e5 for day in column.numbers), f"column {column.name!r} has impossible dates")
    if outcome:
        kinds = [by_name[name].kind for name in outcome if name in by_name]
        require(kinds == ["number", "category"], "it lacks the outcome")
        table = unpack(replace(rows, columns=[by_name[name] for name in outcome]))
        time, event = (table[name] for name in outcome)
        require((time >= 0).all() and event.notna().all(), "an outcome is empty or negative")
