"""Simulated cohorts of many shapes, each with its true curves. Follow-up ends at a uniform time from 1 to 10."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

import cohorta as co

# From standardised covariates (rows, columns) and times (rows or 1, times) to the chance of an event by then.
Risk = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Truth:
    X: pd.DataFrame
    y: pd.DataFrame
    risk: Risk

    def incidence(self, X: pd.DataFrame, times: Any) -> np.ndarray:
        return self.risk(X.to_numpy(), np.atleast_2d(times))[:, None]


def _cohort(risk: Risk, columns: int, correlation: float, rows: int, random_state: int) -> Truth:
    rng = np.random.default_rng(random_state)
    x = (1 - correlation) ** 0.5 * rng.normal(size=(rows, columns)) + correlation**0.5 * rng.normal(size=(rows, 1))
    x[:, 1] = x[:, 1] > 0
    chance, time = rng.random((rows, 1)), np.zeros((rows, 1))
    for step in 16 / 2 ** np.arange(1, 36):
        time += step * (risk(x, time + step) < chance)
    end = rng.uniform(1, 10, rows)
    y = pd.DataFrame({"time": np.minimum(time[:, 0], end), "event": (time[:, 0] <= end).astype(int)})
    return Truth(pd.DataFrame(x).add_prefix("x"), y, risk)


def _linear(x: np.ndarray, time: np.ndarray) -> np.ndarray:
    return -np.expm1(-((time / 7) ** 1.4) * np.exp(x[:, :6] @ [0.6, -0.5, 0.4, -0.3, 0.2, 0.1])[:, None])


def _log_normal(x: np.ndarray, time: np.ndarray) -> np.ndarray:
    mean = 1.4 + 0.5 * np.sin(1.5 * x[:, 0]) + 0.4 * x[:, 1] - 0.3 * x[:, 2] * x[:, 3] + 0.3 * x[:, 4]
    return ndtr((np.log(time) - mean[:, None]) / 0.9)


def _rare(x: np.ndarray, time: np.ndarray) -> np.ndarray:
    return -np.expm1(-time / 40 * np.exp(0.7 * x[:, 0] + 0.5 * x[:, 1] + 0.2 * x[:, 2] ** 2)[:, None])


def _cure(x: np.ndarray, time: np.ndarray) -> np.ndarray:
    at_risk = ndtr(0.3 + 0.6 * x[:, 0] - 0.5 * x[:, 1])
    return at_risk[:, None] * -np.expm1(-((time / 2.5) ** 1.2) * np.exp(0.5 * x[:, 2])[:, None])


def _strong(x: np.ndarray, time: np.ndarray) -> np.ndarray:
    return -np.expm1(-time / 5 * np.exp(x[:, 0] - 0.7 * x[:, 1] + 0.5 * x[:, 2])[:, None])


def _odds(x: np.ndarray, time: np.ndarray) -> np.ndarray:
    shift = 0.8 * np.tanh(2 * x[:, 0]) + 0.8 * x[:, 1] * x[:, 2] + 0.3 * x[:, 3:8].sum(axis=1)
    return 1 - 1 / (1 + (time / 4) ** 1.6 * np.exp(shift)[:, None])


# Each takes the rows and a `random_state`. The constants of the bands were set on these.
DEVELOPMENT = {
    "crossing": co.datasets.simulate,
    "proportional": partial(co.datasets.simulate, proportional=True),
    "two causes": partial(co.datasets.simulate, causes=2),
    "noisy": partial(co.datasets.simulate, noise_columns=15),
    "linear": partial(_cohort, _linear, 10, 0.3),
    "log-normal": partial(_cohort, _log_normal, 6, 0.0),
}
# These took no part in that.
UNSEEN = {
    "three causes": partial(co.datasets.simulate, causes=3, proportional=True),
    "rare": partial(_cohort, _rare, 5, 0.2),
    "cure": partial(_cohort, _cure, 8, 0.2),
    "strong": partial(_cohort, _strong, 4, 0.0),
    "odds": partial(_cohort, _odds, 12, 0.2),
}
