"""Values that read without trouble, but probably do not mean what they say."""

import numpy as np
import pandas as pd

from cohorta.arrays import Floats
from cohorta.errors import InputError, counted, quoted, warn
from cohorta.table import spelling
from cohorta.table.values import remedy

_LEAST_OTHERS = 10
NUMBER_CODES = [9, 99, 99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99, 77, 88, 97, 98]
NUMBER_CODES += [int(start * count + end) for count in range(2, 9) for start, end in ("99", "98", "97", "88", "77")]
_LARGE_CODES = np.array([code for code in NUMBER_CODES if code >= 99])
_DATE_CODES = np.array(["1753-01-01", "1800-01-01", "1899-12-30", "1899-12-31", "1900-01-01", "1901-01-01"], "M8[us]")
_FAR_FUTURE = np.datetime64("2099-01-01", "us")


def check_missing_codes(column: pd.Series) -> None:
    """Refuse a value such as 999 that stands far from all the others, and warn of one that might be real."""
    if column.dtype.kind == "M":
        codes, certain = _date_codes((column.dt.tz_localize(None) if column.dt.tz else column).to_numpy()), True
    elif column.dtype.kind in "iuf":
        codes, certain = _number_codes(
            column.to_numpy() if isinstance(column.dtype, np.dtype) else column.to_numpy(float, na_value=np.nan)
        )
    else:
        return
    if not len(codes):
        return
    shown = [str(code)[:10] if column.dtype.kind == "M" else f"{code:.15g}" for code in np.unique(codes)[:4]]
    message = (
        f"Column {column.name!r} has {' and '.join(shown)} in {counted(len(codes), 'row')}, far from its other values. "
        f"If that means missing, read the file with `na={ {column.name: shown} }`. "
        f"If it is real, say `not_na={[column.name]}`."
    )
    if certain:
        raise InputError(message)
    warn(message)


def _number_codes(values: Floats) -> tuple[Floats, bool]:
    """The suspect cells, and whether they lie too far out even for a column with a long tail."""
    low, high = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
    if len(slips := _slips(values, high)):
        values = values[~np.isin(values, slips)]
        high = float(np.fmax.reduce(values))
    if high not in NUMBER_CODES and -low not in (1, *NUMBER_CODES):
        return values[:0], False
    values = values[np.isfinite(values)].astype(float)
    positive = np.isin(values, NUMBER_CODES)
    negative = np.isin(-values, (1, *NUMBER_CODES))
    ordinary = values[~positive & ~negative]
    if len(ordinary) < _LEAST_OTHERS or not (reach := np.abs(ordinary).max()):
        return values[:0], False
    far = (positive | negative) & (np.abs(values) > 2 * reach)
    if ordinary.min() >= 0 and np.ptp(ordinary) > 1:  # The only values below zero, and no step on a scale through it.
        far |= negative & ((values < -1) | (ordinary.min() >= 1 and (values == -1).sum() > 1 and (values >= -1).all()))
    if not far.any():
        return values[:0], False
    rest, nearest = np.abs(values[~far]), np.abs(values[far]).max()
    beyond_tail = nearest >= 9 * rest.max() or nearest * np.median(rest) > rest.max() ** 2
    certain = bool(beyond_tail or values[far].min() < 0 <= ordinary.min())
    return values[far] if certain or far.sum() > 1 else values[:0], certain


def _slips(values: Floats, high: float) -> Floats:
    """The very few large values, such as a year among ages, that would hide a code of 99 or more."""
    if high < 99:
        return values[:0]
    sample = values[:: max(1, len(values) // 200)]
    sample = np.sort(sample[np.isfinite(sample) & ~np.isin(sample, _LARGE_CODES)])
    if len(sample) < _LEAST_OTHERS:
        return values[:0]
    usual = sample[-3 - len(sample) // 50]
    possible = _LARGE_CODES[(2 * usual < _LARGE_CODES) & (high >= _LARGE_CODES)]
    large = values[values >= possible.min()] if len(possible) else values[:0]
    codes, counts = np.unique(large[np.isin(large, possible)], return_counts=True)
    if not len(codes):
        return values[:0]
    code, count = codes[counts.argmax()], counts.max()
    slips = values[values >= code / 2]
    slips = slips[~np.isin(slips, _LARGE_CODES)]
    few = len(slips) < count + (code >= 999) and len(slips) <= max(2, len(values) / 200)
    return slips if few else values[:0]


def _date_codes(dates: np.ndarray) -> np.ndarray:
    if np.fmin.reduce(dates) > _DATE_CODES.max() and np.fmax.reduce(dates) < _FAR_FUTURE:
        return dates[:0]
    dates = dates[~np.isnat(dates)]
    suspect = np.isin(dates, _DATE_CODES) | (dates >= _FAR_FUTURE)
    if not suspect.any() or suspect.all():
        return dates[:0]
    margin, others = np.timedelta64(3650, "D"), dates[~suspect]
    return dates[suspect & ((dates < others.min() - margin) | (dates > others.max() + margin))]


def check_swapped_dates(text: pd.Series) -> None:
    """A spreadsheet in another country's locale swaps day and month where it can, and leaves the rest as text.

    `text` is a date column's distinct cells.
    """
    converted = text.str.match(r"\d{4}-\d\d-\d\d")
    if converted.sum() < 5 or converted.all():
        return
    left = text[~converted].str.extract(r"^(\d{1,2})[-/.](\d{1,2})[-/.]").astype(float).max(axis=1)
    if (text[converted].str[8:10].astype(int) <= 12).all() and len(left) >= 3 and (left > 12).all():
        raise InputError(
            f"In column {text.name!r}, only the dates with a day above 12 are spelled like "
            f"{text[~converted].iloc[0]!r}. A spreadsheet has probably swapped day and month in the others: export "
            f"them again. If they are right, say `types={ {text.name: 'date'} }`."
        )


def mixed_values(text: pd.Series) -> str | None:
    """What is wrong with a column of measurements that has a few words among them, which must not become labels."""
    distinct = pd.Series(text.dropna().unique(), dtype="str")
    if distinct.str.fullmatch("[0-9]+").all():
        return None
    numbers, bounds = spelling.spelled_as_number(distinct), spelling.spelled_as_limit(distinct)
    amounts, dates = spelling.spelled_as_amount(distinct), spelling.spelled_as_date(distinct)
    many = max(8, len(distinct) * 0.6)
    # '<1', '1', '2' and '>2' may be labels, but hardly with decimals among them.
    measured = (numbers | bounds).all() and bounds.any() and distinct[numbers].str.contains("[.,]").sum() > 1
    if measured or (numbers.any() and (numbers | bounds).sum() > many):
        wrong = distinct[~numbers]
        fault = f"numbers, but {f'also {quoted(wrong[:3])}' if len(wrong) else 'they mix decimal points and commas'}"
    elif dates.sum() > many:
        unread = [distinct[spelling.parse_dates(distinct.where(dates, ""), way).isna()] for way in (True, False)]
        wrong = min(unread, key=len)
        fault = f"dates, but also {quoted(wrong[:3])}"
        if dates.all():
            fault = f"dates, but no one order of day and month fits them all, as with {quoted(wrong[:3])}"
    elif amounts.any() and (amounts | numbers).sum() > many:
        wrong = distinct[amounts & ~numbers]
        fault = f"numbers, but with units, as in {quoted(wrong[:1])}"
    else:
        return None
    return (
        f"Column {text.name!r} holds {fault}. {remedy(text.name, wrong)} If its values are labels, give it the "
        f"category type, as with `types={ {text.name: 'category'} }`."
    )
