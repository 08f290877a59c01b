"""The variables that the networks learn, and how the table's columns are made from them.

A variable is a column, a fixed combination of columns, or a column's gap from an earlier one.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cohorta import store
from cohorta.arrays import Bools, Floats, Ints
from cohorta.errors import InputError, counted
from cohorta.synthesis.codec import UNKNOWN, Codec, holders
from cohorta.synthesis.columns import Field
from cohorta.synthesis.rules import Order, Values
from cohorta.table.schema import RARE_BELOW

# From a field and some values on its scale to their codec. The last argument is False for gaps.
CodecLearner = Callable[[Field, Floats, bool], Codec]


@store.register
@dataclass(frozen=True)
class Variable:
    """With an `anchor` column, the variable is the gap from it, or if not `gap`, the value where it is missing."""

    columns: tuple[str, ...]
    codec: Codec
    combinations: Floats | None = None  # (combinations, columns)
    anchor: str | None = None
    gap: bool = False
    whole: Codec | None = None  # For a gap: the column's own range and precision.

    def read(self, values: Values) -> Floats:
        if self.combinations is not None:
            known, rows = (
                row_keys(self.combinations),
                row_keys(np.column_stack([values[name] for name in self.columns])),
            )
            return pd.Index(known).get_indexer(rows).astype(float)
        return _relative(values, self.columns[0], self.anchor, self.gap)

    def write(self, drawn: Floats, values: dict[str, Floats]) -> None:
        name = self.columns[0]
        if self.combinations is not None:
            values.update(zip(self.columns, self.combinations[drawn.astype(int)].T, strict=True))
        elif self.anchor is None:
            values[name] = drawn
        elif self.whole is not None:
            values[name] = self.whole.nearest(values[self.anchor] + drawn)
        else:
            values[name] = np.where(np.isnan(values[self.anchor]), drawn, values[name])

    def allowed(self, wanted: dict[str, float]) -> Bools | None:
        """The cells that fit the wanted values, with a last entry for missing; None if nothing is asked of it."""
        asked = [index for index, name in enumerate(self.columns) if name in wanted]
        if not asked or self.anchor is not None:
            return None
        if self.combinations is not None:
            goal = row_keys(np.array([[wanted[self.columns[index]] for index in asked]]))
            return np.append(row_keys(self.combinations[:, asked])[self.codec.low.astype(int)] == goal, False)
        value = wanted[self.columns[0]]
        return np.append(
            self.codec.token == self.codec.encode(np.array([value])), np.isnan(value) and self.codec.missing > 0
        )


def plan_variables(
    fields: Sequence[Field],
    values: Values,
    patients: Ints,
    orders: Sequence[Order],
    combinations: Sequence[tuple[str, ...]],
    learn: CodecLearner,
    private: bool,
) -> list[Variable]:
    """In the order of drawing: the table's own, except that a column follows its anchor."""
    for order in orders:
        if not private and (count := int(order.broken(values).sum())):
            raise InputError(f"The real table breaks the rule {order.text!r} in {counted(count, 'row')}. Correct them.")
    by_name = {field.name: field for field in fields}
    joined = {name: combination for combination in combinations for name in combination}
    anchors = {o.second: o.first for o in reversed(orders) if o.first in by_name and o.second in by_name}
    variables: list[Variable] = []
    placed: set[str] = set()

    def place(name: str) -> None:
        if name in placed:
            return
        placed.update(joined.get(name, [name]))
        field, anchor = by_name[name], anchors.get(name)
        if name in joined:
            rare = [(values[own] == UNKNOWN) & (by_name[own].kind == "category") for own in joined[name]]
            variables.append(_combination(joined[name], values, patients, np.any(rare, axis=0)))
            return
        if isinstance(anchor, str):
            place(anchor)
        if not isinstance(anchor, str) or not any(anchor in variable.columns for variable in variables):
            variables.append(Variable((name,), learn(field, values[name], True)))
            return
        gaps, whole = learn(field, _relative(values, name, anchor, True), False), learn(field, values[name], True)
        variables.append(Variable((name,), gaps, anchor=anchor, gap=True, whole=whole))
        if any(variable.codec.missing for variable in variables if anchor in variable.columns):
            variables.append(
                Variable((name,), learn(field, _relative(values, name, anchor, False), True), anchor=anchor)
            )

    for name in by_name:
        place(name)
    return variables


def _relative(values: Values, name: str, anchor: str | None, gap: bool) -> Floats:
    if anchor is None:
        return values[name]
    return (
        np.round(values[name] - values[anchor], 10) if gap else np.where(np.isnan(values[anchor]), values[name], np.nan)
    )


def row_keys(rows: Floats) -> np.ndarray:
    """A 64-bit hash of each row."""
    return pd.util.hash_pandas_object(
        pd.DataFrame(np.where(np.isnan(rows), np.inf, rows + 0.0)), index=False
    ).to_numpy()


def _combination(columns: tuple[str, ...], values: Values, patients: Ints, hidden: Bools) -> Variable:
    """`hidden` marks the rows with a label that may not be shown."""
    rows = np.column_stack([values[name] for name in columns])
    _, first, position = np.unique(row_keys(rows), return_index=True, return_inverse=True)
    shown = (holders(position, patients) >= RARE_BELOW) & ~hidden[first]
    if not shown.any():
        raise InputError(f"No combination of {' + '.join(columns)} is held by {RARE_BELOW} or more patients.")
    codes = np.where(shown, np.cumsum(shown) - 1, UNKNOWN)[position]
    return Variable(columns, Codec.of_labels(codes.astype(float)), rows[first[shown]])
