"""A comparison as a page that a clinician can read unaided."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from cohorta.errors import quoted
from cohorta.evaluation.page_parts import MADE_WITH, add_cautions, cause_sections, weighted_cases
from cohorta.evaluation.plan import Plan
from cohorta.evaluation.tables import NO_COVARIATES
from cohorta.files import PathLike
from cohorta.metrics.clinical import calibration_groups, net_benefit, risk_groups
from cohorta.report.numbers import interval, p_value
from cohorta.report.page import Page
from cohorta.report.validation_plots import THIRDS, draw_calibration, draw_decision_curves, draw_risk_groups
from cohorta.table.outcome import cause_title

if TYPE_CHECKING:
    from cohorta.evaluation.comparison import Comparison

_MODELS = {
    "CoxPH": "Cox regression, the standard method: each covariate multiplies the hazard by a fixed amount.",
    "CoxNet": "Cox regression with its coefficients shrunk, and weak ones removed.",
    "FineGray": "Fine and Gray's regression, the standard method for one cause's cumulative risk.",
    "AFT": "A regression in which each covariate stretches or shortens the time to the event.",
    "ParametricPH": "Like Cox regression, with a smooth curve of a set shape.",
    "SAVAE": "A neural network (a variational autoencoder) whose effects may bend, interact and change over time.",
    "DeepSurv": "Cox's model with a neural network in place of the sum of effects.",
    "DeepHit": "A neural network that gives a probability to each period.",
    "NnetSurvival": "A neural network that gives a hazard to each period.",
    "SurvivalForest": "An average over many decision trees, each of which groups similar patients.",
    "BoostedTrees": "Many small decision trees, each correcting the ones before.",
    "Blend": "A weighted average of several of these models.",
    NO_COVARIATES: "Everyone gets the cohort's average risk. A useful model must beat this.",
}


def write_page(result: "Comparison", path: PathLike) -> None:
    plan, y = result.plan, result.plan.cohort.outcome
    by = f"by {y.columns.get('time', 'time')} = {result.horizon:g}"
    page = Page("Which model predicts best?")
    counts = zip(y.causes, y.event_counts, strict=True)
    events = ", ".join(f"{count:,} with {cause_title(y.columns, cause)}" for cause, count in counts)
    page.text(
        f"{len(y):,} rows: {events}, and {(y.event == 0).sum():,} censored. Every figure comes from patients that "
        f"the model had not seen, and concerns events {by}."
    )
    headline, *lines = result.verdict.split("\n")
    page.box(headline, lines)
    failures = [f"{name} could not be scored. {why}" for name, why in result.failures.items()]
    add_cautions(page, result.cautions + failures)

    page.heading("How accurate is each model?")
    page.bullets(
        [
            "Error (integrated Brier score, IBS): how far the predicted risks are from what happened. Lower is better.",
            "C: of two patients, how often the one with the earlier event had the higher risk. 0.5 is a coin toss.",
            f"AUC: the same, for a patient with the event {by} and one without.",
            "Brackets hold 95% intervals. The model with the smallest error is in bold.",
        ]
    )
    for _, cause in _causes(page, plan):
        _score_table(page, result, cause, {"ibs": "Error (IBS)", "c": "C", "auc": "AUC"})
    _calibration(page, result, by)
    _decision_curves(page, result, by)
    _risk_groups(page, result)
    _tests(page, result)
    _method(page, result)
    page.save(path)


def _causes(page: Page, plan: Plan) -> Iterator[tuple[int, str]]:
    """Those with events."""
    y = plan.cohort.outcome
    return cause_sections(page, y, (np.flatnonzero(y.event_counts) + 1).tolist())


def _best(result: "Comparison", cause: str) -> str:
    return str(result.scores.xs(cause)["ibs"].drop(NO_COVARIATES).idxmin())


def _score_table(page: Page, result: "Comparison", cause: str, titles: dict[str, str]) -> None:
    forms = {"ibs": ".4f", "c": ".3f", "auc": ".3f"}
    table = result.scores.xs(cause).sort_values("ibs").dropna(subset=list(titles), how="all")
    rows = [
        [name, *(interval(row[m], row[f"{m}_lower"], row[f"{m}_upper"], form=forms.get(m, ".2f")) for m in titles)]
        for name, row in table.iterrows()
    ]
    page.table(["Model", *titles.values()], rows, marked=[_best(result, cause)])


def _calibration(page: Page, result: "Comparison", by: str) -> None:
    page.heading("Can the risks be taken at face value? (Calibration)")
    page.text(
        f"Patients are sorted into five groups by their predicted risk {by}. If the risks are right, each dot lies on "
        "the dashed line, give or take its bar. In the table both figures should be near 1. Observed / expected above "
        "1 means that the risks are too low overall. A slope below 1 means that they are too extreme, and "
        "above 1 too timid."
    )
    y, censoring = result.plan.scoring.outcome, result.plan.censoring
    for number, cause in _causes(page, result.plan):
        groups = {
            name: calibration_groups(y, risk[:, number - 1], result.horizon, cause=number, censoring=censoring)
            for name, risk in result.risks.items()
        }
        page.figure(draw_calibration(groups), "Observed against predicted risk, for each model")
        _score_table(page, result, cause, {"observed_over_expected": "Observed / expected", "slope": "Slope"})


def _decision_curves(page: Page, result: "Comparison", by: str) -> None:
    page.heading("Would acting on a model help? (Decision curves)")
    page.text(
        f"Find the risk {by} at which you would treat or refer a patient. The highest line there is the best policy. "
        "A net benefit of 0.05 is as good as finding 5 more true cases in 100 patients, with no false alarm. "
        "A model helps only where it is above both grey lines."
    )
    y, censoring = result.plan.scoring.outcome, result.plan.censoring
    for number, _ in _causes(page, result.plan):
        risks = {name: risk[:, number - 1] for name, risk in result.risks.items()}
        thresholds = np.linspace(0, np.clip(np.quantile(list(risks.values()), 0.95), 0.02, 0.8), 41)
        curves = {
            n: net_benefit(y, r, result.horizon, thresholds, cause=number, censoring=censoring)
            for n, r in risks.items()
        }
        page.figure(draw_decision_curves(curves), "Net benefit against the risk threshold, for each model")


def _risk_groups(page: Page, result: "Comparison") -> None:
    page.heading("Does a model separate patients? (Risk groups)")
    page.text(
        "Patients are split into thirds by predicted risk, and the lines show what really happened to each third. "
        "The further apart they are, the better. Shown are the reference model and the best of the others."
    )
    y, times = result.plan.scoring.outcome, result.plan.scoring.times
    for number, cause in _causes(page, result.plan):
        cases, weights = weighted_cases(y, result.plan.censoring, number, times)
        others = result.scores.xs(cause)["ibs"].drop([NO_COVARIATES, result.reference]).nsmallest(1)
        panels = {}
        for name in filter(result.risks.__contains__, (result.reference, *others.index)):
            third = np.take(THIRDS, risk_groups(result.risks[name][:, number - 1], 3))
            shares = pd.DataFrame(cases).groupby(third).sum() / pd.DataFrame(weights).groupby(third).sum()
            panels[name] = shares.T.set_axis(times).filter(THIRDS).cummax()
        page.figure(draw_risk_groups(panels, y.columns.get("time", "time")), "Observed incidence by third of risk")


def _tests(page: Page, result: "Comparison") -> None:
    page.heading(f"Are the differences from {result.reference} real?")
    page.text(
        f"Each figure is the model's less {result.reference}'s, so a model is better with a negative error and a "
        "positive C. The p-values are adjusted for the number of comparisons, and the intervals are not. A difference "
        "is clear if p is below 0.05. A larger p does not show that two models are equal."
    )
    for _, cause in _causes(page, result.plan):
        tests, rows = result.tests.xs(cause), []
        for name in tests.xs("ibs", level="metric")["difference"].sort_values().index:
            rows.append([name])
            for metric, form in (("ibs", "+.4f"), ("c", "+.3f")):
                test = tests.xs(name).loc[metric]
                rows[-1] += [
                    interval(test["difference"], test["lower"], test["upper"], form=form),
                    p_value(test["p_holm"]),
                ]
        page.table(["Model", "Error (IBS)", "p", "C", "p"], rows)
    page.text("Mean reciprocal rank is 1 for a model that came first in every test set, and 0.5 for always second.")
    ranks = [[name, f"{row['ibs']:.2f}", f"{row['c']:.2f}"] for name, row in result.ranking.iterrows()]
    page.table(["Model", "Rank by error", "Rank by C"], ranks)


def _method(page: Page, result: "Comparison") -> None:
    plan, y = result.plan, result.plan.cohort.outcome
    page.heading("The models")
    names = result.scores.index.unique("model")
    page.bullets(
        f"{name}. {_MODELS.get(name.split(' ')[0], _MODELS.get(name, 'A model of your own.'))}" for name in names
    )
    page.heading("How this was done")
    repeats, grouped = len(plan.assignments), plan.cohort.patient_count < len(y)
    censoring = "Censoring showed no dependence on the covariates, so one censoring curve weights everyone."
    if plan.censoring_columns:
        censoring = (
            f"The length of follow-up depends on {quoted(plan.censoring_columns)}. Patients were therefore weighted by "
            "the censoring curve of others like them, and the horizon is a time that every such group reaches."
        )
    notes = [
        f"Covariates: {quoted((column.name for column in plan.cohort.schema.used), 80)}.",
        f"The rows were split into {plan.folds} parts{f', {repeats} times over' * (repeats > 1)}. Each part was "
        "predicted by models fitted on the others, and all models had the same parts."
        + f" The rows of each of {plan.cohort.patient_count:,} patients or groups stayed together."
        * grouped,
        censoring,
        "Intervals and paired t-tests allow for overlapping training sets (Nadeau and Bengio), and p-values are "
        "adjusted by Holm's method. C is Antolini's. The plots use the first split.",
        *["A patient with a competing event counts as known never to have the event in question."]
        * (len(y.causes) > 1),
        *["Time counts from each row's entry."] * (y.entry is not None),
        *["Each interval-censored event is scored at its midpoint."] * (y.upper is not None),
        "This is validation within one table. Check a model on other patients before using it in care.",
        MADE_WITH,
    ]
    page.bullets(notes)
