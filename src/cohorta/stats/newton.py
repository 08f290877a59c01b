"""Newton's method for a log-likelihood."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cohorta.arrays import Bools, Floats
from cohorta.errors import FitError

# From parameters to the log-likelihood, its gradient, and the information (minus its Hessian).
Objective = Callable[[Floats], tuple[float, Floats, Floats]]

_MAX_STEPS = 60


@dataclass(frozen=True)
class Maximum:
    """`unbounded` marks parameters that were still moving when the likelihood had stopped rising."""

    parameters: Floats
    log_likelihood: float
    start_log_likelihood: float
    covariance: Floats
    unbounded: Bools


def maximise(objective: Objective, start: Floats) -> Maximum:
    """The parameters should be on a scale where 1 is a large change, as for standardised columns."""
    with np.errstate(all="ignore"):  # A step too far gives a non-finite value, and is then shortened.
        parameters, (value, gradient, information) = start, objective(start)
        first = value
        if not np.isfinite(value):
            raise FitError("The likelihood is not finite at the starting values.")
        for _ in range(_MAX_STEPS):
            step = _inverse(information) @ gradient
            last = gradient @ step < 1e-10
            step *= min(1, 5 / np.abs(step).max(initial=5))
            for _ in range(30):
                trial = objective(parameters + step)
                if trial[0] >= value - 1e-13 * (1 + abs(value)) and np.isfinite(trial[0] + trial[2].sum()):
                    break
                step /= 2
            else:
                break
            parameters, (value, gradient, information) = parameters + step, trial
            if last:
                break
    covariance = _inverse(information)
    unbounded = (np.abs(covariance @ gradient) > 0.01) | (np.diag(covariance) > 1e6)
    return Maximum(parameters, float(value), float(first), covariance, unbounded)


def _inverse(information: Floats) -> Floats:
    """With eigenvalues made positive, so that every step goes uphill and a flat direction has a huge variance."""
    values, vectors = np.linalg.eigh(information)
    return vectors / np.maximum(np.abs(values), 1e-14 * np.abs(values).max(initial=1)) @ vectors.T
