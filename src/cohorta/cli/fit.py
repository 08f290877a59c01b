"""`cohorta fit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from cohorta.cli.console import say, say_table
from cohorta.cli.options import ANY_COLUMNS, ANY_FILE, ColumnOptions, OutcomeOptions, ReadingOptions
from cohorta.errors import InputError, counted
from cohorta.files import check_outputs

if TYPE_CHECKING:
    from cohorta.survival.base import SurvivalModel
    from cohorta.table.cohort import Cohort


def fit(
    file: Path,
    /,
    *,
    out: Path,
    outcome: OutcomeOptions,
    model: str = "savae",
    settings: Annotated[tuple[str, ...], Parameter(name="--set", metavar="NAME=VALUE")] = (),
    seed: int = 0,
    score: Annotated[bool, Parameter(negative="--no-score")] = True,
    columns: ColumnOptions = ANY_COLUMNS,
    reading: ReadingOptions = ANY_FILE,
) -> None:
    """Learn a survival model from a table, score it on held-out rows, and save it.

    Args:
        file: The patient table, as CSV.
        out: Where to save the model.
        model: savae (the default) or savae-thesis.
        settings: Change one of the model's settings. May be repeated.
        seed: The seed of every random choice; 0 by default.
        score: Whether to score on held-out rows, which takes up to five more fits.
    """
    check_outputs([out], [file])
    from cohorta.cli import describe, inputs

    cells = inputs.open_file(file, reading)
    y = inputs.read_outcome(cells, outcome, reading)
    estimator = inputs.build_model(model, settings, seed)
    cohort = inputs.read_cohort(cells, y, columns, reading)
    inputs.refuse_leaks(cohort, inputs.named_columns(cells, columns.keep))

    say(f"Read {counted(len(cohort), 'row')} from {file}.")
    say()
    describe.describe_outcome(y)
    describe.describe_columns(cohort, cells.text.columns)
    del cells
    estimator.fit_cohort(cohort)
    if score:
        _report_scores(estimator, cohort, seed)
    estimator.save(out)
    say(f"Saved {type(estimator).__name__}, fitted on all {counted(len(cohort), 'row')}, to {out}.")


def _report_scores(model: "SurvivalModel", cohort: "Cohort", seed: int) -> None:
    from cohorta.evaluation.held_out import held_out_scores

    try:
        scores = held_out_scores(model, cohort, seed)
    except InputError as error:
        say(f"Not scored. {error}")
        return
    y = cohort.outcome
    say(f"Accuracy on {scores.rows:,} held-out rows ({scores.folds} of 5 folds), up to time {scores.horizon:.4g}:")
    rows = [
        (cause, f"{events:,}", "-" if c != c else f"{c:.3f}", f"{ibs:.4f}", f"{null:.4f}")
        for cause, events, c, ibs, null in scores.by_cause.itertuples()
    ]
    header = (y.columns.get("event", ""), "events", "C", "IBS", "IBS without covariates")
    say_table(header, rows, numbers_from=1)
    say("C ranks patients: 0.5 is chance and 1 is perfect. IBS is the error of the risks: lower is better.")
    if y.entry is not None:
        say("Time counts from each row's entry.")
    if y.upper is not None:
        say("Each interval is scored at its midpoint, so these figures are approximate.")
    say()
