"""Rules that every synthetic row keeps: orders between columns, and fixed combinations.

Where it can, a rule is built into what the networks learn, so that keeping it distorts nothing. The later of two
ordered columns is learned as its gap from the earlier, and a combination as one category.
"""

import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cohorta import store
from cohorta.arrays import Bools, Floats
from cohorta.errors import InputError
from cohorta.synthesis.columns import Field
from cohorta.table.frames import find_column, find_columns

RuleText = str | Sequence[str]
Values = Mapping[str, Floats]


@store.register
@dataclass(frozen=True)
class Order:
    """`first` is below `second`, or equal unless `strict`. Each is a column's name or a number."""

    text: str
    first: str | float
    second: str | float
    strict: bool

    def broken(self, values: Values) -> Bools:
        """A row with either side missing breaks nothing."""
        first, second = (values[side] if isinstance(side, str) else side for side in (self.first, self.second))
        return np.asarray((operator.ge if self.strict else operator.gt)(first, second))


def parse_rules(rules: Sequence[RuleText], fields: Sequence[Field]) -> tuple[list[Order], list[tuple[str, ...]]]:
    """From orders such as 'admitted <= discharged' or 'age >= 18', and combinations: 'city + zip', or a list."""
    learned = {field.name: field for field in fields if field.learned}
    orders, combinations = [], []
    for rule in rules:
        sides = re.split(r"\s*(<=|>=|<|>)\s*", rule.strip()) if isinstance(rule, str) else []
        if len(sides) == 3:
            orders.append(_order(str(rule), sides, learned))
            continue
        columns = [part.strip() for part in rule.split("+")] if isinstance(rule, str) else list(rule)
        if len(sides) > 3 or len(set(columns)) < 2:
            raise InputError(f"The rule {rule!r} is neither an order, as 'a <= b', nor a combination, as 'a + b'.")
        combinations.append(tuple(find_columns(learned, columns, "The learned columns include")))
    joined = [name for combination in combinations for name in combination]
    if len(set(joined)) < len(joined):
        raise InputError("A column can be in only one fixed combination. Join the combinations into one.")
    return orders, combinations


def _order(text: str, sides: list[str], fields: dict[str, Field]) -> Order:
    left, sign, right = sides
    if re.match(r"[-+.]?\d", left) and left not in fields:
        left, sign, right = right, sign.translate(str.maketrans("<>", "><")), left
    field = fields[find_column(fields, left, "The learned columns include")]
    other: str | float
    if re.match(r"[-+.]?\d", right) and right not in fields:
        other, kind = field.read(right), field.kind
    else:
        other = find_column(fields, right, "The learned columns include")
        kind = fields[other].kind
    if field.kind != kind or kind == "category" or other == field.name:
        raise InputError(f"The rule {text!r} must compare two different columns of numbers, or two of dates.")
    first, second = (field.name, other) if "<" in sign else (other, field.name)
    return Order(text, first, second, strict="=" not in sign)
