"""Estimates and tests on Cox's partial likelihood."""

import numpy as np
from scipy.special import chdtrc

from cohorta.arrays import Floats, Ints
from cohorta.stats.newton import Maximum, maximise
from cohorta.stats.partial_likelihood import PartialLikelihood, RiskSets, add_up

# The log partial likelihood, its gradient, and the information.
CoxScore = tuple[float, Floats, Floats]


def fit_cox(sets: RiskSets, terms: Floats, ridge: float = 0.0, start: Floats | None = None) -> Maximum:
    """Maximise the log partial likelihood minus ridge / 2 times the sum of squared coefficients."""
    start = np.zeros(terms.shape[1]) if start is None else start
    return maximise(lambda coef: with_ridge(cox_score(sets, terms, coef), coef, ridge), start)


def cox_score(sets: RiskSets, terms: Floats, coef: Floats) -> CoxScore:
    partial = PartialLikelihood(sets, terms @ coef)
    return partial.value, partial.martingale @ terms, partial.information(terms)


def with_ridge(score: CoxScore, coef: Floats, ridge: float) -> CoxScore:
    return score[0] - ridge * float(coef @ coef) / 2, score[1] - ridge * coef, score[2] + ridge * np.eye(len(coef))


def sandwich(covariance: Floats, scores: Floats, clusters: Ints) -> Floats:
    """The robust covariance, from each row's part in the gradient. Clusters are independent of each other."""
    influence = add_up(scores, clusters, clusters.max() + 1) @ covariance
    return influence.T @ influence


def proportionality_tests(partial: PartialLikelihood, terms: Floats, clock: Floats) -> tuple[Floats, Ints, Floats]:
    """Score tests that a coefficient drifts with `clock`, a function of each event's time: each term, then all.

    Returns the chi-squared statistics, their degrees of freedom and p-values.
    """
    sets, clock = partial.sets, (clock - clock.mean()) / (clock.std() or 1)
    by_row = np.zeros(len(terms))
    by_row[sets.events] = clock * sets.weights[sets.events]
    score = by_row @ terms - sets.per_slot(by_row[sets.events]) @ partial.slot_means(terms)
    # The clock's origin cancels in the covariance.
    level, mixed, drift = (partial.information(terms, (clock - clock.min()) ** power) for power in range(3))
    covariance = drift - mixed @ np.linalg.pinv(level, hermitian=True) @ mixed
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = np.append(
            score**2 / np.diag(covariance), score @ np.linalg.pinv(covariance, hermitian=True) @ score
        )
    df = np.append(np.ones(len(score), int), len(score))
    return statistic, df, chdtrc(df, statistic)
