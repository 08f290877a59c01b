"""How large a table may be. The limits lie far above real use, and are checked before the work that they bound."""

from cohorta.errors import InputError

MAX_BYTES = 4 * 2**30
MAX_ROWS = 50_000_000
MAX_COLUMNS = 50_000
MAX_CELLS = 1_000_000_000
# A workbook's cells pass through Python one by one, and its empty cells take memory too.
MAX_SHEET_CELLS = 100_000_000
# Past this size, a file may unpack to only so many times its own. Real tables shrink by 5 to 50 times.
FREELY_UNPACKED_BYTES = 256 * 2**20
MAX_PACKING = 200


def check_shape(name: str, rows: int, columns: int, most_cells: int = MAX_CELLS) -> None:
    sizes = (("rows", rows, MAX_ROWS), ("columns", columns, MAX_COLUMNS), ("cells", rows * columns, most_cells))
    for what, count, most in sizes:
        if count > most:
            raise InputError(f"{name} spans {count:,} {what}; the limit is {most:,}.")


def check_unpacked(name: str, unpacked: int, packed: int) -> None:
    if unpacked > (most := min(MAX_BYTES, max(FREELY_UNPACKED_BYTES, MAX_PACKING * packed))):
        raise InputError(f"{name} unpacks to more than {most // 2**20:,} MiB, the limit for a file of its size.")
