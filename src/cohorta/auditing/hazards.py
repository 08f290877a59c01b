"""Cox models of the real and the synthetic rows: do their hazard ratios agree, and do they predict as well?"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cohorta.arrays import Floats
from cohorta.auditing.curves import round_down
from cohorta.auditing.follow_up import FollowUp
from cohorta.auditing.prediction import TRAININGS, luck
from cohorta.auditing.tables import MIN_PATIENTS, Feature, Rows
from cohorta.auditing.verdicts import Finding, reach
from cohorta.errors import InputError, quoted
from cohorta.metrics.brier import integrated_brier_score
from cohorta.metrics.c_index import concordance
from cohorta.metrics.censoring import Censoring
from cohorta.stats.cox import fit_cox, sandwich
from cohorta.stats.inference import normal_quantile
from cohorta.stats.partial_likelihood import PartialLikelihood, RiskSets
from cohorta.stats.risk_sets import step_values
from cohorta.table.outcome import Outcome
from cohorta.table.schema import RARE_BELOW

_MAX_TERMS, _MAX_LABELS = 150, 10
# Fine-tuning holds each coefficient to the synthetic one by a normal prior with this standard deviation.
_TUNING_SPREAD = 0.15
_STEPS, _JACKKNIFE_GROUPS = 50, 20


@dataclass(frozen=True)
class Term:
    """(cell - `centre`) / `unit`, or with no unit, whether the cell equals `centre`. Only a named term is reported."""

    index: int
    centre: float
    unit: float | None
    name: str | None
    span: tuple[float, float] = (-np.inf, np.inf)

    def __call__(self, values: Floats) -> Floats:
        cells = values[:, self.index]
        if self.unit is not None:
            return np.nan_to_num((np.clip(cells, *self.span) - self.centre) / self.unit)
        return (np.isnan(cells) if np.isnan(self.centre) else cells == self.centre) * 1.0


def plan_terms(features: Sequence[Feature], real: Rows, follow_up: FollowUp) -> list[Term]:
    """A missing number counts as average, and has a term of its own."""
    terms, outcome = [], (follow_up.time, follow_up.event, follow_up.start)
    for index, (feature, cells) in enumerate(zip(features, real.values.T, strict=True)):
        present = cells[~np.isnan(cells)]
        if index in outcome or real.holders(~np.isnan(cells)) < MIN_PATIENTS:
            continue
        if not feature.ordered:
            terms += [
                Term(index, code, None, f"{feature.name}: {feature.labels[code]} against {feature.labels[0]}")
                for code in range(1, min(feature.common, _MAX_LABELS))
            ]
        elif real.holders(np.abs(cells - np.median(present)) > 0) >= RARE_BELOW:
            terms.append(_number_term(index, feature.name, present))
        terms += [Term(index, np.nan, None, None)] * (len(present) < len(cells))
    return terms[:_MAX_TERMS]


def _number_term(index: int, name: str, present: Floats) -> Term:
    """The outer hundredths are drawn in, or one outlier that a table happens to hold would decide its ratio."""
    low, high = np.quantile(present, [0.01, 0.99], method="nearest")
    span = (low, high) if low < high else (present.min(), present.max())
    present = np.clip(present, *span)
    if len(np.unique(present)) == 2:
        return Term(index, present.mean(), float(np.ptp(present)), f"{name}: higher against lower", span)
    return Term(index, present.mean(), present.std(), f"{name}: per standard deviation", span)


class CoxModels:
    """A model for each cause, on one table's rows."""

    def __init__(self, terms: Sequence[Term], rows: Rows, follow_up: FollowUp) -> None:
        self.rows, self.y, self.x = rows, follow_up.outcome(rows), _design(terms, rows)
        self.sets = {int(cause): RiskSets(self.y, int(cause), efron=True) for cause in self.y.causes_by_size}
        # The ridge is slight unless there are about as many terms as events.
        fits = {
            c: fit_cox(sets, self.x, 0.1 + len(terms) ** 2 / (5 * len(sets.events))) for c, sets in self.sets.items()
        }
        self.coef = {cause: fit.parameters for cause, fit in fits.items()}
        self.covariance = {cause: fit.covariance for cause, fit in fits.items()}

    def errors(self, cause: int) -> Floats:
        """The model's own standard errors or the robust ones, whichever are larger."""
        own = self.covariance[cause]
        scores = PartialLikelihood(self.sets[cause], self.x @ self.coef[cause]).scores(self.x)
        return np.sqrt(np.maximum(np.diag(own), np.diag(sandwich(own, scores, self.rows.patients))))

    def tuned(self, start: "CoxModels") -> dict[int, Floats]:
        """From `start`'s coefficients, moved as far toward these as the rows support."""
        moved = {}
        for cause, coef in self.coef.items():
            prior, first = _TUNING_SPREAD**2 * np.eye(len(coef)), start.coef.get(cause, 0 * coef)
            moved[cause] = first + prior @ np.linalg.solve(prior + self.covariance[cause], coef - first)
        return moved

    def incidence(self, x: Floats, times: Floats, coef: dict[int, Floats]) -> Floats:
        """(rows, causes, times), with these rows' baseline hazards, taken as constant between the times."""
        hazards = np.zeros((len(x), len(self.y.causes), len(times)))
        for cause, sets in self.sets.items():
            baseline = np.cumsum(PartialLikelihood(sets, self.x @ coef[cause]).baseline)
            steps = np.diff(step_values(sets.time, baseline, times, 0.0), prepend=0)
            hazards[:, cause - 1] = np.exp(np.minimum(x @ coef[cause], 50))[:, None] * steps
        total = hazards.sum(axis=1, keepdims=True)
        ending = -np.diff(np.exp(-total.cumsum(axis=2)), prepend=1)
        return np.cumsum(ending * hazards / np.where(total > 0, total, 1), axis=2)


def _design(terms: Sequence[Term], rows: Rows) -> Floats:
    return np.column_stack([term(rows.values) for term in terms])


def compare_ratios(
    terms: Sequence[Term], real: CoxModels, made: CoxModels, cause: int, title: str, causes: int
) -> tuple[pd.DataFrame, list[Finding]]:
    """By term: each table's hazard ratio with its 95% interval, and Karr's `overlap` of the two intervals."""
    named = [place for place, term in enumerate(terms) if term.name]
    coef = np.array([model.coef[cause][named] for model in (real, made)])
    se = np.array([model.errors(cause)[named] for model in (real, made)])
    lower, upper = coef - normal_quantile(0.95) * se, coef + normal_quantile(0.95) * se
    table = pd.DataFrame(index=pd.Index([terms[place].name for place in named], name="term"))
    for side, name in enumerate(("real", "synthetic")):
        table[[name, f"{name}_lower", f"{name}_upper"]] = np.exp([coef[side], lower[side], upper[side]]).T
    table["overlap"] = (np.maximum(upper.min(axis=0) - lower.max(axis=0), 0) / (upper - lower)).mean(axis=0)
    errors, tests = np.hypot(*se), 2 * len(named) * causes
    # A rare label's ratio is always vague, so it is a typical column's that must be sharp enough.
    spreads = np.maximum(real.x[:, named].std(axis=0), 0.01)
    visible, findings = reach(tests) * float(np.median(errors * spreads)) if named else 0.0, []
    for (name, row), gap, error in zip(table.iterrows(), np.abs(coef[0] - coef[1]), errors, strict=True):
        text = (
            f"The hazard ratio for {title} that differs most is that of {quoted([name])}: {row['real']:.2f} in the "
            f"real table and {row['synthetic']:.2f} in the synthetic."
        )
        p = Finding.normal("hazard_ratios", text, gap, error, tests).p
        findings.append(Finding("hazard_ratios", text, gap if p < 1 else -error / (gap + 1e-9), p, visible))
    return table, findings


def compare_accuracy(
    terms: Sequence[Term], real: CoxModels, made: CoxModels, unseen: Rows, follow_up: FollowUp, causes: Sequence[int]
) -> tuple[dict[int, dict[str, float]], list[Finding]]:
    """By cause: the `horizon`, and C and IBS on the unseen rows after each kind of training."""
    y, x = follow_up.outcome(unseen), _design(terms, unseen)
    late = np.quantile(y.time, min(0.9, 1 - RARE_BELOW / len(y)))
    horizon = round_down(min(float(late), Censoring.of(y).last_time_above(0.05)))
    causes = [cause for cause in causes if unseen.holders((y.event == cause) & (y.time <= horizon)) >= MIN_PATIENTS]
    if not causes or not horizon:
        return {}, [Finding.unmeasured("concordance", f"under {MIN_PATIENTS} unseen patients have the event")]
    times = np.linspace(0, horizon, _STEPS + 1)[1:]
    trained = (real, real.coef), (made, made.coef), (real, real.tuned(made))
    curves = dict(zip(TRAININGS, (model.incidence(x, times, coef) for model, coef in trained), strict=True))
    scores, findings = {}, []
    for cause in causes:
        risks = {name: own[:, cause - 1, -1] for name, own in curves.items()}
        own = scores[cause] = {"horizon": horizon}
        own |= {f"c_{name}": concordance(y, risk, cause=cause, horizon=horizon) for name, risk in risks.items()}
        own |= {f"ibs_{name}": integrated_brier_score(y, curves[name], times, cause=cause) for name in curves}
        text = (
            f"For {follow_up.title(cause)}, a Cox model of the synthetic rows ranks unseen patients with a C of "
            f"{own['c_synthetic']:.3f}, and one of the real rows with {own['c_real']:.3f}."
        )
        error = _difference_error(y, risks, unseen, cause, horizon) * luck([real.rows, made.rows, unseen])
        findings.append(Finding.normal("concordance", text, own["c_real"] - own["c_synthetic"], error, len(causes)))
    return scores, findings


def _difference_error(y: Outcome, risks: dict[str, Floats], unseen: Rows, cause: int, horizon: float) -> float:
    """The standard error of the loss in C, by a jackknife over groups of patients."""
    gaps, groups = [], min(_JACKKNIFE_GROUPS, unseen.patient_count)
    for group in range(groups):
        kept = unseen.patients % groups != group
        try:
            real, made = (concordance(y[kept], risks[n][kept], cause=cause, horizon=horizon) for n in TRAININGS[:2])
        except InputError:
            return np.inf
        gaps.append(real - made)
    return float(np.std(gaps) * np.sqrt(groups - 1))
