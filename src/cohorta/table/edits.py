"""Changing a column's cells as its owner has chosen: missing codes, replacements, limits, units and dates."""

from collections.abc import Sequence

import pandas as pd

from cohorta.errors import InputError, quoted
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
        cells = _at_limits(cells, chosen.detection_limits == "half")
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


def _at_limits(cells: pd.Series, halve: bool) -> pd.Series:
    text = cells.str.strip()
    bounds = spelling.spelled_as_limit(text)
    cells = cells.mask(bounds, text.str.replace(spelling.LIMIT, "", regex=True))
    if halve and (lower := bounds & text.str.match("[<≤]")).any():
        cells[lower] = cells[lower].map(lambda limit: _halved(limit, cells.name))
    return cells


def _halved(limit: str, name: object) -> str:
    """With the same decimal mark, and in a form that no one can read as thousands."""
    ways = spelling.number_readings(pd.Series([limit], dtype="str"))
    if len(ways) > 1:
        raise InputError(f"In column {name!r}, the limit {limit!r} reads two ways. Give its half under `replace`.")
    ((mark, values),) = ways.items()
    half = f"{values.iloc[0] / 2:.15e}"
    return half.replace(".", ",") if mark == "," else half if mark == "." else f"{round(values.iloc[0] * 5)}e-1"


def _without_unit(cells: pd.Series) -> pd.Series:
    text = cells.str.strip()
    amounts = spelling.spelled_as_amount(text) & ~spelling.spelled_as_number(text)
    if not amounts.any():
        return cells
    parts = text[amounts].astype(object).str.extract(f"^([$€£]?) ?({spelling.NUMBER})(.*)$")
    if len(units := (parts[0] + parts[2]).str.strip().str.lower().unique()) > 1:
        raise InputError(f"Column {cells.name!r} has numbers in several units: {quoted(units)}. Convert them to one.")
    return cells.mask(amounts, parts[1])


def _as_dates(cells: pd.Series) -> pd.Series:
    """20200131 and a spreadsheet's serial number 43861 both become 2020-01-31."""
    text = cells.str.strip()
    cells = cells.mask(text.str.fullmatch(_COMPACT_DATE), text.str.replace(_COMPACT_DATE, r"\1-\2-\3", regex=True))
    if (serial := text.str.fullmatch(r"\d{4,5}(?:[.,]\d+)?") & ~text.str.fullmatch(r"(?:19|20)\d\d")).any():
        days = text[serial].str.replace(",", ".").astype(float)
        cells[serial] = (_SPREADSHEET_DAY_ZERO + pd.to_timedelta((days * 86400).round(), unit="s")).astype(str)
    return cells
