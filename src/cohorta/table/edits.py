"""Changing a column's cells as its owner has chosen: missing codes, replacements, limits, units and dates."""

import re
from collections.abc import Sequence

import pandas as pd

from cohorta.errors import InputError
from cohorta.table import spelling
from cohorta.table.choices import ColumnChoices
from cohorta.table.doubts import NUMBER_CODES
from cohorta.table.values import are_genotypes, clean_text, label_key

_COMPACT_DATE = r"((?:1[89]|20|99)\d\d)(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
_ROUND_THOUSANDS = re.compile(r"\s*-?[1-9]\d{0,2}\.000\s*")
_SPREADSHEET_DAY_ZERO = pd.Timestamp("1899-12-30")


def edited(text: pd.Series, chosen: ColumnChoices) -> pd.Series:
    """The cells, respelled so that they read as `chosen` says. Any other cell is left as it is."""
    if not (chosen.replace or chosen.na or chosen.detection_limits or chosen.type in ("number", "date")):
        return text
    positions, spellings = pd.factorize(text)
    cells = pd.Series(spellings, name=text.name)
    if chosen.replace or chosen.na:
        cells = pd.Series(_replaced(cells.tolist(), chosen), dtype=text.dtype, name=text.name)
    if chosen.detection_limits:
        bounds = spelling.spelled_as_limit(cells.str.strip())
        cells = cells.mask(bounds, cells.str.replace(spelling.LIMIT, "", regex=True))
    if chosen.type in ("number", "date"):
        cells = _without_unit(cells) if chosen.type == "number" else _as_dates(cells, chosen.not_na)
    return cells.take(positions).set_axis(text.index)


def _replaced(cells: list[str], chosen: ColumnChoices) -> list[str]:
    """Case is ignored, unless it tells genotypes apart or the choices themselves depend on it."""
    wanted = {old: str(new) for old, new in chosen.replace.items()} | dict.fromkeys(chosen.na, "")
    fold_case = not are_genotypes({str(cell).strip() for cell in cells})
    exact = {label_key(old, False): new for old, new in wanted.items()}
    outcomes: dict[str, set[str]] = {}
    for old, new in wanted.items():
        outcomes.setdefault(label_key(old), set()).add(new)
    folded = {key: min(news) for key, news in outcomes.items() if fold_case and len(news) == 1}
    numbers = chosen.type in (None, "number")

    def respelled(cell: str) -> str:
        new = exact.get(label_key(cell, False), folded.get(label_key(cell), cell))
        # 99.000 may be 99 thousand, so it is left to `without_codes`.
        undecided = new == "" and numbers and _ROUND_THOUSANDS.fullmatch(cell) and cell.strip() not in wanted
        return cell if undecided and any(label_key(code) == label_key(cell) for code in chosen.na) else new

    return list(map(respelled, cells))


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
    if not below.any() or column.dtype.kind not in "if":
        return column
    if (negative := below & (column < 0).to_numpy(dtype=bool, na_value=False)).any():
        raise InputError(
            f"Column {column.name!r} has {written[negative].iloc[0]!r}, and half of a negative limit lies above it. "
            f"Read the file with `detection_limits={ {column.name: 'limit'} }`."
        )
    return column.astype(float).mask(below, column / 2)


def _without_unit(cells: pd.Series) -> pd.Series:
    """Unchanged if the cells have several units."""
    text = cells.str.strip()
    amounts = spelling.spelled_as_amount(text) & ~spelling.spelled_as_number(text)
    parts = text[amounts].astype(object).str.extract(r"^([$€£]?) ?(\W?[\d.,]+(?:\W\d{3}[\d.,]*)*)(.*)$")
    one_unit = amounts.any() and (parts[0] + parts[2]).str.strip().str.lower().nunique(dropna=False) == 1
    return cells.mask(amounts, parts[1]) if one_unit else cells


def _as_dates(cells: pd.Series, codes_are_real: bool) -> pd.Series:
    """20200131 and a spreadsheet's serial number 43861 both become 2020-01-31. A lone 9999 does not."""
    text = cells.str.strip()
    cells = cells.mask(text.str.fullmatch(_COMPACT_DATE), text.str.replace(_COMPACT_DATE, r"\1-\2-\3", regex=True))
    if (serial := text.str.fullmatch(r"\d{4,5}(?:[.,]\d+)?") & ~text.str.fullmatch(r"(?:19|20)\d\d")).any():
        days = text[serial].str.replace(",", ".").astype(float)
        if not codes_are_real:
            real = days[~days.isin(NUMBER_CODES)]
            days = days[days.between(real.min() - 3650, real.max() + 3650)]
        cells[days.index] = (_SPREADSHEET_DAY_ZERO + pd.to_timedelta((days * 86400).round(), unit="s")).astype(str)
    return cells
