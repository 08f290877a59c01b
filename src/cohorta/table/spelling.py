"""The ways in which people spell numbers, dates and missing cells."""

import re
from contextlib import suppress
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cohorta.arrays import Bools

# "None" and "unknown" are absent on purpose: they are often real categories.
MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "+nan", "-nan(ind)", "nat", "null", "#null!", ".", "?")

_FEW_CELLS = 500
_MINUS = "\u2212"
_GAP = "[ '\u00a0\u202f\u2009\u2019]"
_NUMBER = {
    mark: rf"[-+{_MINUS}]?(?:(?:\d+|[1-9]\d{{0,2}}(?:(?:[{other}]|{_GAP})\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
    rf"(?:[eE][+-]?\d+)?|[+-]?(?i:inf|infinity)"
    for mark, other in (".,", ",.")
}
_WHOLE = r"-?\d{1,15}"
# Leading zeros, or more digits than a float holds, mark a code that must stay as it was written.
_CODE = r"0\d{2,}|-?\d{16,}"
_OFFSET = r" ?(?:Z|[+-]\d{2}:?\d{2})"
_CLOCK = rf"(?:[T ]+\d{{1,2}}:\d{{2}}(?::\d{{2}}(?:\.\d+)?)?(?: ?[AaPp][Mm]|{_OFFSET})?)?"
_MIDNIGHT = rf"[T ]+0?0:00(?::00(?:\.0+)?)?(?:{_OFFSET})?$"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_CLEAR_DATE = (
    rf"\d{{4}}[-/.]\d{{1,2}}[-/.]\d{{1,2}}|{_DAY}[-./ ]*{_MONTH}[-/, ]*(?:\d{{4}}|\d{{2}})"
    rf"|{_MONTH} {_DAY},? \d{{4}}"
)
_SHORT_DATE = r"\d{1,2}[-/.]\d{1,2}[-/.](?:\d{4}|\d{2})"
_DATE = f"(?:{_CLEAR_DATE}|{_SHORT_DATE}){_CLOCK}"
_BOOLEAN = "(?i:true|false)"
_UNIT = "(?: ?[%$€£]| ?[a-zA-Zµ°][^ ]{1,9}| [a-zA-Z])"
USUAL_GAPS = sorted({spell(word) for word in MISSING for spell in (str, str.upper)} | {"NaN"})
_USUAL_GAPS = pa.array(USUAL_GAPS)
# By a cell's first byte, the length up to which it may be untidy.
_LONGEST_GAP = np.array([max((len(w) for w in MISSING if w.startswith(chr(b).lower())), default=0) for b in range(256)])
_LONGEST_GAP[[*range(33), ord("'"), *range(128, 256)]] = 2**62

NUMBER = f"(?:{_NUMBER['.']}|{_NUMBER[',']})"
LIMIT = "(?:[<>]=?|[≤≥]) *"

# The ways to read one column, by convention: a decimal mark for numbers, `dayfirst` for dates.
Readings = dict[str | bool, pd.Series]


def _matches(text: pd.Series, pattern: str) -> pd.Series:
    """Arrow compiles a pattern anew at each call, which takes longer than Python takes to match a few cells."""
    if len(text) > _FEW_CELLS:
        return text.str.fullmatch(f"(?:{pattern})".replace(r"\d", "[0-9]"))
    match = re.compile(pattern, re.ASCII).fullmatch
    found = [isinstance(cell, str) and bool(match(cell)) for cell in text.tolist()]
    return pd.Series(found, text.index, bool)


def spelled_as_number(text: pd.Series) -> pd.Series:
    """Which cells are numbers, with either decimal mark."""
    return _matches(text, NUMBER)


def spelled_as_amount(text: pd.Series) -> pd.Series:
    """Which cells are numbers with a unit or a currency, such as '72 kg', '45%' or '$1,200'."""
    return _matches(text, f"(?:[$€£] ?{NUMBER}|{NUMBER}{_UNIT})")


def spelled_as_limit(text: pd.Series) -> pd.Series:
    """Which cells give only a bound, such as '<0.5'."""
    return _matches(text, LIMIT + NUMBER)


def spelled_as_date(text: pd.Series) -> pd.Series:
    return _matches(text, _DATE)


def without_apostrophe(text: pd.Series) -> pd.Series:
    """What keeps a spreadsheet from running a name or a label is not part of it."""
    return text.str.replace(r"^'([=+\-@])", r"\1", regex=True) if text.str.startswith("'").any() else text


def listed_pairs(text: pd.Series) -> pd.DataFrame | None:
    """The numbers on both sides of each comma, if the cells may be lists of answers, as 1 and 2,3 may."""
    if not _all_match(text, r"\d{1,2}(?:,[1-9]\d?)?"):
        return None
    pairs = text[text.str.contains(",", regex=False)].str.split(",", expand=True).astype(int)
    return pairs if len(pairs) else None


def plain_readings(column: pd.Series, mark: str = ".") -> Readings:
    """The one reading of a whole text column of numbers or dates as programs write them, if it is that.

    It equals what `readings` gives, several times as quickly. `mark` is the decimal mark to look for.
    """
    cells = pa.array(column)
    first = cells[:200].drop_null()
    first = first.filter(pc.invert(pc.is_in(first, _USUAL_GAPS)))

    def first_are(pattern: str) -> bool:
        return bool(pc.all(pc.match_substring_regex(first, f"^(?:{pattern})$")).as_py())

    dates = first_are(r"\d{4}-\d\d-\d\d(?:[T ][\d:.]+)?")
    if not dates and not first_are(rf"-?\d+(?:[{mark}]\d+)?(?:[eE][+-]?\d+)?"):
        return {}
    gaps = pc.is_in(cells, _USUAL_GAPS)
    cells = pc.if_else(gaps, None, cells) if pc.any(gaps).as_py() else cells
    way, kind = "any", pa.timestamp("us") if dates else pa.int64()
    if not dates and not first_are(_NUMBER["," if mark == "." else "."]):
        way, kind = mark, pa.float64()
        cells = cells if mark == "." else pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
    elif not dates and not _are_plain_whole(cells):
        return {}
    with suppress(pa.ArrowInvalid):
        values = pd.Series(np.array(pc.cast(cells, kind)), column.index, name=column.name, copy=False)
        return {way: values} if dates or np.fmax.reduce(np.abs(values.to_numpy())) < 1e15 else {}
    return {}


def may_be_typed(text: pd.Series) -> bool:
    """Whether each of these cells is a number, a date, true or false."""
    return bool(_matches(text, f"{NUMBER}|{_DATE}|{_BOOLEAN}").all())


def untidy(text: pd.Series) -> Bools:
    """The cells that, by their length and their first and last bytes, may mean missing or need trimming."""
    cells, found = pa.array(text), [np.zeros(0, bool)]
    for part in getattr(cells, "chunks", [cells]):
        _, offsets, content = part.buffers()
        ends = np.frombuffer(offsets, np.int64, len(part) + 1, part.offset * 8)
        letters, length = np.frombuffer(content or b" ", np.uint8), np.diff(ends)
        first, last = letters.take(ends[:-1], mode="clip"), letters.take(ends[1:] - 1, mode="clip")
        own = (length <= _LONGEST_GAP.take(first)) | (last.view(np.int8) <= ord(" "))
        found.append(own & np.asarray(part.is_valid()) if part.null_count else own)
    return np.concatenate(found)


def may_contain(cells: pa.Array | pa.ChunkedArray, signs: str) -> bool:
    """False if none of these ASCII signs is in the text. It takes a small part of the time of a search by cell."""
    contents = (bytes(part.buffers()[2] or b"") for part in getattr(cells, "chunks", [cells]))
    return any(sign in content for content in contents for sign in signs.encode())


def _are_plain_whole(cells: pa.Array) -> bool:
    padded = pc.and_(pc.starts_with(cells, "0"), pc.greater(pc.binary_length(cells), 2))
    digits = (
        pc.all(pc.ascii_is_decimal(cells)).as_py() or pc.all(pc.ascii_is_decimal(pc.ascii_ltrim(cells, "-"))).as_py()
    )
    return digits and not pc.any(padded).as_py()


def readings(text: pd.Series) -> Readings:
    """Every way to read these cells, none of them missing. The key "any" means that the ways agree."""
    if _all_match(text, _BOOLEAN):
        return {"any": text.str.lower() == "true"}
    numbers = number_readings(text)
    if numbers:
        whole = all(values.dtype.kind == "i" or values.abs().max() >= 1e15 for values in numbers.values())
        return {} if whole and _matches(text, _CODE).any() else numbers
    return date_readings(text)


def _all_match(text: pd.Series, pattern: str) -> bool:
    return len(text) > 0 and all(_matches(part, pattern).all() for part in (text.iloc[:20], text))


def _agreed(ways: Readings) -> Readings:
    values = list(ways.values())
    return {"any": values[0]} if len(values) == 2 and values[0].equals(values[1]) else ways


def number_readings(text: pd.Series) -> Readings:
    if _all_match(text, _WHOLE):
        return {"any": _cast(text, pa.int64())}
    ways: Readings = {}
    for mark, other in (".,", ",."):
        if _all_match(text, _NUMBER[mark]):
            plain = text
            if mark == "," or text.str.contains(r"[^0-9.\-]").any():
                plain = text.str.replace(f"[{other}+]|{_GAP}", "", regex=True)
                plain = plain.str.replace(",", ".").str.replace(_MINUS, "-")
            ways[mark] = _cast(plain, pa.int64() if _all_match(plain, _WHOLE) else pa.float64())
    return _agreed(ways)


def _cast(text: pd.Series, kind: pa.DataType) -> pd.Series:
    return pd.Series(np.array(pc.cast(pa.array(text), kind)), text.index, name=text.name)


def date_readings(text: pd.Series) -> Readings:
    if not _all_match(text, _DATE):
        return {}
    ways: Readings = {dayfirst: parse_dates(text, dayfirst) for dayfirst in (True, False)}
    return _agreed({dayfirst: dates for dayfirst, dates in ways.items() if dates.notna().all()})


def parse_dates(text: pd.Series, dayfirst: bool) -> pd.Series:
    """Missing where a cell is no date in that order. A two-digit year is the latest that is not in the future."""

    def full_year(match: re.Match[str]) -> str:
        now = date.today().year
        return f"{match[1]}{now - (now - int(match[2])) % 100}"

    two_digit_year = rf"^(\d{{1,2}}[-/.]\d{{1,2}}[-/.]|{_DAY}[-./ ]*{_MONTH}[-/, ]*)(\d{{2}})(?!\d)"
    text = text.astype(object).str.replace(two_digit_year, full_year, regex=True)
    year_first = r"\3-\2-\1" if dayfirst else r"\3-\1-\2"
    text = text.str.replace(r"^(\d{1,2})[-/.](\d{1,2})[-/.](\d{4})", year_first, regex=True)
    days = text.str.replace(_MIDNIGHT, "", regex=True)
    if not days.str.contains(":", regex=False).any():  # Dates alone, which an offset must not move to the day before.
        text = days
    dates = pd.to_datetime(text, format="mixed", errors="coerce", utc=True).dt.as_unit("us")
    offsets = text.str.extract(rf":\d\d(?:\.\d+)?({_OFFSET})$", expand=False).where(dates.notna())
    if offsets.isna().all():
        return dates.dt.tz_localize(None)
    # The commonest offset becomes the column's zone, so that both the moments and the clock on the wall are kept.
    usual = pd.Timestamp(f"2000-01-01 00:00{offsets.mode()[0]}")
    return dates.where(offsets.notna(), dates - usual.utcoffset()).dt.tz_convert(usual.tz)
