"""A training table and its outcome, checked and read once for whichever model is fitted."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cohorta.arrays import Bools, Floats, Ints
from cohorta.errors import InputError
from cohorta.table.frames import as_frame
from cohorta.table.identifiers import group_codes, is_identifier, patient_codes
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
    inference: bool = True  # False if only predictions are wanted, so that a model can skip its standard errors.

    @classmethod
    def read(
        cls,
        X: Any,
        y: Any,
        groups: Any = None,
        reserved: Callable[[pd.DataFrame], list[str]] = lambda table: [],
        schema: Schema | None = None,
    ) -> "Cohort":
        """`reserved` picks the columns that have a role of their own, such as strata, and so are not covariates."""
        table, outcome = interpret(as_frame(X)), as_outcome(y)
        for what, count in (("the outcome", len(outcome)), ("`groups=`", len(table if groups is None else groups))):
            if count != len(table):
                raise InputError(f"The table has {len(table):,} rows, but {what} has {count:,}.")
        schema = schema or Schema.infer(table, outcome.columns.values(), reserved(table))
        if groups is None:
            named = [name for name in schema.names("identifier", "reserved") if name in table]
            patients = patient_codes(table, [name for name in named if is_identifier(table[name])])
        else:
            patients = group_codes(pd.Series(np.asarray(groups)))
        return cls(table, outcome, schema, schema.read(table, report=False), patients)

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: Bools) -> "Cohort":
        """Some rows, read as before."""
        patients = group_codes(pd.Series(self.patients[rows]))
        return Cohort(self.table[rows], self.outcome[rows], self.schema, self.matrix[rows], patients, self.inference)

    @property
    def complete(self) -> Bools:
        """The rows with no missing covariate."""
        return np.isnan(self.matrix).sum(axis=1) == 0

    @property
    def rows_are_dependent(self) -> bool:
        """Whether a patient has several rows that are not just successive periods before one event."""
        if self.patient_count == len(self):
            return False
        return self.outcome.entry is None or bool(np.bincount(self.patients, self.outcome.event > 0).max() > 1)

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
