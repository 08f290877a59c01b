"""Elastic-net paths for Cox's model, by proximal Newton steps on a growing set of terms.

The objective is -log partial likelihood / n + penalty * (l1_ratio * sum |b| + (1 - l1_ratio) / 2 * sum b^2).
"""

import warnings

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import enet_path

from cohorta.arrays import Floats
from cohorta.stats.cox import fit_cox
from cohorta.stats.partial_likelihood import PartialLikelihood, RiskSets

_MAX_STEPS = 100
_NEW_TERMS_PER_STEP = 50


def penalty_grid(sets: RiskSets, terms: Floats, l1_ratio: float, count: int) -> Floats:
    """Falling from the smallest penalty that leaves every coefficient at, or for ridge near, 0."""
    slope = PartialLikelihood(sets, np.zeros(len(terms))).martingale @ terms / sets.weights.sum()
    steepest = np.abs(slope).max(initial=1e-6)
    wide = terms.shape[1] > len(sets.events)
    return np.geomspace(steepest / max(l1_ratio, 1e-3), steepest * (0.1 / max(l1_ratio, 0.1) if wide else 1e-3), count)


def coefficient_path(sets: RiskSets, terms: Floats, penalties: Floats, l1_ratio: float, tolerance: float) -> Floats:
    """(penalties, terms). Each solution starts from the one before, so give the penalties in falling order."""
    total = sets.weights.sum()
    rotation = None
    if not l1_ratio and terms.shape[1] > len(terms):  # A ridge solution lies in the span of the rows.
        rotation = np.linalg.qr(terms.T)[0]
        terms = terms @ rotation
    path: list[Floats] = [np.zeros(terms.shape[1])]
    for strength in penalties * total:
        if l1_ratio:
            path.append(_solve(sets, terms, path[-1], strength, l1_ratio, tolerance))
        else:
            path.append(fit_cox(sets, terms, strength, path[-1]).parameters)
    return np.array(path[1:]) if rotation is None else np.array(path[1:]) @ rotation.T


def _solve(sets: RiskSets, terms: Floats, coef: Floats, strength: float, l1_ratio: float, tolerance: float) -> Floats:
    lasso, ridge = strength * l1_ratio, strength * (1 - l1_ratio)

    def loss(partial: PartialLikelihood, coef: Floats) -> float:
        return float(lasso * np.abs(coef).sum() + ridge * coef @ coef / 2 - partial.value)

    partial = PartialLikelihood(sets, terms @ coef)
    for _ in range(_MAX_STEPS):
        slope = partial.martingale @ terms - ridge * coef
        off = np.where(coef == 0, np.abs(slope) - lasso, np.abs(slope - lasso * np.sign(coef)))
        if off.max(initial=0) <= tolerance * lasso:  # The conditions for an optimum hold.
            break
        waiting = np.flatnonzero((coef == 0) & (off > 0))
        active = np.union1d(np.flatnonzero(coef), waiting[np.argsort(-off[waiting])[:_NEW_TERMS_PER_STEP]])
        part = terms[:, active]
        information = partial.information(part)
        information += (ridge + 1e-6 * np.trace(information) / len(active)) * np.eye(len(active))
        step = np.zeros(len(coef))
        step[active] = _quadratic_lasso(information, slope[active], coef[active], lasso) - coef[active]
        before = loss(partial, coef)
        for _ in range(30):
            partial = PartialLikelihood(sets, part @ (coef + step)[active])
            with np.errstate(all="ignore"):
                if loss(partial, coef + step) <= before + 1e-13 * abs(before):
                    break
            step /= 2
        coef = coef + step
    return coef


def _quadratic_lasso(information: Floats, slope: Floats, start: Floats, lasso: float) -> Floats:
    """The lasso on a quadratic around `start`, written as least squares for scikit-learn's coordinate descent."""
    root = cholesky(information)
    target = root @ start + solve_triangular(root, slope, trans="T")
    options = {"precompute": False, "check_input": False, "tol": 1e-13, "max_iter": 20_000}
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # The next Newton step goes on from it.
        path = enet_path(root, target, l1_ratio=1.0, alphas=[lasso / len(start)], coef_init=start.copy(), **options)
    return path[1][:, 0]
