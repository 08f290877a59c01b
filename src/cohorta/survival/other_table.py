"""Reading a later table, with its outcome, as a fitted model read its own."""

from dataclasses import replace
from typing import Any

import numpy as np

from cohorta.errors import InputError, quoted
from cohorta.survival.base import SurvivalModel, risk_times
from cohorta.table.cohort import Cohort
from cohorta.table.frames import require_same_order
from cohorta.table.outcome import Outcome, as_outcome
from cohorta.table.values import label_key


def require_model(model: Any) -> SurvivalModel:
    if not isinstance(model, SurvivalModel):
        raise InputError(f"This needs one of cohorta's survival models, not a {type(model).__name__}.")
    model._require_fitted()
    return model


def read_for(model: SurvivalModel, X: Any, y: Any, groups: Any = None) -> Cohort:
    """With the model's columns, levels and causes."""
    table = require_model(model)._table(X)
    model._cells(table)  # Warns of labels and gaps that the model has not met.
    require_same_order(X, y)
    return Cohort.read(table, matched_outcome(model, y), groups, schema=model.schema_)


def matched_outcome(model: SurvivalModel, y: Any) -> Outcome:
    """With the model's numbering of the causes. They are matched by label, or by number if `y` has only numbers."""
    outcome, known = as_outcome(y), [label_key(label) for label in model.causes_]
    keys = [label_key(label) for label in outcome.causes]
    if len(keys) == len(known) == 1:
        codes = [1]
    elif set(keys) <= set(known):
        codes = [known.index(key) + 1 for key in keys]
    elif keys == [str(number + 1) for number in range(len(known))] and not set(keys) & set(known):
        codes = list(range(1, len(known) + 1))
    else:
        raise InputError(
            f"The model's causes are {quoted(model.causes_)}, but this outcome's are {quoted(outcome.causes)}. "
            "Give them the same labels, and check which value means censored."
        )
    return replace(outcome, event=np.array([0, *codes])[outcome.event], causes=tuple(model.causes_))


def is_training_outcome(model: SurvivalModel, y: Outcome) -> bool:
    """Whether the model was fitted on these very patients. A part of them goes unnoticed."""
    return bool(y.event.any()) and np.allclose(risk_times(y), model.risk_times_, rtol=1e-9, atol=0)


def censored_at(y: Outcome, end: float) -> Outcome:
    """As if follow-up had stopped at `end`. An interval that spans it is known only to have begun."""
    late = y.end > end
    time = np.minimum(y.time, end)
    upper = None if y.upper is None else np.where(late, time, y.upper)
    entry = None if y.entry is None else np.minimum(y.entry, end)
    return replace(y, time=time, event=y.event * ~late, upper=upper, entry=entry)
