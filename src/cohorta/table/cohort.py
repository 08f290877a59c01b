"""A training table and its outcome, checked and read once for whichever model is fitted."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cohorta.arrays import Floats, Ints
from cohorta.errors import InputError
from cohorta.table.frames import as_frame
from cohorta.table.identifiers import group_codes, patient_codes
from cohorta.table.outcome import Outcome, as_outcome
from cohorta.table.schema import Schema
from cohorta.table.values import interpret


@dataclass(frozen=True)
class Cohort:
    """`matrix` is `schema.read(table)`. Rows with the same number in `patients` belong to one patient."""

    table: pd.DataFrame
    outcome: Outcome
    schema: Schema
    matrix: Floats
    patients: Ints

    @classmethod
    def read(
        cls, X: Any, y: Any, groups: Any = None, reserved: Callable[[pd.DataFrame], list[str]] = lambda table: []
    ) -> "Cohort":
        """`reserved` picks the columns that have a role of their own, such as strata, and so are not covariates."""
        table, outcome = interpret(as_frame(X)), as_outcome(y)
        for what, count in (("the outcome", len(outcome)), ("`groups=`", len(table if groups is None else groups))):
            if count != len(table):
                raise InputError(f"The table has {len(table):,} rows, but {what} has {count:,}.")
        schema = Schema.infer(table, outcome.columns.values(), reserved(table))
        if groups is None:
            patients = patient_codes(table, schema.names("identifier"))
        else:
            patients = group_codes(pd.Series(np.asarray(groups)))
        return cls(table, outcome, schema, schema.read(table, report=False), patients)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def patient_count(self) -> int:
        return int(self.patients.max()) + 1

    def require_events(self) -> None:
        if not self.outcome.event.any():
            raise InputError(
                f"Column {self.outcome.columns.get('event', 'event')!r} has no events, so there is nothing to "
                "learn from. Every row is censored: 0 means that no event was seen."
            )


def deal_folds(event: Ints, patients: Ints, folds: int, rng: np.random.Generator) -> Ints:
    """A fold for each row. A patient's rows stay together, and each cause is spread evenly."""
    last_event = np.zeros(patients.max() + 1, dtype=np.int64)
    np.maximum.at(last_event, patients, event)
    order = np.lexsort((rng.random(len(last_event)), last_event))
    fold = np.empty(len(order), dtype=np.int64)
    fold[order] = np.arange(len(order)) % folds
    return fold[patients]
