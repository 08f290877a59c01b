"""`cohorta impute`."""

from pathlib import Path

from cohorta.cli.console import say
from cohorta.cli.options import ANY_FILE, Names, OutcomeOptions, ReadingOptions
from cohorta.errors import counted
from cohorta.files import check_outputs


def impute(
    file: Path,
    /,
    *,
    out: Path,
    outcome: OutcomeOptions | None = None,
    copies: int = 5,
    best: bool = False,
    categorical: Names = (),
    seed: int = 0,
    reading: ReadingOptions = ANY_FILE,
) -> None:
    """Fill a table's missing cells several times over, for multiple imputation.

    Name the outcome, with --time and --event, if the copies are for estimating effects on it.

    Args:
        file: The patient table.
        out: Where to write the copies, one under another and numbered in a first column.
        copies: How many; 5 by default.
        best: Write one table of best guesses instead. It suits description, and not inference.
        categorical: Read these columns as labels, even where they hold numbers.
        seed: The seed of the draws; 0 by default.
    """
    check_outputs([out], [file])
    import pandas as pd

    from cohorta.cli import inputs
    from cohorta.evaluation import imputation
    from cohorta.table.identifiers import is_identifier
    from cohorta.table.write import write_batches

    cells = inputs.open_file(file, reading)
    y = None if outcome is None else inputs.read_outcome(cells, outcome)
    labelled = inputs.named_columns(cells, categorical)
    for name in labelled:
        cells = cells.choosing(name, type="category")
    outcome_columns = () if y is None else y.attrs["columns"].values()
    for name, text in cells.text.items():  # Code 01 is not the number 1.
        if cells.choices.of(name).type is None and name not in outcome_columns and text.str.fullmatch("0[0-9]+").any():
            cells = cells.choosing(name, type="identifier" if is_identifier(text) else "category")
    table = cells.typed().astype(dict.fromkeys(labelled, "category"))  # So that labels a and A stay apart.
    result = imputation.impute(table, y, copies=copies, random_state=seed)
    numbered = (
        pd.concat([pd.Series(number, copy.index, name="imputation"), copy], axis=1)
        for number, copy in enumerate(result.copies, start=1)
    )
    write_batches([result.best] if best else numbered, out)
    filled = counted(int(result.filled.sum(axis=None)), "cell")
    say(f"Filled {filled} {'with best guesses' if best else counted(copies, 'time')}, and wrote {out}.")
