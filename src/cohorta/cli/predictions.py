"""Laying out a model's predictions as a table and a figure."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from cohorta.arrays import Floats
from cohorta.cli.inputs import typed
from cohorta.cli.options import ReadingOptions
from cohorta.errors import InputError, quoted
from cohorta.survival.base import SurvivalModel
from cohorta.table.frames import find_column, find_columns
from cohorta.table.identifiers import is_identifier
from cohorta.table.read import Cells
from cohorta.table.times import as_times
from cohorta.table.values import as_numbers

_QUANTITIES = ("survival", "incidence", "hazard", "cumulative_hazard", "density", "restricted_mean", "median", "risk")
_MOST_DRAWN = 150


def row_labels(model: SurvivalModel, cells: Cells, named: list[str]) -> pd.DataFrame:
    """The columns that say whose prediction a row is, exactly as they were written."""
    known, needed = model.schema_.names("identifier"), find_columns(cells.text, model.required_columns_)
    named = named or [
        name
        for name, column in cells.text.items()
        if name not in needed and (name in known or is_identifier(column, by_name_only=True))
    ]
    return cells.text[named] if named else pd.DataFrame({"row": np.arange(1, len(cells.text) + 1)})


@dataclass(frozen=True)
class Request:
    model: SurvivalModel
    patients: pd.DataFrame
    times: Floats
    given: Floats | None
    extrapolate: bool

    @classmethod
    def read(
        cls,
        model: SurvivalModel,
        cells: Cells,
        times: list[str],
        given: str | None,
        extrapolate: bool,
        reading: ReadingOptions,
    ) -> "Request":
        asked = pd.unique(as_times(times))
        start, end = model.follow_up_
        if asked.max() > end and not extrapolate:
            raise InputError(
                f"Time {asked.max():g} is past the model's follow-up, which runs from {start:g} to {end:g}. Check "
                "that the times are in the training table's unit, or say `extrapolate=True`."
            )
        given_column = None if given is None or given.replace(".", "", 1).isdigit() else find_column(cells.text, given)
        needed = find_columns(cells.text, model.required_columns_) + ([given_column] if given_column else [])
        patients = typed(cells, needed, reading)
        if given is None:
            return cls(model, patients, asked, None, extrapolate)
        known = as_times(as_numbers(patients[given_column]) if given_column else given, "given")
        return cls(model, patients, asked, np.broadcast_to(known, len(patients)), extrapolate)

    def table(self, labels: pd.DataFrame, show: list[str]) -> pd.DataFrame:
        quantities = [name.lower().replace("-", "_") for name in show]
        quantities = quantities or ["survival"] * self.model.gives_survival_ + ["incidence"]
        if unknown := [name for name in quantities if name not in _QUANTITIES]:
            raise InputError(f"`show=` does not know {quoted(unknown)}. Choose from {', '.join(_QUANTITIES)}.")
        if self.given is not None and not set(quantities) <= {"survival", "incidence"}:
            raise InputError("`given=` applies to survival and incidence only.")
        columns = dict(column for quantity in quantities for column in self._columns(quantity))
        return pd.concat([labels, pd.DataFrame(columns)], axis=1)

    def _columns(self, quantity: str) -> Iterator[tuple[str, Floats]]:
        model, patients, times = self.model, self.patients, self.times
        causes = [f"_{label}" for label in model.causes_] if len(model.causes_) > 1 else [""]
        if quantity == "median":
            yield "median", model.predict_median(patients, extrapolate=self.extrapolate)
            return
        if quantity == "risk":
            yield from ((f"risk{name}", model.predict(patients, cause)) for cause, name in enumerate(causes, start=1))
            return
        if quantity == "incidence":
            incidence = model.predict_incidence(patients, times, given=self.given)
            curves = dict(zip(causes, incidence.swapaxes(0, 1), strict=True))
        elif quantity == "survival":
            curves = {"": model.predict_survival(patients, times, given=self.given)}
        elif quantity == "restricted_mean":
            curves = {"": np.column_stack([model.predict_restricted_mean(patients, time) for time in times])}
        elif method := getattr(model, f"predict_{quantity}", None):
            curves = {"": method(patients, times)}
        else:
            raise InputError(f"{type(model).__name__} has no {quantity}, because its curves are not smooth.")
        for name, values in curves.items():
            yield from ((f"{quantity}{name}_{time:.12g}", column) for time, column in zip(times, values.T, strict=True))

    def draw(self, labels: pd.DataFrame, path: Path) -> None:
        from cohorta.report.figures import save_figure
        from cohorta.report.patient_curves import draw_patient_curves

        model, total = self.model, len(self.patients)
        rows = np.unique(np.linspace(0, total - 1, _MOST_DRAWN).round().astype(int))
        start, end = model.follow_up_
        times = np.linspace(start, self.times.max() if self.times.max() > start else end, 200)
        patients, given = self.patients.iloc[rows], None if self.given is None else self.given[rows]
        incidence = model.predict_incidence(patients, times, given=given)
        if len(model.causes_) == 1:
            panels = {"Survival": 1 - incidence[:, 0]}
        else:
            panels = {"Free of every event": 1 - incidence.sum(axis=1)} if model.gives_survival_ else {}
            event = model.outcome_columns_.get("event", "event")
            panels |= {f"Incidence of {event} = {label}": incidence[:, i] for i, label in enumerate(model.causes_)}
        names = [f"{labels.columns[0]} {label}"[:30] for label in labels.iloc[rows, 0]]
        time_label = model.outcome_columns_.get("time", "time")
        save_figure(draw_patient_curves(times, panels, names, total, time_label), path)
