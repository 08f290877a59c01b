"""Elastic-net paths for Cox's model, by proximal Newton steps on a growing set of terms.

The objective is -log partial likelihood / n + penalty * (l1_ratio * sum |b| + (1 - l1_ratio) / 2 * sum b^2).
"""

from collections.abc import Iterator

import numpy as np

from cohorta.arrays import Floats, Ints
from cohorta.stats.cox import fit_cox
from cohorta.stats.partial_likelihood import PartialLikelihood, RiskSets

_MAX_STEPS = 100
_FEW_TERMS, _NEW_TERMS_PER_STEP = 100, 50
# A step that leaves more than this share of the error calls for the information anew.
_SLOW = 0.05


def penalty_grid(sets: RiskSets, terms: Floats, l1_ratio: float, count: int) -> Floats:
    """Falling from the smallest penalty that leaves every coefficient at, or for ridge near, 0."""
    slope = PartialLikelihood(sets, np.zeros(len(terms))).martingale @ terms / sets.weights.sum()
    steepest = np.abs(slope).max(initial=1e-6)
    wide = terms.shape[1] > len(sets.events)
    return np.geomspace(steepest / max(l1_ratio, 1e-3), steepest * (0.1 / max(l1_ratio, 0.1) if wide else 1e-3), count)


def coefficient_path(
    sets: RiskSets, terms: Floats, penalties: Floats, l1_ratio: float, tolerance: float
) -> Iterator[Floats]:
    """The coefficients at each penalty. Each solution starts from the one before, so give them in falling order."""
    strengths = penalties * sets.weights.sum()
    if l1_ratio:
        search = _Search(sets, terms)
        yield from (search.solve(own * l1_ratio, own * (1 - l1_ratio), tolerance) for own in strengths)
        return
    # A ridge solution lies in the span of the rows.
    rotation = np.linalg.qr(terms.T)[0] if terms.shape[1] > len(terms) else None
    terms = terms if rotation is None else terms @ rotation
    coef: Floats = np.zeros(terms.shape[1])
    for strength in strengths:
        coef = fit_cox(sets, terms, strength, coef).parameters
        yield coef if rotation is None else rotation @ coef


class _Search:
    """The point reached so far. The information changes slowly along a path, so it is kept while steps go well."""

    def __init__(self, sets: RiskSets, terms: Floats) -> None:
        self.sets, self.terms = sets, terms
        self._move(np.zeros(terms.shape[1]), PartialLikelihood(sets, np.zeros(len(terms))))
        self._focus(np.arange(terms.shape[1] if terms.shape[1] <= _FEW_TERMS else 0))

    def solve(self, lasso: float, ridge: float, tolerance: float) -> Floats:
        worst = np.inf
        for _ in range(_MAX_STEPS):
            coef, slope = self.coef, self.slope - ridge * self.coef
            off = np.where(coef == 0, np.abs(slope) - lasso, np.abs(slope - lasso * np.sign(coef)))
            before, worst = worst, off.max(initial=0)
            if worst <= tolerance * lasso:  # The conditions for an optimum hold.
                break
            waiting = np.setdiff1d(np.flatnonzero(off > 0), self.active, assume_unique=True)
            if len(waiting) or worst > _SLOW * before:
                self._focus(np.union1d(self.active, waiting[np.argsort(-off[waiting])[:_NEW_TERMS_PER_STEP]]))
            active, step = self.active, np.zeros(len(coef))
            curvature = self.information + (ridge + 1e-6 * np.trace(self.information) / len(active)) * np.eye(
                len(active)
            )
            step[active] = _quadratic_lasso(curvature, slope[active], coef[active], lasso) - coef[active]
            self._descend(step, lasso, ridge)
        return self.coef

    def _focus(self, active: Ints) -> None:
        self.active, self.part = active, self.terms if len(active) == len(self.coef) else self.terms[:, active]
        self.information = self.partial.information(self.part)

    def _move(self, coef: Floats, partial: PartialLikelihood) -> None:
        self.coef, self.partial, self.slope = coef, partial, partial.martingale @ self.terms

    def _descend(self, step: Floats, lasso: float, ridge: float) -> None:
        def loss(partial: PartialLikelihood, coef: Floats) -> float:
            return float(lasso * np.abs(coef).sum() + ridge * coef @ coef / 2 - partial.value)

        before = loss(self.partial, self.coef)
        for halvings in range(30):
            coef = self.coef + step / 2**halvings
            partial = PartialLikelihood(self.sets, self.part @ coef[self.active])
            with np.errstate(all="ignore"):
                if loss(partial, coef) <= before + 1e-13 * abs(before):
                    break
        self._move(coef, partial)


def _quadratic_lasso(curvature: Floats, slope: Floats, start: Floats, lasso: float) -> Floats:
    """The lasso on a quadratic around `start`. Given the coefficients' signs it is linear, so those are searched."""
    coef, target = start.copy(), curvature @ start + slope
    for attempt in range(_MAX_STEPS):
        pull = target - curvature @ coef
        joining = (coef == 0) & (np.abs(pull) > lasso * (1 + 1e-10))
        if attempt and not joining.any():
            break
        signs = np.sign(np.where(joining, pull, coef))
        while len(free := np.flatnonzero(signs)):
            now, aim = coef[free], np.linalg.solve(curvature[np.ix_(free, free)], (target - lasso * signs)[free])
            if not (crossing := aim * signs[free] < 0).any():
                coef[free] = aim
                break
            # Go as far as the first coefficient that reaches 0, and hold it there.
            reach = np.divide(now, now - aim, out=np.ones(len(now)), where=crossing)
            held = crossing & (reach == reach.min())
            coef[free], signs[free[held]] = np.where(held, 0, now + reach.min() * (aim - now)), 0
    return coef
