"""Writing files so that a failure leaves the earlier file whole."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath
from typing import BinaryIO

from cohorta.errors import InputError, OutputError

PathLike = str | os.PathLike[str]

STANDARD_INPUT = Path("-")

_ONLY_READ = (
    ".xls",
    ".xlsm",
    ".xlsb",
    ".ods",
    ".sav",
    ".zsav",
    ".por",
    ".dta",
    ".sas7bdat",
    ".sas7bcat",
    ".xpt",
    ".zst",
)


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` only once it is complete and on disk."""
    try:
        if Path(path).is_char_device() or Path(path).is_fifo():  # A rename would replace the device.
            with Path(path).open("wb") as file:
                yield file
            return
        target = Path(os.path.realpath(path))
        draft = target.with_name(f".cohorta-{secrets.token_hex(6)}.part")
        try:
            with draft.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror or error}.") from error


def check_outputs(outputs: list[Path | None], inputs: list[Path]) -> None:
    """Refuse, before any work, an output that has no folder or would replace an input or another output."""
    taken = [os.path.realpath(path) for path in inputs]
    for path in filter(None, outputs):
        if path == STANDARD_INPUT:
            raise InputError("An output needs a file's name, and - is none.")
        if os.path.realpath(path) in taken or any(is_same_file(path, other) for other in inputs):
            raise InputError(f"{path} is already read or written by this command. Choose another output name.")
        if obstacle := _obstacle(path):
            raise OutputError(f"Cannot write {path}: {obstacle}.")
        check_writable_format(path)
        taken.append(os.path.realpath(path))


def _obstacle(path: Path) -> str | None:
    try:
        if path.is_dir():
            return "it is a folder"
        if not path.parent.is_dir():
            return f"the folder {path.parent} does not exist"
        return None if os.access(path if path.exists() else path.parent, os.W_OK) else "permission denied"
    except OSError as error:
        return error.strerror


def is_same_file(path: Path, other: Path) -> bool:
    """Whether both exist and are one file, under any names. `other` may be standard input."""
    with suppress(OSError):
        return path.is_file() and os.path.samestat(
            path.stat(), os.fstat(0) if other == STANDARD_INPUT else other.stat()
        )
    return False


def check_writable_format(path: PurePath) -> None:
    if path.suffix.lower() in _ONLY_READ:
        raise InputError(
            f"cohorta reads {path.suffix} files but does not write them. Tables go to .csv, .xlsx or .parquet."
        )
