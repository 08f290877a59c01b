"""Mending expected numbers of events by a Poisson regression, with priors that change little where events are few."""

import numpy as np

from cohorta.arrays import Floats
from cohorta.stats.newton import maximise

# Normal priors: wide for a cause's level, and narrower for its slope and for a period's own departure.
_LEVEL_SPREAD, _SLOPE_SPREAD, _PERIOD_SPREAD = 2.0, 0.5, 0.3


def recalibration(observed: Floats, expected: Floats, score: Floats) -> tuple[Floats, float]:
    """Each period's log ratio, and the coefficient of `score`. The arrays are (rows, periods)."""
    count = observed.shape[1]
    prior = np.zeros((count + 1, count + 1))
    prior[:-1, :-1] = np.linalg.inv(_LEVEL_SPREAD**2 + _PERIOD_SPREAD**2 * np.eye(count))
    prior[-1, -1] = _SLOPE_SPREAD**-2

    def objective(coef: Floats) -> tuple[float, Floats, Floats]:
        logs = coef[:-1] + coef[-1] * score[:, None]
        mean = expected * np.exp(logs)
        gradient = np.append((observed - mean).sum(axis=0), score @ (observed - mean).sum(axis=1))
        information = np.diag(np.append(mean.sum(axis=0), score**2 @ mean.sum(axis=1)))
        information[-1, :-1] = information[:-1, -1] = score @ mean
        return np.sum(observed * logs - mean) - coef @ prior @ coef / 2, gradient - prior @ coef, information + prior

    best = maximise(objective, np.zeros(count + 1)).parameters
    return best[:-1], float(best[-1])
