"""What a cell's text means: missing, a number, a date, true or false, or a label."""

import re
import unicodedata
from collections.abc import Iterable
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cohorta.errors import InputError, quoted

# "None" and "unknown" are absent on purpose: they are often real categories.
MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "#null!", ".", "?")

_TEXT = pd.StringDtype("pyarrow", na_value=np.nan)
_SPACES = " \t\r\n\u00a0\u202f\u2009"
_MINUS = "\u2212"
_GAP = "[ '\u00a0\u202f\u2009\u2019]"
_NUMBER = {
    mark: rf"[-+{_MINUS}]?(?:(?:\d+|[1-9]\d{{0,2}}(?:(?:[{other}]|{_GAP})\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
    rf"(?:[eE][+-]?\d+)?|[+-]?(?i:inf|infinity)"
    for mark, other in (".,", ",.")
}
_PLAIN_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?")
# Leading zeros, or more digits than a float holds, mark a code that must stay as it was written.
_CODE = r"0\d{2,}|\d{16,}"
_CLOCK = r"(?:[T ]+\d{1,2}:\d{2}(?::\d{2}(?:\.\d+)?)?(?: ?[AaPp][Mm]| ?Z| ?[+-]\d{2}:?\d{2})?)?"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_CLEAR_DATE = (
    rf"\d{{4}}[-/.]\d{{1,2}}[-/.]\d{{1,2}}|{_DAY}[-./ ]*{_MONTH}[-/, ]*(?:\d{{4}}|\d{{2}})"
    rf"|{_MONTH} {_DAY},? \d{{4}}"
)
_SHORT_DATE = r"\d{1,2}[-/.]\d{1,2}[-/.](?:\d{4}|\d{2})"

# The ways to read one column, by convention: a decimal mark for numbers, `dayfirst` for dates.
Readings = dict[str | bool, pd.Series]


def is_text(column: pd.Series) -> bool:
    """Whether the column's type says nothing about what its cells mean."""
    return (
        pd.api.types.is_object_dtype(column)
        or isinstance(column.dtype, pd.StringDtype)
        or (isinstance(column.dtype, pd.ArrowDtype) and pd.api.types.is_string_dtype(column))
    )


def clean_text(column: pd.Series) -> pd.Series:
    """The cells as trimmed text, with the usual spellings of 'missing' made missing."""
    text = column.astype(_TEXT).str.strip(_SPACES)
    return text.mask(text.str.lower().isin(MISSING))


def label_key(value: Any, fold_case: bool = True) -> str:
    """One spelling for labels that mean the same: 'Male ' and 'male'; 2, 2.0 and '2'; True, 'TRUE' and 1."""
    text = unicodedata.normalize("NFC", " ".join(str(value).split()))
    folded = text.casefold()
    if folded in ("true", "false"):
        return "1" if folded == "true" else "0"
    if _PLAIN_NUMBER.fullmatch(folded) and len(text) < 20:
        return re.sub(r"\.0*$", "", folded)
    return folded if fold_case else text


def spelled_as_number(text: pd.Series) -> pd.Series:
    """Which cells are numbers, with either decimal mark."""
    return text.str.fullmatch(f"(?:{_NUMBER['.']}|{_NUMBER[',']})")


def spelled_as_amount(text: pd.Series) -> pd.Series:
    """Which cells are numbers with a unit or a currency, such as '72 kg', '45%' or '$1,200'."""
    number = f"(?:{_NUMBER['.']}|{_NUMBER[',']})"
    return text.str.fullmatch(f"(?:[$€£] ?{number}|{number}(?: ?[%$€£]| ?[a-zA-Zµ°][^ ]{{1,9}}| [a-zA-Z]))")


def spelled_as_date(text: pd.Series) -> pd.Series:
    return text.str.fullmatch(f"(?:{_CLEAR_DATE}|{_SHORT_DATE}){_CLOCK}")


def as_numbers(column: pd.Series) -> pd.Series:
    """Floats for a column that has to hold numbers; durations are in days."""
    if pd.api.types.is_timedelta64_dtype(column):
        return column / pd.Timedelta(days=1)
    if not pd.api.types.is_numeric_dtype(column):
        text = clean_text(column)
        readings = _number_readings(text.dropna())
        if text.notna().any() and not readings:
            wrong = text[text.notna() & ~spelled_as_number(text)].unique()
            cause = f"text such as {quoted(wrong[:3])}" if len(wrong) else "both decimal points and commas"
            raise InputError(
                f"Column {column.name!r} should hold numbers, but it has {cause}. Correct or empty those cells."
            )
        column = _choose(text, readings, _plain_points(text)) if readings else text
    return pd.Series(column.to_numpy(dtype=float, na_value=np.nan), column.index, name=column.name)


def interpret(
    table: pd.DataFrame,
    columns: list[str] | None = None,
    *,
    decimal: str | None = None,
    dayfirst: bool | None = None,
    likely_decimal: str = ".",
) -> pd.DataFrame:
    """`table` or its `columns`, with each text column as numbers, dates or booleans if all of its cells are.

    A column that reads two ways (1,234 or 03/04/2020) follows `decimal` or `dayfirst`, else the columns that
    read only one way. If nothing settles it, that is an error. A point alone does not raise a doubt
    unless `likely_decimal` is a comma.
    """
    table = table.infer_objects()
    texts = {name: clean_text(column) for name, column in table.items() if is_text(column)}
    readings = {name: _readings(text.dropna()) for name, text in texts.items()}
    shown = {next(iter(ways)) for ways in readings.values() if len(ways) == 1}
    conventions = _convention(decimal, shown & {".", ","}) | _convention(dayfirst, shown & {True, False})
    typed = {name: table[name] for name in (table.columns if columns is None else columns)}
    for name in filter(texts.__contains__, typed):
        text, ways = texts[name], readings[name]
        if text.isna().all():
            typed[name] = pd.Series(np.nan, table.index)
        elif ways:
            assumed = (
                "." in ways and decimal is None and likely_decimal == "." and "," not in shown and _plain_points(text)
            )
            typed[name] = _choose(text, ways, assumed or conventions)
        else:
            typed[name] = text
    return pd.DataFrame(typed, table.index, copy=False)


def day_comes_first(column: pd.Series) -> bool | None:
    """What a text column's dates show, if they read only one way."""
    return next((way for way in _date_readings(clean_text(column).dropna()) if isinstance(way, bool)), None)


def _plain_points(text: pd.Series) -> set[str | bool]:
    """The convention for a column with no comma in it: 1.234 is a little over one."""
    return set() if text.str.contains(",", regex=False).any() else {"."}


def _convention(stated: str | bool | None, shown: Iterable[str | bool]) -> set[str | bool]:
    return set(shown) if stated is None else {stated}


def _choose(text: pd.Series, readings: Readings, conventions: set[str | bool]) -> pd.Series:
    fitting = [readings[way] for way in readings if way in conventions or len(readings) == 1]
    if len(fitting) == 1:
        values = fitting[0]
        if len(values) == len(text):
            return values
        values = values.astype("boolean") if values.dtype == bool else values
        return values.set_axis(np.flatnonzero(text.notna())).reindex(range(len(text))).set_axis(text.index)
    first, second = readings.values()
    example = text.dropna()[(first != second).to_numpy()].iloc[0]
    if "." in readings:
        raise InputError(
            f"Column {text.name!r} has numbers such as {example!r}, where the mark may separate decimals or "
            "thousands. Read the file with `decimal='.'` or `decimal=','`."
        )
    raise InputError(
        f"Column {text.name!r} has dates such as {example!r}, where the day or the month may come first. "
        "Read the file with `dayfirst=True` or `dayfirst=False`."
    )


def _readings(text: pd.Series) -> Readings:
    """Every way to read these cells, none of them missing. The key "any" means that the ways agree."""
    if _all_match(text, "(?i:true|false)"):
        return {"any": text.str.lower() == "true"}
    numbers = _number_readings(text)
    if numbers:
        whole = all(values.dtype.kind == "i" or values.abs().max() >= 1e15 for values in numbers.values())
        return {} if whole and text.str.fullmatch(f"(?:{_CODE})").any() else numbers
    return _date_readings(text)


def _all_match(text: pd.Series, pattern: str) -> bool:
    return len(text) > 0 and all(part.str.fullmatch(f"(?:{pattern})").all() for part in (text.iloc[:20], text))


def _agreed(readings: Readings) -> Readings:
    ways = list(readings.values())
    return {"any": ways[0]} if len(ways) == 2 and ways[0].equals(ways[1]) else readings


def _number_readings(text: pd.Series) -> Readings:
    if _all_match(text, r"-?\d{1,15}"):
        return {"any": _cast(text, pa.int64())}
    readings: Readings = {}
    for mark, other in (".,", ",."):
        if _all_match(text, _NUMBER[mark]):
            plain = text
            if mark == "," or text.str.contains(r"[^0-9.\-]").any():
                plain = text.str.replace(f"[{other}+]|{_GAP}", "", regex=True)
                plain = plain.str.replace(",", ".").str.replace(_MINUS, "-")
            readings[mark] = _cast(plain, pa.float64())
    return _agreed(readings)


def _cast(text: pd.Series, kind: pa.DataType) -> pd.Series:
    return pd.Series(np.array(pc.cast(pa.array(text), kind)), text.index, name=text.name)


def _date_readings(text: pd.Series) -> Readings:
    if not _all_match(text, f"(?:{_CLEAR_DATE}|{_SHORT_DATE}){_CLOCK}"):
        return {}
    codes, distinct = pd.factorize(text)
    readings: Readings = {}
    for dayfirst in (True, False):
        dates = _parse_dates(pd.Series(distinct), dayfirst)
        if dates.notna().all():
            readings[dayfirst] = dates.take(codes).set_axis(text.index).rename(text.name)
    return _agreed(readings)


def _parse_dates(text: pd.Series, dayfirst: bool) -> pd.Series:
    """Missing where a cell is no date in that order. A two-digit year is the latest that is not in the future."""

    def full_year(match: re.Match[str]) -> str:
        now = date.today().year
        return f"{match[1]}{now - (now - int(match[2])) % 100}"

    two_digit_year = rf"^(\d{{1,2}}[-/.]\d{{1,2}}[-/.]|{_DAY}[-./ ]*{_MONTH}[-/, ]*)(\d{{2}})(?!\d)"
    text = text.astype(object).str.replace(two_digit_year, full_year, regex=True)
    year_first = r"\3-\2-\1" if dayfirst else r"\3-\1-\2"
    text = text.str.replace(r"^(\d{1,2})[-/.](\d{1,2})[-/.](\d{4})", year_first, regex=True)
    dates = pd.to_datetime(text, format="mixed", errors="coerce", utc=True)
    return dates.dt.tz_localize(None).dt.as_unit("us")
