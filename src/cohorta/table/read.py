"""Reading a CSV file as people save it."""

import csv
import io
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import charset_normalizer
import clevercsv
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from cohorta.errors import InputError, quoted, warn
from cohorta.files import PathLike
from cohorta.table.values import MISSING, interpret, spelled_as_number

MAX_FILE_BYTES = 4 * 2**30
MAX_COLUMNS = 50_000

_SAMPLE_ROWS = 60
_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".parquet", ".sav", ".dta", ".sas7bdat", ".gz", ".zip", ".cohorta")


def read_table(
    path: PathLike,
    *,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    dayfirst: bool | None = None,
) -> pd.DataFrame:
    """Read a CSV or TSV file, with its numbers, dates and booleans typed.

    Titles above the header and empty rows are skipped. The options are found from the file; where
    the file is ambiguous, the error names the one to set.
    """
    return read_cells(path, encoding, separator).typed(decimal=decimal, dayfirst=dayfirst)


@dataclass(frozen=True)
class Cells:
    """A file's cells, exactly as they were written."""

    text: pd.DataFrame
    separator: str

    def typed(self, columns: list[str] | None = None, *, decimal: str | None, dayfirst: bool | None) -> pd.DataFrame:
        if decimal not in (None, ".", ","):
            raise InputError("`decimal=` is a point or a comma.")
        likely_decimal = "," if self.separator == ";" else "."
        return interpret(self.text, columns, decimal=decimal, dayfirst=dayfirst, likely_decimal=likely_decimal)


def read_cells(path: PathLike, encoding: str | None = None, separator: str | None = None) -> Cells:
    path = Path(path)
    text = _decode(path, encoding)
    separator = _separator(text, separator)
    header_line, names = _find_header(text, separator, path)
    cells = _parse(text, separator, header_line, len(names), path)
    del text

    filled = pd.DataFrame({index: column.str.strip() != "" for index, column in cells.items()})
    kept = [index for index, name in enumerate(names) if name or filled[index].any()]
    names = [names[index] or f"Unnamed: {index}" for index in kept]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"The header of {path} repeats {quoted(repeated)}. Give each column its own name.")
    cells = cells.loc[filled.any(axis=1), kept].set_axis(names, axis=1).reset_index(drop=True)
    if cells.empty:
        raise InputError(f"{path} has a header but no rows.")
    return Cells(cells, separator)


def _decode(path: Path, encoding: str | None) -> str:
    if path.suffix.lower() in _OTHER_FORMATS:
        raise InputError(f"{path} is not a CSV file. cohorta reads tables from CSV and TSV text.")
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_FILE_BYTES // 2**30} GiB.")
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if encoding is None:
        found = charset_normalizer.from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
        if found is None:
            raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Name its `encoding=`.")
        if (encoding := found.encoding) == "cp1252" and not content.isascii():
            warn(f"{path} was read as Windows-1252. If accented letters look wrong, name its `encoding=`.")
    try:
        text = content.decode(encoding).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise InputError(f"{path} cannot be read as {encoding}. Name another `encoding=`.") from error
    if "\0" in text:
        raise InputError(f"{path} is not plain text. If it is a CSV file, name its `encoding=`.")
    return text


def _separator(text: str, stated: str | None) -> str:
    if stated is not None:
        stated = "\t" if stated in ("tab", r"\t") else stated
        if len(stated) != 1 or not stated.isascii() or stated in '"\r\n':
            raise InputError("`separator=` is one character, or the word tab.")
        return stated
    if text.startswith("sep=") and text[5:6] in ("\r", "\n"):  # Excel's own hint.
        return _separator(text, text[4])
    sample = "".join(islice(io.StringIO(text[:65536], newline=""), _SAMPLE_ROWS))
    dialect = clevercsv.Sniffer().sniff(sample, list(",;\t|")) if sample.strip() else None
    return (dialect and dialect.delimiter) or ","


def _find_header(text: str, separator: str, path: Path) -> tuple[int, list[str]]:
    """The lines up to the end of the header, and its names."""
    reader = csv.reader(io.StringIO(text[: 2**22], newline=""), delimiter=separator, skipinitialspace=True)
    try:
        filled_rows = ((reader.line_num, row) for row in reader if any(cell.strip() for cell in row))
        rows = [(line, [" ".join(cell.split()) for cell in row]) for line, row in islice(filled_rows, _SAMPLE_ROWS)]
    except csv.Error as error:
        raise InputError(f"{path} cannot be read as CSV. Look for a quotation mark that is not closed.") from error
    if not rows:
        raise InputError(f"{path} is empty.")
    at = _header_row([row for _, row in rows])
    line, names = rows[at]
    below = [row for _, row in rows[at + 1 :]]
    if below and all(len(row) == len(names) + 1 for row in below):  # R's row names, or a separator that ends each row.
        names = ["", *names] if any(row[-1] for row in below) else [*names, ""]
    if len(names) > MAX_COLUMNS:
        raise InputError(f"{path} has {len(names):,} columns; the limit is {MAX_COLUMNS:,}.")
    if spelled_as_number(pd.Series([name for name in names if name], dtype="str")).all():
        raise InputError(f"{path} has no header: line {line} holds only numbers. Add a row of column names.")
    return line, names


def _header_row(rows: list[list[str]]) -> int:
    """The first well-filled row, unless a row of words, at least half filled, stands just above the numbers."""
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
    return first


def _parse(text: str, separator: str, header_line: int, width: int, path: Path) -> pd.DataFrame:
    """Every cell below the header, as text. A row of another length is an error, since its cells may be shifted."""
    ragged = []

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.strip(separator + ' \t"'):
            return "skip"
        ragged.append(row)
        return "error"

    names = [str(index) for index in range(width)]
    try:
        cells = pyarrow.csv.read_csv(
            pa.py_buffer((text + "\n\n").encode()),
            pyarrow.csv.ReadOptions(skip_rows=header_line, column_names=names, use_threads=False, block_size=2**24),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True, invalid_row_handler=on_ragged),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise InputError(f"{path} cannot be read as CSV. Look for an unclosed quotation mark.") from error
        row = ragged[0]
        start = max(text.find(f"{end}{row.text}{after}") for end in "\r\n" for after in ("\r", "\n"))
        line = len(text[: start + 1 if start >= 0 else text.rfind(row.text[:80])].splitlines()) + 1
        raise InputError(
            f"Line {line} of {path} has {row.actual_columns} cells, but the header has {width}. Correct or "
            "remove that line, or name the `separator=`."
        ) from None
    frame = cells.to_pandas(types_mapper={pa.string(): pd.StringDtype("pyarrow")}.get)
    if len(frame) and (frame.iloc[-1].str.endswith("\n\n").any()):
        raise InputError(f"{path} has a quotation mark that is never closed, in data row {len(frame):,}.")
    return frame.set_axis(range(width), axis=1)
