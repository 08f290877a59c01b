"""`cohorta compare`."""

import textwrap
from pathlib import Path

from cohorta.cli.console import say, say_table
from cohorta.cli.options import ANY_COLUMNS, ANY_FILE, ColumnOptions, Names, OutcomeOptions, ReadingOptions, listed
from cohorta.files import check_outputs
from cohorta.report.numbers import interval
from cohorta.scheduling import cluster


def compare(
    file: Path,
    /,
    *,
    outcome: OutcomeOptions,
    out: Path = Path("comparison.html"),
    table: Path | None = None,
    models: Names = (),
    folds: int = 5,
    repeats: int | None = None,
    horizon: float | None = None,
    seed: int = 0,
    jobs: int = -1,
    scheduler: str | None = None,
    columns: ColumnOptions = ANY_COLUMNS,
    reading: ReadingOptions = ANY_FILE,
) -> None:
    """Cross-validate survival models beside Cox regression, and write a report.

    Args:
        file: The patient table: CSV, Excel, Parquet, SPSS, Stata or SAS, or - for standard input.
        out: The HTML report; comparison.html by default.
        table: Also write the scores to this .csv, .xlsx or .parquet file.
        models: Names as for `fit --model`. By default cox, fine-gray, savae, deepsurv, deephit, forest and boosting.
        folds: How many folds; 5 by default.
        repeats: How often to split; by default 3, or fewer for large tables.
        horizon: The time up to which predictions are scored.
        seed: The seed of every random choice; 0 by default.
        jobs: How many fits to run at once; by default one a core.
        scheduler: Run the fits on the Dask cluster at this address, whose workers then see the table.
    """
    check_outputs([out, table], [file])
    from cohorta.cli import describe, inputs, model_names
    from cohorta.evaluation.comparison import compare_cohort
    from cohorta.table.write import write_table

    cells = inputs.open_columns(file, reading)
    y = inputs.read_outcome(cells, outcome)
    chosen = [model_names.build_model(name, {}, seed) for name in listed(models)] or None
    cohort = inputs.read_cohort(cells, y, columns)
    describe.describe_table(file, y, cohort, cells.names)

    with cluster(scheduler):
        result = compare_cohort(cohort, chosen, folds, repeats, horizon, seed, jobs, None)
    result.save(out)
    say(f"Accuracy on held-out rows, up to time {result.horizon:g}, with 95% intervals:")
    rows = [
        (
            cause,
            model,
            *(
                interval(row[m], row[f"{m}_lower"], row[f"{m}_upper"], form=f)
                for m, f in (("ibs", ".4f"), ("c", ".3f"))
            ),
        )
        for (cause, model), row in result.scores.iterrows()
    ]
    say_table((outcome.event or "", "model", "IBS", "C"), rows)
    say()
    for paragraph in result.verdict.split("\n"):
        for line in textwrap.wrap(paragraph, 100):
            say(line)
    say()
    say(f"Wrote the report to {out}.")
    if table is not None:
        write_table(result.scores.reset_index(), table)
