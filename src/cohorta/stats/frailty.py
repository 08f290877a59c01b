"""Shared gamma frailty: the rows of a group have their hazards multiplied by one draw of mean 1.

For a given variance, the penalised partial likelihood has the same maximum as the marginal likelihood (Therneau,
Grambsch and Pankratz 2003). Conjugate gradients solve for the frailties, so groups may number in the thousands.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import gammaln

from cohorta.arrays import Floats, Ints
from cohorta.stats.newton import Maximum
from cohorta.stats.partial_likelihood import PartialLikelihood, RiskSets

_VARIANCES = (1e-4, 30.0)


@dataclass(frozen=True)
class Frailty:
    """`covariance` treats the frailty `variance` as known, as R does."""

    coef: Floats
    covariance: Floats
    log_frailty: Floats
    variance: float
    log_likelihood: float


def fit_frailty(sets: RiskSets, terms: Floats, groups: Ints, ridge: float, plain: Maximum) -> Frailty:
    """`plain` is the fit with no frailty."""
    size = terms.shape[1]
    events = np.bincount(groups, sets.weights * sets.failed)
    current = np.append(np.where(plain.unbounded, 0, plain.parameters), np.zeros(len(events)))

    def at(parameters: Floats) -> PartialLikelihood:
        return PartialLikelihood(sets, terms @ parameters[:size] + parameters[size:][groups])

    def minus_marginal(log_variance: float) -> float:
        nonlocal current
        shape = np.exp(-log_variance)
        unit = np.append(np.full(size, events.sum() + ridge), events + shape) ** -0.5  # Evens out the curvature.

        def loss(scaled: Floats) -> tuple[float, Floats]:
            partial, (coef, effect) = at(scaled * unit), np.split(scaled * unit, [size])
            value = partial.value - ridge * coef @ coef / 2 - shape * np.sum(np.expm1(effect) - effect)
            slopes = (
                partial.martingale @ terms - ridge * coef,
                np.bincount(groups, partial.martingale) - shape * np.expm1(effect),
            )
            return -value, -unit * np.concatenate(slopes)

        best = minimize(loss, current / unit, jac=True, method="L-BFGS-B", options={"ftol": 1e-15, "gtol": 1e-7})
        current = best.x * unit
        constant = shape * np.log(shape) - (shape + events) * np.log(shape + events) + events
        return float(best.fun - np.sum(constant + gammaln(shape + events) - gammaln(shape)))

    with np.errstate(all="ignore"):
        log_variance = minimize_scalar(minus_marginal, bounds=np.log(_VARIANCES), options={"xatol": 1e-4}).x
        log_likelihood = -minus_marginal(log_variance)
    covariance = _covariance(at(current), terms, groups, events, np.exp(current[size:] - log_variance), ridge)
    return Frailty(current[:size], covariance, current[size:], float(np.exp(log_variance)), log_likelihood)


def _covariance(
    partial: PartialLikelihood, terms: Floats, groups: Ints, events: np.ndarray, prior: Floats, ridge: float
) -> Floats:
    """The coefficients' block of the inverse information. `prior` is the penalty's curvature in each log frailty."""
    size, square = terms.shape[1], (len(events), len(events))
    among_groups = LinearOperator(
        square, lambda v: np.bincount(groups, partial.curvature(v[groups, None])[:, 0]) + prior * v, dtype=float
    )
    rough_inverse = LinearOperator(square, lambda v: v / (events + prior), dtype=float)
    curved = partial.curvature(terms)
    mixed = np.reshape([np.bincount(groups, column) for column in curved.T], (size, len(events)))
    solved = np.reshape([cg(among_groups, row, rtol=1e-10, M=rough_inverse)[0] for row in mixed], mixed.shape)
    return np.linalg.pinv(terms.T @ curved + ridge * np.eye(size) - mixed @ solved.T)
