"""Changing a column's cells as its owner has chosen: missing codes, replacements, limits, units and dates."""

from collections.abc import Sequence

import pandas as pd

from cohorta.table import spelling
from cohorta.table.choices import ColumnChoices
from cohorta.table.values import clean_text, label_key

_COMPACT_DATE = r"((?:1[89]|20|99)\d\d)(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
_SPREADSHEET_DAY_ZERO = pd.Timestamp("1899-12-30")


def edited(text: pd.Series, chosen: ColumnChoices) -> pd.Series:
    """The cells, respelled so that they read as `chosen` says. Any other cell is left as it is."""
    changes = {label_key(old): str(new) for old, new in chosen.replace.items()}
    changes |= dict.fromkeys(map(label_key, chosen.na), "")
    if not (changes or chosen.detection_limits or chosen.type in ("number", "date")):
        return text
    positions, spellings = pd.factorize(text)
    cells = pd.Series(spellings, name=text.name)
    if changes:
        cells = pd.Series([changes.get(label_key(cell), cell) for cell in cells], dtype=text.dtype, name=text.name)
    if chosen.detection_limits:
        bounds = spelling.spelled_as_limit(cells.str.strip())
        cells = cells.mask(bounds, cells.str.replace(spelling.LIMIT, "", regex=True))
    if chosen.type in ("number", "date"):
        cells = _without_unit(cells) if chosen.type == "number" else _as_dates(cells)
    return cells.take(positions).set_axis(text.index)


def without_codes(column: pd.Series, codes: Sequence[str]) -> pd.Series:
    """Missing codes again, once typed: 99.9 may have been written 99,9, and a date in any way."""
    if not codes or column.dtype.kind not in "iufM":
        return column
    text = pd.Series(codes, dtype="str")
    if column.dtype.kind == "M":
        coded = (
            column.dt.tz_localize(None).dt.normalize().isin(pd.to_datetime(text, format="%Y-%m-%d", errors="coerce"))
        )
    else:
        coded = column.isin(pd.to_numeric(text, errors="coerce").dropna())
    return column.mask(coded) if coded.any() else column


def are_compact_dates(text: pd.Series) -> bool:
    """Whether the cells are like 20200131."""
    parts = (clean_text(part).dropna() for part in (text.iloc[:20], text))
    return all(part.str.fullmatch(_COMPACT_DATE).all() for part in parts)


def halved_below_limits(column: pd.Series, written: pd.Series) -> pd.Series:
    """`column` is typed, with each limit taken as its number."""
    below = written.str.match(r"\s*[<≤]").to_numpy(dtype=bool)
    return column.astype(float).mask(below, column / 2) if below.any() and column.dtype.kind in "if" else column


def _without_unit(cells: pd.Series) -> pd.Series:
    """Unchanged if the cells have several units."""
    text = cells.str.strip()
    amounts = spelling.spelled_as_amount(text) & ~spelling.spelled_as_number(text)
    parts = text[amounts].astype(object).str.extract(r"^([$€£]?) ?(\W?[\d.,]+(?:\W\d{3}[\d.,]*)*)(.*)$")
    one_unit = amounts.any() and (parts[0] + parts[2]).str.strip().str.lower().nunique(dropna=False) == 1
    return cells.mask(amounts, parts[1]) if one_unit else cells


def _as_dates(cells: pd.Series) -> pd.Series:
    """20200131 and a spreadsheet's serial number 43861 both become 2020-01-31."""
    text = cells.str.strip()
    cells = cells.mask(text.str.fullmatch(_COMPACT_DATE), text.str.replace(_COMPACT_DATE, r"\1-\2-\3", regex=True))
    if (serial := text.str.fullmatch(r"\d{4,5}(?:[.,]\d+)?") & ~text.str.fullmatch(r"(?:19|20)\d\d")).any():
        days = text[serial].str.replace(",", ".").astype(float)
        cells[serial] = (_SPREADSHEET_DAY_ZERO + pd.to_timedelta((days * 86400).round(), unit="s")).astype(str)
    return cells
