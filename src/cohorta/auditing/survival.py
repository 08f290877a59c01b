"""Whether a survival analysis of the synthetic table gives the real table's answers."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from cohorta.auditing.curves import Curves, compare_curves
from cohorta.auditing.follow_up import FollowUp, impossible_outcomes
from cohorta.auditing.hazards import CoxModels, compare_accuracy, compare_ratios, plan_terms
from cohorta.auditing.prediction import MAX_ROWS, training_samples
from cohorta.auditing.tables import MIN_PATIENTS, Tables
from cohorta.auditing.verdicts import NO_UNSEEN, Finding

_COX_ROWS = 20_000


@dataclass
class Survival:
    """Each dictionary is by cause."""

    follow_up: FollowUp
    findings: list[Finding]
    curves: dict[int, Curves] = field(default_factory=dict)
    ratios: dict[int, pd.DataFrame] = field(default_factory=dict)
    accuracy: dict[int, dict[str, float]] = field(default_factory=dict)


def compare_survival(tables: Tables, follow_up: FollowUp, rng: np.random.Generator) -> Survival:
    result = Survival(follow_up, impossible_outcomes(follow_up, tables.synthetic))
    tables = replace(tables, synthetic=tables.synthetic[follow_up.valid(tables.synthetic)])
    causes = follow_up.reported(tables.real)
    if not causes or len(tables.synthetic) < MIN_PATIENTS:
        why = "real patients have the event" if not causes else "synthetic rows have a usable outcome"
        result.findings.append(Finding.unmeasured("curves", f"under {MIN_PATIENTS} {why}"))
        return result
    for cause in causes:
        result.curves[cause] = compare_curves(follow_up, tables.real, tables.synthetic, cause, len(causes))
        result.findings += result.curves[cause].findings
    _compare_models(result, tables, causes, rng)
    # A rare cause is always vague. It can fail a check, but only the best-measured cause must be sharp enough.
    sharpest = {own.check: own.visible for own in sorted(result.findings, key=lambda own: -own.visible) if own.visible}
    result.findings = [replace(own, visible=min(own.visible, sharpest.get(own.check, 0))) for own in result.findings]
    return result


def _compare_models(result: Survival, tables: Tables, causes: list[int], rng: np.random.Generator) -> None:
    follow_up = result.follow_up
    terms = plan_terms(tables.features, tables.real, follow_up)
    if not any(term.name for term in terms):
        return
    real, made = (CoxModels(terms, rows.sample(_COX_ROWS, rng), follow_up) for rows in (tables.real, tables.synthetic))
    fitted = [cause for cause in causes if min(m.y.event_counts[cause - 1] for m in (real, made)) >= MIN_PATIENTS]
    if fitted != causes:
        why = f"under {MIN_PATIENTS} synthetic rows have one of the events"
        result.findings.append(Finding.unmeasured("hazard_ratios", why))
    for cause in fitted:
        result.ratios[cause], findings = compare_ratios(terms, real, made, cause, follow_up.title(cause), len(fitted))
        result.findings += findings
    if tables.unseen is None:
        result.findings.append(Finding.unmeasured("concordance", NO_UNSEEN))
    elif len(unseen := tables.unseen[follow_up.valid(tables.unseen)]) < MIN_PATIENTS:
        result.findings.append(Finding.unmeasured("concordance", "the unseen rows have no usable outcome"))
    else:
        if len(made.rows) < len(real.rows):
            real = CoxModels(terms, training_samples(tables, _COX_ROWS, rng)[0], follow_up)
        result.accuracy, findings = compare_accuracy(terms, real, made, unseen.sample(MAX_ROWS, rng), follow_up, causes)
        result.findings += findings
