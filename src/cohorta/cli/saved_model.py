"""What the commands that take a saved model share."""

from pathlib import Path

import pandas as pd

import cohorta
from cohorta.arrays import Floats
from cohorta.cli.inputs import typed
from cohorta.cli.options import OutcomeOptions, ReadingOptions
from cohorta.errors import InputError
from cohorta.survival.base import SurvivalModel
from cohorta.table.frames import find_columns
from cohorta.table.read import Cells


def load(path: Path) -> SurvivalModel:
    if not isinstance(model := cohorta.load(path), SurvivalModel):
        raise InputError(f"{path} holds a {type(model).__name__}, which predicts nothing. Use `cohorta synthesize`.")
    return model


def patients(
    model: SurvivalModel, cells: Cells, reading: ReadingOptions, more: list[str] | None = None
) -> pd.DataFrame:
    """The columns that the model needs, and any `more`."""
    needed = find_columns(cells.text, model.required_columns_) + (more or [])
    return typed(cells, list(dict.fromkeys(needed)), reading)


def outcome_options(model: SurvivalModel, censored: tuple[str, ...] = ()) -> OutcomeOptions:
    """The outcome's columns under the names that they had in training."""
    names = model.outcome_columns_
    others = {role: names.get(role) for role in ("event", "entry", "upper", "start")}
    return OutcomeOptions(time=names.get("time", "time"), censored=censored, causes=(), **others)


def refuse_late(model: SurvivalModel, times: Floats, remedy: str = "") -> None:
    start, end = model.follow_up_
    if times.max() > end:
        raise InputError(
            f"Time {times.max():g} is past the model's follow-up, which runs from {start:g} to {end:g}. Check "
            f"that the times are in the training table's unit{remedy}."
        )
