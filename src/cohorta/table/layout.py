"""Finding the table on a page: its header among titles, and its rows among units, totals and footnotes."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np
import pandas as pd

from cohorta.errors import InputError, counted, quoted, warn
from cohorta.table.spelling import MISSING, spelled_as_date, spelled_as_limit, spelled_as_number

SAMPLE_ROWS = 60

# A row's number in its file, from 1, and its cells.
Row = tuple[int, list[str]]

_MOST_FOOTERS = 12
_SUMMARY = re.compile(r"((grand |sub)?totals?|sum|mean|average|median|summe|gesamt|totale|totaal|suma)\W*", re.I)
_REMARK = re.compile(r"(?=.*[^\W\d]{3}).*\S\s+\S.*|```", re.S)


def first_rows(rows: Iterable[Row], header_row: int | None, name: str) -> list[Row]:
    """The header, then some of the filled rows below it."""
    filled = ((line, row) for line, row in rows if line >= (header_row or 0) and any(cell.strip() for cell in row))
    sample = [(line, [" ".join(cell.split()) for cell in row]) for line, row in islice(filled, SAMPLE_ROWS)]
    if not sample:
        raise InputError(f"{name} is empty{f' from row {header_row} on' if header_row else ''}.")
    if header_row is not None:
        return sample
    sample = sample[_header_row([row for _, row in sample]) :]
    if _holds_values(sample[0][1]):
        raise InputError(
            f"{name} has no header: row {sample[0][0]} holds values, not names. Add a row of column names, or say "
            "which row has them with `header_row=`."
        )
    return sample


def is_remark(text: str) -> bool:
    """Whether a cell that stands alone in its row is a footnote, and not the start of a patient's row."""
    return bool(_REMARK.fullmatch(text.strip()))


def body(cells: pd.DataFrame, names: Sequence[str], number_repeats: bool, name: str) -> pd.DataFrame:
    """The patients' rows, under their column names. `cells` is all the text below the header; its index is kept."""
    kept = [index for index, header in enumerate(names) if header or (cells[index].str.strip() != "").any()]
    headers = distinct_names([names[index] or f"Unnamed: {index}" for index in kept], number_repeats, name)
    cells = cells[kept].set_axis(headers, axis=1)
    for row in ([""] * len(kept), [names[index] for index in kept]):  # Joined exports repeat their header.
        if len(same := _rows_equal_to(cells, row)):
            cells = cells.drop(index=same)
    if len(cells) > 3 and _holds_units(cells.iloc[:SAMPLE_ROWS]):
        units = sorted(set(cells.iloc[0].str.strip()) - {""}, reverse=True)
        warn(f"In {name}, the row below the header was skipped: it holds units or labels, such as {quoted(units, 3)}.")
        cells = cells.iloc[1:]
    if footers := _footers(cells):
        report_footers(footers, name)
        cells = cells.iloc[: -len(footers)]
    if cells.empty:
        raise InputError(f"{name} has a header but no rows.")
    return cells


def report_footers(footers: Sequence[str], name: str) -> None:
    warn(f"In {name}, skipped {counted(len(footers), 'row')} of totals or notes below the table: {quoted(footers, 3)}.")


def distinct_names(names: list[str], number_repeats: bool, name: str) -> list[str]:
    if number_repeats:
        seen: Counter[str] = Counter()
        for index, header in enumerate(names):
            seen[header] += 1
            names[index] = header if seen[header] == 1 else f"{header} ({seen[header]})"
    if repeated := [header for header, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"The header of {name} repeats {quoted(repeated)}. Give each column its own name, or say "
            f"`number_repeats=True` to call the second one {quoted([f'{repeated[0]} (2)'])}."
        )
    return names


def _are_values(cells: Iterable[str]) -> np.ndarray:
    text = pd.Series(list(cells), dtype="str").str.strip()
    return (spelled_as_number(text) | spelled_as_date(text) | spelled_as_limit(text)).to_numpy(dtype=bool)


def _holds_values(header: list[str]) -> bool:
    """Numbers that count up beside a name, as years or a program's column numbers do, are names too."""
    names = pd.Series([name for name in header if name], dtype="str")
    values = names[_are_values(names)]
    counting = values.str.fullmatch(r"\d{1,9}").all() and (np.diff(values.astype(int)) > 0).all()
    return len(values) == len(names) or (len(values) > len(names) / 2 and not counting)


def _header_row(rows: list[list[str]]) -> int:
    """The first well-filled row, unless a row of words just above the numbers has a better claim."""
    cells = [[cell for cell in row if cell.lower() not in MISSING] for row in rows]
    filled = [len(row) for row in cells]
    usual = sorted(filled)[len(filled) // 2]
    first = next(
        at for at, count in enumerate(filled) if count >= usual or (count > max(1, usual / 2) and count >= usual - 1)
    )
    numeric = [spelled_as_number(pd.Series(row, dtype="str")).any() for row in cells[: first + 4]]
    worded = [
        at for at in range(len(numeric) - 1) if not numeric[at] and numeric[at + 1] and filled[at] > max(1, usual / 2)
    ]
    if numeric[first] and worded and (worded[0] < first or filled[worded[0]] > filled[first]):
        return worded[0]
    # The names may stand below a nearly full row of their groups, and above a row of units.
    above_numbers = range(first, numeric.index(True, first)) if any(numeric[first:]) else ()
    return max(above_numbers, key=filled.__getitem__, default=first)


def _rows_equal_to(cells: pd.DataFrame, row: Sequence[str]) -> pd.Index:
    same = cells.index
    for position, wanted in enumerate(row):
        column = cells.iloc[:, position]
        column = column if len(same) == len(cells) else column.loc[same]
        if (same := same[(column.str.strip() == wanted).to_numpy(dtype=bool)]).empty:
            break
    return same


def _holds_units(top: pd.DataFrame) -> bool:
    """Whether the first row has no value at all, and different words in the columns that hold only values."""
    if _are_values(top.iloc[0]).any():
        return False
    words = set()
    for _, column in top.items():
        first, *below = column.str.strip().str.lower()
        below = [cell for cell in below if cell not in MISSING]
        if first not in MISSING and below and _are_values(below).all():
            words.add(first)
    return len(words) > 1 or (words == {"-"} and not any(top.iloc[0].str.strip(" -")))


def _footers(cells: pd.DataFrame) -> list[str]:
    """How each of the last rows begins, as far up as they are totals or notes."""
    found: list[str] = []
    for place in range(len(cells) - 1, max(len(cells) - 1 - _MOST_FOOTERS, 1), -1):
        row = cells.iloc[place].str.strip()
        filled = row[row != ""]
        start, above = filled.iloc[0], cells[filled.index[0]].iloc[:place]
        if not (
            _is_summary(start, above, len(filled) < len(row)) or (len(filled) == 1 < len(row) - 1 and is_remark(start))
        ):
            break
        found.insert(0, start)
    return found


def _is_summary(start: str, above: pd.Series, gappy: bool) -> bool:
    """'Total' is also a kind of operation, so it must be no label of its column."""
    if not _SUMMARY.fullmatch(start) or (above.str.strip().str.lower() == start.lower()).any():
        return False
    return gappy or above.is_unique or _are_values(above.iloc[:SAMPLE_ROWS]).mean() > 0.5
