"""Clinical tables saved again as people save and type them."""

import csv
from datetime import datetime

import pandas as pd
import xlsxwriter


def save_workbook(path, rows=None, change=lambda sheet: None, **sheets):
    with path.open("wb") as file, xlsxwriter.Workbook(file, {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, own in (sheets or {"Sheet1": rows}).items():
            sheet = book.add_worksheet(name)
            for line, row in enumerate(own):
                sheet.write_row(line, 0, row)
            change(sheet)


def _rows(table, spell):
    cells = table.astype(object).where(table.notna(), None).to_numpy().tolist()
    return [[spell(cell, line) for cell in row] for line, row in enumerate(cells)]


def _save_text(path, rows, encoding, separator):
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=separator).writerows(rows)


def continental_csv(table, path):
    """Semicolons, decimal commas and thousands points, day first, Windows-1252, a title and empty rows."""

    def spell(cell, line):
        if isinstance(cell, int | float):
            return f"{cell:,}".translate(str.maketrans(",.", ".,"))
        return f"{cell:%d.%m.%Y}" if isinstance(cell, datetime) else cell or ["NA", "."][line % 2]

    rows, blank = _rows(table, spell), [""] * table.shape[1]
    title = ["Extracción del registro de León", *blank[1:]]
    _save_text(path, [title, blank, list(table), *rows[:9], blank, *rows[9:], blank], "cp1252", ";")


def typed_csv(table, path):
    """Stray spaces, capitals, thousands commas, month names, a byte-order mark and a footnote."""

    def spell(cell, line):
        if isinstance(cell, int | float):
            return f"{cell:,}" + " " * (line % 3)
        if isinstance(cell, datetime):
            return f"{cell:%d %b %Y}" if line % 2 else f"{cell:%B %d, %Y}"
        return ["n/a", "?"][line % 2] if cell is None else cell if line % 7 < 6 else f" {cell.upper()}"

    header = [f"{name.upper()} " for name in table]
    _save_text(path, [header, *_rows(table, spell), [], ["Exported from the registry"]], "utf-8-sig", ",")


def unicode_text(table, path):
    """What Excel saves as Unicode text, in the United States."""
    rows = _rows(table, lambda cell, _: f"{cell.month}/{cell.day}/{cell:%y}" if isinstance(cell, datetime) else cell)
    _save_text(path, [list(table), *rows], "utf-16", "\t")


def report_workbook(table, path):
    """Notes on the first sheet, titles and a margin, and totals below."""
    rows = [["Registry export"], ["Made on", datetime(2024, 5, 6)], [], list(table), *_rows(table, lambda c, _: c)]
    rows += [
        [],
        ["Total", *(table[name].sum() if table[name].dtype.kind in "if" else None for name in table.columns[1:])],
    ]
    save_workbook(path, Notes=[["Ask the registry before sharing."]], Data=[[None, *row] for row in rows])


def typed_workbook(table, path):
    """A row of units, and some numbers, dates and missing cells typed as text."""

    def spell(cell, line):
        if line % 4:
            return cell
        if isinstance(cell, int | float):
            return f"{cell} ".replace(".", ",")
        return f"{cell:%d/%m/%Y}" if isinstance(cell, datetime) else cell or "N/A"

    units = [f"({name[:3]})" if pd.api.types.is_numeric_dtype(table[name]) else None for name in table]
    save_workbook(path, [[name.title() for name in table], units, *_rows(table, spell)])


VARIANTS = {
    "continental.csv": continental_csv,
    "typed.csv": typed_csv,
    "unicode.txt": unicode_text,
    "report.xlsx": report_workbook,
    "typed.xlsx": typed_workbook,
}
