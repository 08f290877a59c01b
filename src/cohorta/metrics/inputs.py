"""Checks on what the metrics are given."""

from typing import Any

import numpy as np

from cohorta.arrays import Floats
from cohorta.errors import InputError
from cohorta.table.outcome import Outcome, as_outcome, cause_number


def scored_outcome(y: Any, cause: int | str) -> tuple[Outcome, int]:
    outcome = as_outcome(y)
    outcome.require_exact_times("This metric")
    return outcome, cause_number(outcome.causes, cause)


def risk_scores(risk: Any, rows: int) -> Floats:
    scores = np.asarray(risk, dtype=float)
    if scores.shape != (rows,):
        raise InputError(f"Expected one risk score for each of {rows:,} patients, but got shape {scores.shape}.")
    if np.isnan(scores).any():
        raise InputError("The risk scores have missing values.")
    return scores


def curves(predicted: Any, rows: int, times: Floats, cause: int, probabilities: bool = True) -> Floats:
    """(patients, times), from that shape or from `predict_incidence`'s (patients, causes, times)."""
    array = np.asarray(predicted, dtype=float)
    if array.ndim == 3 and cause <= array.shape[1]:
        array = array[:, cause - 1]
    if array.shape == (rows,) and (len(times) == 1 or not probabilities):
        array = np.broadcast_to(array[:, None], (rows, len(times)))
    if array.shape != (rows, len(times)):
        raise InputError(f"Expected predictions for {rows:,} patients at {len(times)} times, but got {array.shape}.")
    if np.isnan(array).any():
        raise InputError("The predictions have missing values.")
    if probabilities and (array.min() < -1e-6 or array.max() > 1 + 1e-6):
        raise InputError("The predictions must be probabilities of the event, between 0 and 1.")
    earliest, latest = array[:, times.argmin()], array[:, times.argmax()]
    if probabilities and (latest <= earliest).all() and (latest < earliest - 1e-6).any():
        raise InputError("These predictions fall with time, like survival. Give the incidence: 1 - survival.")
    return array
