"""Censoring weights that follow the covariates where censoring does.

If late recruits are followed for less time, one censoring curve for everyone rewards a model for getting that
wrong. Patients are then grouped by their risk of censoring, and each group has its own Kaplan-Meier curve.
"""

from dataclasses import replace

import numpy as np
from scipy.special import chdtrc
from sklearn.tree import DecisionTreeRegressor

from cohorta.metrics.censoring import Censoring
from cohorta.stats.cox import fit_cox
from cohorta.stats.partial_likelihood import PartialLikelihood, RiskSets
from cohorta.table.cohort import Cohort
from cohorta.table.design import Design
from cohorta.table.outcome import Outcome

_SIGNIFICANT = 0.001
_MOST_GROUPS = 8
_SMALLEST_GROUP = 50
_MOST_TERMS = 100


def find_censoring(cohort: Cohort, y: Outcome) -> tuple[Censoring, list[str]]:
    """The weights for scoring `y`, and the columns that censoring depends on most; none if it shows no dependence."""
    censored, overall = y.event == 0, Censoring.of(y)
    if censored.sum() < _SMALLEST_GROUP or len(y) < 2 * _SMALLEST_GROUP or not cohort.schema.used:
        return overall, []
    design = Design.learn(cohort.schema, cohort.matrix)
    base = design.base(cohort.matrix)
    owners = np.repeat(np.arange(len(design.blocks)), [block.stop - block.start for block in design.blocks])
    gappy = np.flatnonzero([column.missing for column in cohort.schema.used])  # A test may date from one period.
    terms, owners = np.column_stack([design.filled(base), np.isnan(cohort.matrix[:, gappy])]), np.append(owners, gappy)
    terms = (terms - terms.mean(axis=0)) / np.maximum(terms.std(axis=0), 1e-300)

    sets = RiskSets(replace(y, event=censored.astype(int)), 1, efron=True)
    null = PartialLikelihood(sets, np.zeros(len(y)))
    z = null.martingale @ terms / np.sqrt(np.maximum(np.sum(terms * null.curvature(terms), axis=0), 1e-9))
    # Only terms that stand out alone go on, so that noise does not shape the groups.
    order = np.argsort(-np.abs(z))[:_MOST_TERMS]
    chosen = order[chdtrc(1, z[order] ** 2) * len(z) < _SIGNIFICANT]
    if not len(chosen):
        return overall, []
    best = fit_cox(sets, terms[:, chosen], ridge=1.0)
    score = terms[:, chosen] @ best.parameters
    tree = DecisionTreeRegressor(max_leaf_nodes=_MOST_GROUPS, min_samples_leaf=max(_SMALLEST_GROUP, len(y) // 20))
    groups = np.unique(tree.fit(score[:, None], score).apply(score[:, None]), return_inverse=True)[1]
    strength = np.abs(best.parameters) / np.sqrt(np.diag(best.covariance))
    strongest = owners[chosen[np.argsort(-strength)[: max(1, (strength > strength.max() / 2).sum())]]]
    return Censoring.by_group(y, groups), [cohort.schema.used[index].name for index in dict.fromkeys(strongest)]
