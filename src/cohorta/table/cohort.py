"""A training table and its outcome, checked and read once for whichever model is fitted."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cohorta.arrays import Bools, Floats, Ints
from cohorta.errors import InputError, warn
from cohorta.table.choices import state
from cohorta.table.frames import as_frame, find_column, find_columns, require_same_order
from cohorta.table.identifiers import column_that_fixes, group_codes, is_identifier, patient_codes, patient_column
from cohorta.table.outcome import Outcome, as_outcome
from cohorta.table.schema import Schema
from cohorta.table.values import columns_of_kind, day_comes_first, interpret, is_text


@dataclass(frozen=True, eq=False)
class Cohort:
    """`matrix` is `schema.read(table)`. Rows with the same number in `patients` belong to one patient."""

    table: pd.DataFrame
    outcome: Outcome
    schema: Schema
    matrix: Floats
    patients: Ints
    inference: bool = True  # False if only predictions are wanted, so that a model can skip its standard errors.
    grouped_by: str | None = None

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
        raw, outcome = as_frame(X), as_outcome(y)
        table = _with_date_order(interpret(raw), raw)
        if len(outcome) != len(table):
            raise InputError(f"The table has {len(table):,} rows, but the outcome has {len(outcome):,}.")
        require_same_order(X, y)
        named = find_column(table, groups) if isinstance(groups, str) else None
        roles = reserved(table) + ([] if named is None else [named])
        schema = schema or Schema.infer(table, outcome.columns.values(), roles)
        matrix = schema.read(table, report=False)
        if groups is None:
            candidates = [name for name in schema.names("identifier", "reserved") if name in table]
            named = patient_column(table, [name for name in candidates if is_identifier(table[name])])
            if named is None and not schema.names("identifier"):
                named = column_that_fixes(table[find_columns(table, schema.names("number", "category"))], outcome.time)
        elif named is None:
            if np.size(groups) != len(table):
                raise InputError(f"`groups=` takes a column's name, or one value for each of the {len(table):,} rows.")
            require_same_order(X, groups)
            return cls(table, outcome, schema, matrix, group_codes(pd.Series(np.ravel(groups))))
        return cls(table, outcome, schema, matrix, patient_codes(table, named), grouped_by=named)

    def report(self) -> None:
        """Warn of whatever was left out, recoded or grouped."""
        self.schema.report()
        if self.grouped_by is not None and self.grouped_by not in self.schema.names("reserved"):
            warn(f"Rows that share a value of {self.grouped_by!r} count as one patient: {self.patient_count:,} in all.")

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: Bools) -> "Cohort":
        """Some rows, read as before."""
        patients = group_codes(pd.Series(self.patients[rows]))
        return Cohort(self.table[rows], self.outcome[rows], self.schema, self.matrix[rows], patients, self.inference)

    @property
    def complete(self) -> Bools:
        """The rows with no missing covariate."""
        return np.logical_not(np.isnan(self.matrix).any(axis=1))

    @property
    def is_wide(self) -> bool:
        """Whether a regression needs to select among the columns."""
        return self.matrix.shape[1] > len(self) / 2

    @property
    def rows_are_dependent(self) -> bool:
        """Whether a patient has several rows that are not just successive periods before one event."""
        if self.patient_count == len(self):
            return False
        return self.outcome.entry is None or bool(np.bincount(self.patients, self.outcome.event > 0).max() > 1)

    @property
    def patient_count(self) -> int:
        return int(self.patients.max()) + 1

    @property
    def content(self) -> list[Any]:
        """All that a fit can learn from, in a form for `store.fingerprint`."""
        rows = pd.util.hash_pandas_object(self.table, index=False).to_numpy() if self.table.size else None
        types = {name: str(dtype) for name, dtype in self.table.dtypes.items()}
        return [rows, types, self.table.attrs, self.schema, vars(self.outcome), self.patients, self.inference]

    def require_events(self) -> None:
        if not self.outcome.event.any():
            raise InputError(
                f"Column {self.outcome.columns.get('event', 'event')!r} has no events, so there is nothing to "
                "learn from. Every row is censored: 0 means that no event was seen."
            )


def _with_date_order(table: pd.DataFrame, raw: pd.DataFrame) -> pd.DataFrame:
    """Remember how `raw` spelled its dates, for fits on parts of it too, since a later row may not show it."""
    orders = {name: day_comes_first(raw[name]) for name in columns_of_kind(table, "M") if is_text(raw[name])}
    if shown := set(orders.values()) - {None}:
        usual = shown.pop() if len(shown) == 1 else None
        state(table, "dayfirst", {name: usual if own is None else own for name, own in orders.items()})
    return table


def deal_folds(event: Ints, patients: Ints, folds: int, rng: np.random.Generator) -> Ints:
    """A fold for each row. A patient's rows stay together, and each cause is spread evenly."""
    last_event = np.zeros(patients.max() + 1, dtype=np.int64)
    np.maximum.at(last_event, patients, event)
    order = np.lexsort((rng.random(len(last_event)), last_event))
    fold = np.empty(len(order), dtype=np.int64)
    fold[order] = np.arange(len(order)) % folds
    return fold[patients]
