"""Printing. Users' text is shown as text: control characters are escaped, and nothing is read as markup."""

import re
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TextIO

_OPTION = re.compile(r"`(\w+)=([^`]*)`")


def say(text: str = "", file: TextIO | None = None) -> None:
    stream = file or sys.stdout
    encoding = stream.encoding or "utf-8"
    print(_printable(text).encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def say_table(header: Sequence[str], rows: Iterable[Sequence[str]], numbers_from: int | None = None) -> None:
    """Aligned columns; those from `numbers_from` on are aligned to the right."""
    lines = [[_printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (
            cell.ljust(width) if numbers_from is None or index < numbers_from else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(line, widths, strict=True))
        )
        say(("  " + "  ".join(cells)).rstrip())


def error(message: str) -> None:
    first, *rest = _as_flags(message).split("\n")
    for line in (f"Error: {first}", *rest):
        say(line, sys.stderr)


def note_printer() -> Callable[..., None]:
    """A `warnings.showwarning` that prints each distinct warning once, with no source line."""
    shown = set()

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            say(f"Note: {_as_flags(str(message))}", sys.stderr)

    return show


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def _as_flags(message: str) -> str:
    """The library's `censored=0` is the command's --censored 0."""

    def flag(match: re.Match[str]) -> str:
        name, value = match[1].replace("_", "-"), match[2].strip("'")
        return {"": f"--{name}", "True": f"--{name}", "False": f"--no-{name}"}.get(value, f"--{name} {value}")

    return _OPTION.sub(flag, message)
