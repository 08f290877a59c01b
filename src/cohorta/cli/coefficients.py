"""Printing a regression's results."""

from pathlib import Path

import numpy as np
import pandas as pd

from cohorta.cli.console import say, say_table
from cohorta.report.numbers import p_clause, p_value, ratio_interval
from cohorta.survival.cox import CoxPH
from cohorta.survival.regression import RegressionModel
from cohorta.table.cohort import Cohort
from cohorta.table.outcome import cause_title
from cohorta.table.write import write_table

_MOST_TERMS = 60


def report_regression(model: RegressionModel, cohort: Cohort, summary: Path | None, forest: Path | None) -> None:
    _describe(model, cohort)
    if summary is not None:
        write_table(model.summary().reset_index(), summary)
    if forest is not None:
        from cohorta.report.figures import save_figure

        save_figure(model.plot_summary(), forest)


def _describe(model: RegressionModel, cohort: Cohort) -> None:
    for cause, statistics in zip(model.fits_, model.statistics_.to_dict("records"), strict=True):
        which = f" for {cause_title(model.outcome_columns_, statistics['cause'])}" * (len(model.causes_) > 1)
        say(f"{model.ratio_name}s{which}, with 95% intervals:")
        _describe_terms(model.summary(cause).iloc[: len(model.design_.kept)])
        if "frailty_variance" in statistics:
            say(f"The frailty's variance is {statistics['frailty_variance']:.3g}.")
        elif isinstance(model, CoxPH) and np.isfinite(model.summary(cause)["se"]).any():
            p = model._test_cohort(cohort, cause)["p"]
            doubtful = ", ".join(p.index[:-1][p.iloc[:-1] < 0.01])
            say(
                f"Test of proportional hazards: {p_clause(p.iloc[-1])}."
                + f" Effects that change with time: {doubtful}." * bool(doubtful)
            )
        say()
    if model.imputations_:
        say(f"Missing cells were imputed {model.imputations_} times, and the results pooled by Rubin's rules.")
        say()


def _describe_terms(summary: pd.DataFrame) -> None:
    header, shown = ["term", "ratio", "p"], summary
    if penalised := "penalised_ratio" in summary:
        header, shown = ["term", "with no penalty", "p", "penalised"], summary[summary["penalised_coef"] != 0]
    rows = [
        [term, ratio_interval(row["ratio"], row["lower"], row["upper"]), p_value(row["p"])]
        + ([f"{row['penalised_ratio']:.4g}"] if penalised else [])
        for term, row in shown.head(_MOST_TERMS).iterrows()
    ]
    say_table(header, rows)
    if len(rows) < len(summary):
        say(f"  and {len(summary) - len(rows):,} more, which --summary writes to a file")
