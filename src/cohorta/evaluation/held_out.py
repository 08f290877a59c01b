"""Predicting rows with a model that never saw them, on a time grid where the predictions can be scored."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sklearn.base import clone

from cohorta.arrays import Bools, Floats
from cohorta.errors import CohortaWarning, InputError
from cohorta.metrics.brier import brier_summary, trapezoid_shares
from cohorta.metrics.c_index import antolini_counts, share
from cohorta.survival.base import SurvivalModel
from cohorta.table.cohort import Cohort, deal_folds
from cohorta.table.outcome import Outcome

_GRID_STEPS = 50
_FOLDS = 5
# Folds are scored one by one until this many events have been held out.
_ENOUGH_EVENTS = 400


@dataclass(frozen=True)
class Scoring:
    """The outcome as the metrics need it, and `times` up to the 90th percentile of its follow-up.

    With delayed entry, time counts from each row's entry. An interval-censored event stands at its midpoint.
    """

    outcome: Outcome
    times: Floats

    @classmethod
    def of(cls, y: Outcome) -> "Scoring":
        time = (y.time + y.end) / 2 - (0 if y.entry is None else y.entry)
        # A study that stops everyone at one time leaves nobody to stand for the survivors at that time itself.
        horizon = min(np.quantile(time, 0.9), time.max() * (1 - 1e-3))
        if horizon <= 0:
            raise InputError("The follow-up is too short to score a model: nine in ten times are 0.")
        return cls(replace(y, time=time, entry=None, upper=None), np.linspace(0, horizon, _GRID_STEPS + 1)[1:])


def predict_held_out(model: SurvivalModel, cohort: Cohort, held: Bools, times: Floats) -> Floats:
    """Incidence (held rows, causes, times) from a copy of `model` fitted on the other rows."""
    y = cohort.outcome
    table = cohort.table.drop(columns=cohort.schema.names("identifier", "free text", "outcome"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", CohortaWarning)  # A part of a table lacks some labels and late times.
        fitted = clone(model).fit(table[~held], y[~held], groups=cohort.patients[~held])
        if y.entry is None:
            return fitted.predict_incidence(table[held], times)
        return fitted.predict_incidence(table[held], y.entry[held, None] + times, given=y.entry[held])


@dataclass(frozen=True)
class HeldOutScores:
    """`by_cause` has the held-out `events`, Antolini's `c`, the `ibs`, and `ibs_null` for ignoring the covariates."""

    by_cause: pd.DataFrame
    rows: int
    folds: int
    horizon: float


def held_out_scores(model: SurvivalModel, cohort: Cohort, random_state: int | None) -> HeldOutScores:
    """Score `model` by five-fold cross-validation, or on fewer of those folds if they hold enough events."""
    if cohort.patient_count < 4 * _FOLDS or np.count_nonzero(cohort.outcome.event) < _FOLDS:
        raise InputError(f"Scoring needs at least {4 * _FOLDS} patients and {_FOLDS} events.")
    fold = deal_folds(cohort.outcome.event, cohort.patients, _FOLDS, np.random.default_rng(random_state))
    counts = cohort.outcome.event_counts
    folds = int(min(_FOLDS, np.ceil(_ENOUGH_EVENTS * _FOLDS / counts[counts > 0].mean())))
    scoring, fold_of = Scoring.of(cohort.outcome[fold < folds]), fold[fold < folds]
    y, times = scoring.outcome, scoring.times
    incidence = np.empty((len(y), len(y.causes), len(times)))
    for index in range(folds):
        incidence[fold_of == index] = predict_held_out(model, cohort, fold == index, times)

    rows = []
    for cause, risk in enumerate(incidence.swapaxes(0, 1), start=1):
        # Only patients in one fold are compared, since their risks come from one model.
        pairs = np.sum([antolini_counts(y[fold_of == i], risk[fold_of == i], times, cause) for i in range(folds)], 0)
        ibs, null = trapezoid_shares(times) @ brier_summary(y, risk, times, cause=cause)[["brier", "null"]].to_numpy()
        rows.append((y.event_counts[cause - 1], share(pairs) if pairs[2] else np.nan, ibs, null))
    by_cause = pd.DataFrame(rows, pd.Index(y.causes, name="cause"), ["events", "c", "ibs", "ibs_null"])
    return HeldOutScores(by_cause, len(y), folds, float(times[-1]))
