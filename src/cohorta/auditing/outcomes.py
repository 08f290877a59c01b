"""Each table's follow-up, read by the real table's coding, and its curves."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from cohorta.arrays import Bools, Floats, Ints
from cohorta.auditing.tables import MIN_PATIENTS, Rows, Tables
from cohorta.auditing.tally import Tally
from cohorta.auditing.verdicts import Finding, shortlist
from cohorta.errors import InputError, quoted
from cohorta.stats.curves import aalen_johansen
from cohorta.stats.risk_sets import step_values
from cohorta.table.outcome import Outcome, as_outcome, outcome
from cohorta.table.schema import RARE_BELOW

_TESTED_TIMES, _DRAWN_TIMES = 10, 40


@dataclass(frozen=True)
class FollowUp:
    """The positions of the two columns, and for each event label its code: 0 for censored, or -1 if unknown."""

    time: int
    event: int
    codes: Ints
    causes: tuple[str, ...]

    @classmethod
    def read(cls, tables: Tables, time: str, event: str, censored: Any, causes: Any) -> "FollowUp":
        places = tables.names.index(time), tables.names.index(event)
        labels, cells = tables.features[places[1]].labels, _label_positions(tables.real.values[:, places[1]])
        table = pd.DataFrame({time: tables.real.values[:, places[0]], event: np.array([*labels, None])[cells]})
        y = as_outcome(outcome(table, time, event, censored, causes=causes))
        codes = np.full(len(labels) + 1, -1)
        codes[cells] = y.event
        return cls(*places, codes, y.causes)

    def valid(self, rows: Rows) -> Bools:
        return (rows.values[:, self.time] >= 0) & (self.codes[_label_positions(rows.values[:, self.event])] >= 0)

    def outcome(self, rows: Rows) -> Outcome:
        return Outcome(rows.values[:, self.time], self.codes[_label_positions(rows.values[:, self.event])], self.causes)

    def reported(self, real: Rows) -> list[int]:
        """The causes that enough real patients have."""
        event = self.outcome(real).event
        return [cause for cause in range(1, len(self.causes) + 1) if real.holders(event == cause) >= MIN_PATIENTS]

    def title(self, cause: int) -> str:
        return f"cause {quoted([self.causes[cause - 1]])}" if len(self.causes) > 1 else "the event"


def _label_positions(cells: Floats) -> Ints:
    return np.nan_to_num(cells, nan=-1).astype(int)


def impossible_outcomes(follow_up: FollowUp, synthetic: Rows) -> list[Finding]:
    """Such rows are left out of the survival figures, so their share counts as a gap between the curves."""
    wrong = Tally.of(~follow_up.valid(synthetic))
    text = f"{str(wrong).capitalize()} synthetic rows have an empty or negative time, or an unknown event."
    return [Finding("curves", text, wrong.share, 0.0)] if wrong.count else []


def require_outcome_columns(real: pd.DataFrame, time: str | None, event: str | None) -> None:
    if (time is None) != (event is None) or (time is not None and time == event):
        raise InputError("An outcome needs two different columns, in `time=` and `event=`.")
    if time is not None and real[time].dtype.kind == "M":
        raise InputError(f"Column {time!r} holds dates, but follow-up must be a length of time, such as days.")


@dataclass(frozen=True)
class Curves:
    """One cause's cumulative incidence, (real and synthetic, times), and the real curve's standard error.

    Between two of `times`, five or more patients of each table have the event, so no step is one patient's.
    """

    cause: int
    times: Floats
    incidence: Floats
    error: Floats
    largest_gap: float
    findings: list[Finding]


def compare_curves(follow_up: FollowUp, real: Rows, made: Rows, cause: int, causes: int) -> Curves:
    sides, ys = (real, made), [follow_up.outcome(rows) for rows in (real, made)]
    estimates = [aalen_johansen(y, cause=cause) for y in ys]

    def at(times: Floats, column: str) -> Floats:
        return np.array([step_values(own.index.to_numpy(), own[column].to_numpy(), times, 0.0) for own in estimates])

    tested = np.linspace(0, np.quantile(ys[0].time, 0.9), _TESTED_TIMES + 1)[1:]
    gaps, sizes = np.abs(np.subtract(*at(tested, "incidence"))), np.array([[len(real)], [len(made)]])
    patients = np.array([rows.patient_count for rows in sides])
    errors = np.sqrt(np.maximum((at(tested, "se") ** 2 * sizes).max(axis=0), 1 / patients.min()) * (1 / patients).sum())
    findings = [
        Finding.normal(
            "curves",
            f"The risk of {follow_up.title(cause)} differs by up to {100 * gap:.1f} points between the tables; "
            f"chance gives about {100 * error:.1f}.",
            gap,
            error,
            2 * _TESTED_TIMES * causes,
        )
        for gap, error in zip(gaps, errors, strict=True)
    ]
    visible = float(np.median([finding.visible for finding in findings]))
    findings = [
        replace(findings[place], visible=visible)
        for place in shortlist(gaps, np.array([finding.p for finding in findings]))
    ]
    times = _shareable_times(sides, ys, cause)
    incidence, error = at(times, "incidence") * (times > 0), at(times, "se")[0] * (times > 0)
    return Curves(cause, times, incidence, error, float(gaps.max()), findings)


def round_down(time: float) -> float:
    """To two digits, so that it is no patient's own time."""
    step = 10 ** np.floor(np.log10(time) - 1) if time > 0 else 1
    return float(f"{np.floor(time / step) * step:.2g}")


def _shareable_times(sides: tuple[Rows, Rows], ys: list[Outcome], cause: int) -> Floats:
    times, end = [0.0], float(np.quantile(ys[0].time, 0.95))
    for time in round_down(end / _DRAWN_TIMES) * np.arange(1, _DRAWN_TIMES + 1):
        events = [
            rows.holders((y.event == cause) & (y.time > times[-1]) & (y.time <= time))
            for rows, y in zip(sides, ys, strict=True)
        ]
        if min(*events, sides[0].holders(ys[0].time > time)) >= RARE_BELOW:
            times.append(time)
    return np.array(times)
