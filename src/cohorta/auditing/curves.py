"""The real and the synthetic curves of one cause, and how far they differ."""

from dataclasses import dataclass, replace

import numpy as np

from cohorta.arrays import Floats
from cohorta.auditing.follow_up import FollowUp
from cohorta.auditing.tables import Rows
from cohorta.auditing.verdicts import Finding, shortlist
from cohorta.stats.curves import aalen_johansen
from cohorta.stats.risk_sets import step_values
from cohorta.table.outcome import Outcome
from cohorta.table.schema import RARE_BELOW

_TESTED_TIMES, _DRAWN_TIMES = 10, 40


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
