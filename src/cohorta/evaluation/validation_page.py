"""A validation as a page that a clinician can read unaided."""

import numpy as np
import pandas as pd

from cohorta.evaluation.page_parts import MADE_WITH, add_cautions, cause_sections, weighted_cases
from cohorta.evaluation.validation import EVERYONE, Validation
from cohorta.evaluation.validation_words import findings, score_rows
from cohorta.files import PathLike
from cohorta.metrics.clinical import calibration_groups
from cohorta.metrics.distribution import distribution_calibration
from cohorta.report.numbers import p_value
from cohorta.report.page import Page
from cohorta.report.validation_plots import draw_calibration, draw_whole_calibration


def write_page(result: Validation, path: PathLike) -> None:
    y, page = result.outcome, Page("Does the model hold for these patients?")
    page.box(f"{result.name} on {len(y):,} rows, with {np.count_nonzero(y.event):,} events", findings(result))
    add_cautions(page, result.cautions)
    page.heading("At chosen times")
    page.bullets(
        [
            "Observed / expected should be near 1. Above 1, the risks are too low overall.",
            "The slope should be near 1. Below 1, the risks are too spread out; above 1, too timid.",
            "C and AUC: how often, of two patients, the one with the event had the higher risk. 0.5 is a coin toss.",
            f"Brier: the mean squared error of the risks. Brackets hold {100 * result.level:g}% intervals.",
        ]
    )
    _at_times(page, result)
    page.heading("Over all of follow-up")
    page.text(
        "On the left, the mean predicted risk should follow what happened. On the right, each patient's follow-up is "
        "cut at the same levels of their own predicted hazard, and each stretch should hold as many events as "
        "expected (D-calibration). A small p says that the predicted curves have the wrong level or shape."
    )
    _whole(page, result)
    if len(result.distribution.index.unique("group")) > 1:
        page.heading("By subgroup")
        page.text("With many groups, about one interval in twenty will miss its mark by chance alone.")
        _subgroups(page, result)
    if result.updated is not None:
        page.heading(f"After updating ({result.updated.name})")
        page.text("Each patient is predicted by a model that was updated on the other four fifths of this table.")
        page.bullets(findings(result.updated))
        _at_times(page, result.updated)
        _whole(page, result.updated)
    page.text(MADE_WITH)
    page.save(path)


def _at_times(page: Page, result: Validation) -> None:
    y = result.outcome
    for cause, label in cause_sections(page, y):
        scores = result.scores.xs(EVERYONE).xs(label)
        page.table(*score_rows(scores, ("observed_over_expected", "slope")))
        page.table(*score_rows(scores, ("c", "auc", "brier")))
        panels = {
            f"By {time:.6g}{' after entry' * result.from_entry}": calibration_groups(
                y, risk, time, cause=cause, censoring=result.censoring, level=result.level
            )
            for time, risk in zip(result.times, result.predictions.risk[:, cause - 1].T, strict=True)
        }
        page.figure(draw_calibration(panels), "Observed against predicted risk, in fifths of the patients")


def _whole(page: Page, result: Validation) -> None:
    y, grid, predicted = result.outcome, result.grid, result.predictions
    for cause, _ in cause_sections(page, y):
        cases, weights = weighted_cases(y, result.censoring, cause, grid)
        observed = cases.sum(axis=0) / np.maximum(weights.sum(axis=0), 1e-300)
        curves = pd.DataFrame({"Observed": observed, "Predicted": predicted.curve[:, cause - 1].mean(axis=0)}, grid)
        test = distribution_calibration(predicted.hazard[:, cause - 1], y.event == cause)
        label = "Time after entry" if result.from_entry else y.columns.get("time", "time")
        figure = draw_whole_calibration(curves, test.bins, test.p, label)
        page.figure(figure, "Observed and predicted risk over time, and observed and expected events")


def _subgroups(page: Page, result: Validation) -> None:
    for _, label in cause_sections(page, result.outcome):
        scores, whole = (table.xs(label, level="cause") for table in (result.scores, result.distribution))
        page.table(*score_rows(scores.drop(EVERYONE, level="group"), ("observed_over_expected", "slope", "c")))
        rows = [
            [group, f"{own.observed:,.0f}", f"{own.expected:,.1f}", p_value(own.p)] for group, own in whole.iterrows()
        ]
        page.table(["Over all of follow-up", "Observed events", "Expected", "D-calibration p"], rows, [EVERYONE])
