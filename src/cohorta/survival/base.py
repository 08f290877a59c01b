"""What every survival model does: read a table, predict each patient's curves, and save itself."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils import Tags

from cohorta.arrays import Floats, own_rows, row_blocks
from cohorta.errors import InputError, warn
from cohorta.estimator import Estimator
from cohorta.metrics import concordance
from cohorta.survival import bands, intervals, summaries
from cohorta.survival.experience import Experience
from cohorta.survival.lower_bounds import Conformal
from cohorta.survival.misfit import Misfit
from cohorta.survival.profile import Profile
from cohorta.table.cohort import Cohort
from cohorta.table.frames import find_columns
from cohorta.table.outcome import Outcome, as_outcome, cause_number
from cohorta.table.schema import Schema
from cohorta.table.times import as_times


class SurvivalModel(Estimator, ABC):
    """A scikit-learn estimator of the time to an event, with any number of competing causes.

    A subclass writes `_fit` and `_states`. Wherever a method takes `times`, they are in the outcome's unit, and
    either shared by all patients or an array (patients, times). Times past `follow_up_` give a warning.

    Attributes:
        schema_: how each column was read.
        causes_: the label of each cause, in order.
        censored_: the labels that meant no event, if the outcome had labels.
        follow_up_: the earliest entry and the latest time in training. Every curve starts from the first,
            since the data say nothing of earlier times.
    """

    schema_: Schema
    causes_: list[str]
    censored_: tuple[str, ...] | None = None
    outcome_columns_: dict[str, str]
    follow_up_: tuple[float, float]
    risk_times_: Floats
    # An older file, or a model that was assembled and not fitted, lacks these.
    profile_: Profile | None = None
    experience_: Experience | None = None
    misfit_: Misfit | None = None
    conformal_: Conformal | None = None
    band_variance_factor_: float = 1.0  # Above 1 for a model that learned from rows which are not real.

    _handles_intervals: ClassVar[bool] = False

    @abstractmethod
    def _fit(self, cohort: Cohort) -> None: ...

    @abstractmethod
    def _states(self, features: Floats, times: Floats) -> Floats:
        """(patients, 1 + causes, times): survival, then each incidence. `times` is (patients or 1, times)."""

    def _features(self, table: pd.DataFrame) -> Floats:
        """What `_states` needs to know of each patient, one row each."""
        return self._from_cells(self._cells(table))

    def _cells(self, table: pd.DataFrame) -> Floats:
        """The table as numbers. Each column comes from the one that `_cell_names` gives, and from no other."""
        return self.schema_.read(table)

    def _cell_names(self) -> list[str]:
        return [column.name for column in self.schema_.used]

    def _from_cells(self, cells: Floats) -> Floats:
        return cells

    def _stratum_labels(self, codes: Floats) -> list[str]:
        """For the cells that come from no covariate."""
        return [f"{code:g}" for code in codes]

    def _band_weights(self) -> bands.Weights:
        return bands.Weights(members=0.0, sampling=3.5, residual=1.2, curvature=3.0)

    def _members(self) -> Sequence["SurvivalModel"]:
        """For an ensemble, the models whose disagreement is a sign of its error."""
        return []

    def _moved(self, parts: int) -> Sequence["SurvivalModel"]:
        """For a regression, copies that are each a `bands.STEP` along one direction of its sampling error."""
        return []

    def _with(self, **attributes: Any) -> Self:
        changed = copy.copy(self)
        changed.__dict__.update(attributes)
        return changed

    def reserved_columns(self, table: pd.DataFrame) -> list[str]:
        """Columns that have a role other than covariate."""
        return []

    def _steps(self) -> Floats | None:
        """The times at which the curves jump, or None if they are continuous."""
        return None

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Learn from a raw table `X` and an outcome `y`, matched by position.

        `groups`, a column's name or a value for each row, says which rows belong to one patient, so that
        they stay together in any internal split. By default a repeating identifier in `X` does.
        """
        cohort = Cohort.read(X, y, groups, self.reserved_columns)
        cohort.report()
        self.fit_cohort(cohort).censored_ = censored_labels(y)
        return self

    def fit_cohort(self, cohort: Cohort, fit: Callable[[Self], None] | None = None) -> Self:
        """`fit`, for a table that has been read already. A federation gives its own way to `fit` the model."""
        self._check_settings()
        outcome = cohort.outcome
        if not self._handles_intervals:
            outcome.require_exact_times(type(self).__name__)
        cohort.require_events()
        draft = copy.copy(self)  # A fit that fails leaves this model as it was.
        draft.schema_, draft.causes_, draft.outcome_columns_ = (cohort.schema, list(outcome.causes), outcome.columns)
        draft.follow_up_ = (0.0 if outcome.entry is None else float(outcome.entry.min()), float(outcome.end.max()))
        draft.risk_times_, draft.censored_ = risk_times(outcome), None
        draft.profile_ = draft.experience_ = draft.misfit_ = draft.conformal_ = None
        draft.band_variance_factor_ = 1.0
        draft._fit(cohort) if fit is None else fit(draft)
        if cohort.inference:
            draft.summarise(cohort)
        self.__dict__.update(vars(draft))
        return self

    def summarise(self, cohort: Cohort) -> None:
        """Keep what bands, flags and explanations need to know of the training cohort. `fit` ends with this."""
        self.profile_ = self._profile(cohort)
        self.experience_ = self._experience(cohort)
        if self.profile_ is not None and not self._has_errors():
            self.misfit_ = intervals.misfit_of(self, cohort, self.profile_)

    def _profile(self, cohort: Cohort) -> Profile | None:
        return Profile.of(cohort)

    def _experience(self, cohort: Cohort) -> Experience:
        return Experience.of(cohort.outcome, cohort.patient_count)

    def _followed(self, features: Floats, times: Floats) -> Floats:
        """(patients, times): how many training patients were at risk beside each."""
        return intervals.summaries_of(self)[1].followed(times, np.zeros(len(features), int))

    def _updated_from(self) -> "SurvivalModel | None":
        return None

    def _has_errors(self) -> bool:
        """Whether `_moved` gives the model's error in full."""
        return False

    def predict_survival(self, X: Any, times: Any, *, given: Any = None) -> Floats:
        """(patients, times): the probability of no event by each time.

        `given` is a time, or one per patient, at which they are known to be event-free.
        """
        return self._predict_states(X, times, given, 0)

    def predict_incidence(self, X: Any, times: Any, *, given: Any = None) -> Floats:
        """(patients, causes, times): the probability that each cause has struck first by each time."""
        return self._predict_states(X, times, given, slice(1, None))

    def predict_interval(self, X: Any, times: Any, level: float = 0.9, *, given: Any = None) -> tuple[Floats, Floats]:
        """The lower and upper edge of a pointwise band around `predict_survival`, each (patients, times).

        It holds the true probability for about a share `level` of patients and times. `docs/uncertainty.md` has
        the methods and their measured coverage.
        """
        lower, upper = intervals.risk_bands(self, self._table(X, for_survival=True), times, level, given)
        return 1 - upper[:, 0], 1 - lower[:, 0]

    def predict_incidence_interval(
        self, X: Any, times: Any, level: float = 0.9, *, given: Any = None
    ) -> tuple[Floats, Floats]:
        """The same around `predict_incidence`, each (patients, causes, times)."""
        lower, upper = intervals.risk_bands(self, self._table(X, given is not None), times, level, given)
        return lower[:, 1:], upper[:, 1:]

    def predict_lower_bound(
        self, X: Any, level: float = 0.9, *, cause: int | str | None = None, given: Any = None
    ) -> Floats:
        """A time before which at most a share 1 - `level` of patients have an event, or that of one `cause`.

        The model must come from `cohorta.conformalize`. With delayed entry, `given` is each patient's entry.
        """
        features = self._read(X, for_survival=cause is None or given is not None)
        return intervals.lower_bounds(self, features, level, cause, given)

    def flag_unusual(self, X: Any) -> pd.DataFrame:
        """For each patient, whether they are `unusual` beside the training cohort, and the `reason`.

        `percentile` ranks their distance from the cohort's centre among the training patients'. About one in a
        hundred of those would be flagged. A flagged patient's prediction, and its band, deserve less trust.
        """
        profile, table = intervals.summaries_of(self)[0], self._table(X)
        table = table[find_columns(table, SurvivalModel._cell_names(self))]
        return profile.unusual(self.schema_, table, self.schema_.read(table, report=False))

    def predict_cumulative_hazard(self, X: Any, times: Any) -> Floats:
        """(patients, times): minus the log of survival, for all causes together."""
        with np.errstate(divide="ignore"):
            return 0.0 - np.log(self.predict_survival(X, times))

    def predict(self, X: Any, cause: int | str = 1) -> Floats:
        """A risk score, higher for an earlier event: the mean incidence over quantiles of the training event times."""
        features, state = self._read(X), cause_number(self.causes_, cause)
        times = self.risk_times_[None]
        return self._in_blocks(
            features, times.size, lambda rows: self._curves(features[rows], times)[:, state].mean(axis=1)
        )

    def predict_median(self, X: Any, *, extrapolate: bool = False) -> Floats:
        """The first time at which survival is one half or less; infinite if that is not within follow-up."""
        features, steps = self._read(X, for_survival=True), self._steps()
        end = self.follow_up_[1] * (1e6 if extrapolate else 1)

        def medians(rows: slice) -> Floats:
            return summaries.median(lambda times: self._survival(features[rows], times), end, steps)

        return self._in_blocks(features, 8 if steps is None else len(steps), medians)

    def predict_restricted_mean(self, X: Any, horizon: float) -> Floats:
        """The expected event-free time up to `horizon`: the area under each survival curve."""
        features = self._read(X, for_survival=True)
        if np.size(horizon) != 1:
            raise InputError("`horizon=` is one time.")
        nodes, weights = summaries.quadrature(self._checked(as_times(horizon, "horizon")).item(), self._steps())
        return self._in_blocks(features, len(nodes), lambda rows: self._survival(features[rows], nodes[None]) @ weights)

    def score(self, X: Any, y: Any) -> float:
        """Harrell's C of `predict`, averaged over the causes that occur in `y`."""
        outcome = as_outcome(y)
        causes = [int(cause) + 1 for cause in np.flatnonzero(outcome.event_counts)] or [1]
        # An outcome that was read another way may number the same labels differently.
        by_label = set(outcome.causes) <= set(self.causes_)
        risks = [self.predict(X, outcome.causes[cause - 1] if by_label else cause) for cause in causes]
        return float(
            np.mean([concordance(outcome, risk, cause=cause) for risk, cause in zip(risks, causes, strict=True)])
        )

    def with_defaults(self, random_state: int | None, n_jobs: int) -> Self:
        """An unfitted copy for inner fits: it takes these values, and shows no progress, unless it says otherwise."""
        own, unset = self.get_params(deep=False), {"random_state": None, "n_jobs": -1, "verbose": None}
        given = {"random_state": random_state, "n_jobs": n_jobs, "verbose": False}
        return clone(self).set_params(**{name: given[name] for name in given if own.get(name, ...) == unset[name]})

    @property
    def gives_survival_(self) -> bool:
        """Whether the incidences leave a meaningful probability of no event."""
        return True

    @property
    def required_columns_(self) -> list[str]:
        """The columns that a table needs for prediction."""
        return [column.name for column in self.schema_.used if not column.absent]

    @property
    def feature_names_in_(self) -> np.ndarray:
        return np.array([column.name for column in self.schema_.columns], dtype=object)

    @property
    def n_features_in_(self) -> int:
        return len(self.schema_.columns)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.target_tags.required = True
        return tags

    def _read(self, X: Any, for_survival: bool = False) -> Floats:
        return self._features(self._table(X, for_survival))

    def _table(self, X: Any, for_survival: bool = False) -> pd.DataFrame:
        self._require_fitted()
        if for_survival and not self.gives_survival_:
            raise InputError(
                f"With several causes, {type(self).__name__} gives only each cause's incidence from time 0."
            )
        table = self.schema_.frame(X)
        if not len(table):
            raise InputError("The table has no rows to predict for.")
        return table

    def _curves(self, features: Floats, times: Floats, given: Floats | None = None) -> Floats:
        """`_states` among those event-free at `given` (patients or 1, 1), and never from before the earliest entry."""
        if given is None and not self.follow_up_[0]:
            return self._states(features, times)
        start = np.maximum(np.zeros((1, 1)) if given is None else given, self.follow_up_[0])
        return summaries.conditional(lambda times: self._states(features, times), times, start)

    def _survival(self, features: Floats, times: Floats) -> Floats:
        return self._curves(features, times)[:, 0]

    def _checked(self, times: Floats) -> Floats:
        if times.max() > self.follow_up_[1]:
            warn(
                f"Time {times.max():g} is past the follow-up that the model learned from, which runs from "
                f"{self.follow_up_[0]:g} to {self.follow_up_[1]:g}. Is it in the same unit? No data supports it."
            )
        return times

    def _asked(self, times: Floats) -> Floats:
        if 0 < times.max() < self.follow_up_[0]:
            warn(f"These times are before the first entry, at {self.follow_up_[0]:g}, where every curve starts.")
        return self._checked(times)

    def _time_grid(self, times: Any, patients: int) -> Floats:
        """(patients or 1, times)."""
        shape = times.shape if hasattr(times, "shape") else np.array(times, dtype=object).shape
        if len(shape) == 2 and shape[0] == patients:
            return self._asked(as_times(np.ravel(times))).reshape(shape)
        return self._asked(as_times(times))[None]

    def _in_blocks(self, features: Floats, times: int, predict: Callable[[slice], Floats]) -> Floats:
        cells = features.shape[1] + (times + 128) * (1 + len(self.causes_))
        return np.concatenate([predict(rows) for rows in row_blocks(len(features), cells)])

    def _predict_states(self, X: Any, times: Any, given: Any, which: int | slice) -> Floats:
        features = self._read(X, for_survival=which == 0 or given is not None)
        return self._states_of(
            features, self._time_grid(times, len(features)), self._given(given, len(features)), which
        )

    def _given(self, given: Any, patients: int) -> Floats | None:
        start = None if given is None else self._checked(as_times(given, "given"))[:, None]
        if start is not None and len(start) not in (1, patients):
            raise InputError(f"`given=` needs one time, or one for each of the {patients:,} patients.")
        return start

    def _states_of(
        self, features: Floats, grid: Floats, start: Floats | None = None, which: int | slice = slice(None)
    ) -> Floats:
        """`_curves`, in bounded memory."""

        def states(rows: slice) -> Floats:
            known = None if start is None else own_rows(start, rows)
            return np.clip(self._curves(features[rows], own_rows(grid, rows), known)[:, which], 0, 1)

        return self._in_blocks(features, grid.shape[1], states)


def censored_labels(y: Any) -> tuple[str, ...] | None:
    """The labels that meant no event, if `cohorta.outcome` made `y`."""
    labels = getattr(y, "attrs", {}).get("censored")
    return None if labels is None else tuple(labels)


def risk_times(y: Outcome) -> Floats:
    return np.quantile(y.end[y.event > 0], (np.arange(16) + 0.5) / 16)


def distinct_names(models: Sequence[object]) -> list[str]:
    """Each model's class name, numbered where it repeats."""
    names = [type(model).__name__ for model in models]
    return [name if names.count(name) == 1 else f"{name} {names[: i + 1].count(name)}" for i, name in enumerate(names)]
