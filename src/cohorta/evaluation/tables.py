"""From each model's scores on each fold to estimates, paired tests and ranks.

`metrics` holds, by model, an array (folds over all repeats, causes, METRICS).
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from cohorta.arrays import Floats
from cohorta.evaluation.fold_scores import METRICS, FoldScores
from cohorta.evaluation.plan import Plan
from cohorta.metrics.clinical import calibration
from cohorta.stats.inference import holm, resampled_mean, t_quantile, two_sided_p

NO_COVARIATES = "No covariates"
# The metrics that are tested and ranked, and the sign that makes more better.
TESTED = {"c": 1, "ibs": -1}


def pooled_risks(folds: list[FoldScores], plan: Plan) -> Floats:
    """(repeats, rows, causes)."""
    risks = np.empty((*plan.assignments.shape, folds[0].risk.shape[1]))
    for index, (fold, held) in enumerate(zip(folds, plan.held_out(), strict=True)):
        risks[index // plan.folds, held] = fold.risk
    return risks


def scores(metrics: dict[str, Floats], risks: dict[str, Floats], plan: Plan) -> pd.DataFrame:
    y, rows = plan.scoring.outcome, {}
    for cause in np.flatnonzero(y.event_counts):
        for name, values in metrics.items():
            figures = {m: np.clip(_estimate(values[:, cause, i], plan.folds)[:3], 0, 1) for i, m in enumerate(METRICS)}
            if name in risks:
                options: dict[str, Any] = {"cause": int(cause) + 1, "censoring": plan.censoring}
                tables = [calibration(y, risk[:, cause], plan.scoring.times[-1], **options) for risk in risks[name]]
                figures |= dict(zip(tables[0].index, np.mean(tables, axis=0), strict=True))
            rows[y.causes[cause], name] = {
                metric + end: value
                for metric, figure in figures.items()
                for end, value in zip(("", "_lower", "_upper"), figure, strict=True)
            }
    return pd.DataFrame(rows.values(), pd.MultiIndex.from_tuples(rows, names=["cause", "model"]))


def paired_tests(metrics: dict[str, Floats], reference: str, plan: Plan) -> pd.DataFrame:
    """Every test of a comparison is one family for Holm's adjustment."""
    y = plan.scoring.outcome
    rows = {
        (y.causes[cause], name, metric): _estimate(
            (values - metrics[reference])[:, cause, METRICS.index(metric)], plan.folds
        )
        for cause in np.flatnonzero(y.event_counts)
        for name, values in metrics.items()
        for metric in TESTED
        if name != reference
    }
    index = pd.MultiIndex.from_tuples(rows, names=["cause", "model", "metric"])
    table = pd.DataFrame(rows.values(), index, ["difference", "lower", "upper", "p"])
    return table.assign(p_holm=holm(table["p"].to_numpy()))


def ranking(metrics: dict[str, Floats]) -> pd.DataFrame:
    names = [name for name in metrics if name != NO_COVARIATES]
    values = np.array([metrics[name] for name in names]).reshape(len(names), -1, len(METRICS))
    ranks = {m: rankdata(-sign * values[:, :, METRICS.index(m)], "min", axis=0) for m, sign in TESTED.items()}
    table = {metric: pd.DataFrame(1 / rank).mean(axis=1).to_numpy() for metric, rank in ranks.items()}
    return pd.DataFrame(table, pd.Index(names, name="model")).sort_values("ibs", ascending=False, kind="stable")


def _estimate(values: Floats, folds: int) -> Floats:
    """The mean, its 95% interval, and the p-value for a mean of 0."""
    mean, se, freedom = resampled_mean(values, folds)
    margin = t_quantile(0.95, freedom) * se
    return np.array([mean, mean - margin, mean + margin, two_sided_p(mean / max(se, 1e-12), freedom)])
