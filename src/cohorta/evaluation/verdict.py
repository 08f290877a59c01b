"""A comparison's result in plain words."""

import pandas as pd

from cohorta.evaluation.tables import NO_COVARIATES, TESTED
from cohorta.report.numbers import p_clause
from cohorta.table.outcome import Outcome, cause_title

SIGNIFICANCE = 0.05
FEW_EVENTS = 50


def verdict_of(scores: pd.DataFrame, tests: pd.DataFrame, reference: str, y: Outcome) -> str:
    """A headline, then a line for each cause. A model wins if it is clearly better in C or IBS and worse in neither."""
    label = (
        "Cox"
        if reference.startswith("Cox")
        else "a prediction with no covariates"
        if reference == NO_COVARIATES
        else reference
    )
    lines: list[str] = []
    won: dict[str, list[str]] = {}
    for cause, events in zip(y.causes, y.event_counts, strict=True):
        if not events:
            continue
        own = tests.xs(cause)
        gain = own["difference"].unstack() * pd.Series(TESTED)
        p = own["p_holm"].unstack()
        wins = (gain > 0) & (p < SIGNIFICANCE)
        winners = gain[wins.any(axis=1) & (gain["ibs"] >= 0) & ~(gain["c"] < 0)].drop(NO_COVARIATES, errors="ignore")
        figures = scores.xs(cause)
        if len(winners):
            best = winners["ibs"].idxmax()
            won.setdefault(best, []).append(cause_title(y.columns, cause))
            clearest = p_clause(p.loc[best][wins.loc[best]].min())
            line = f"{best} beats {label}, with {_against(figures, best, reference)} ({clearest})."
            others = ", ".join(winners.index.drop(best))
            line += f" So {'do' if len(winners) > 2 else 'does'} {others}." * bool(others)
        elif (best := figures["ibs"].drop(NO_COVARIATES).idxmin()) == reference:
            ibs, c = figures.loc[best, ["ibs", "c"]]
            line = f"{label} has the smallest error of the models (IBS {ibs:.4f}, C {c:.3f})."
        else:
            line = f"{best} scores best, with {_against(figures, best, reference)}, but the gain is not a clear one."
        if figures["ibs"].idxmin() == NO_COVARIATES:
            line += " But ignoring the covariates gives a smaller error than any model."
        elif figures["ibs"][reference] > figures["ibs"][NO_COVARIATES]:
            line += f" {label} has a larger error than ignoring the covariates does."
        if not (figures["c_lower"] > 0.5).any():
            line += " No model clearly ranks these patients better than chance."
        line += f" With only {events} events, real differences could be missed." * bool(events < FEW_EVENTS)
        lines.append(f"For {cause_title(y.columns, cause)}, {line}" if len(y.causes) > 1 else line)
    if won:
        where = {name: f" for {' and '.join(causes)}" * (len(y.causes) > 1) for name, causes in won.items()}
        return "\n".join(
            [" ".join(f"{name} predicts clearly better than {label}{where[name]}." for name in won), *lines]
        )
    errors = scores["ibs"].unstack()
    advice = " Prefer it: it is the simplest to explain." * bool((errors[reference] < errors[NO_COVARIATES]).all())
    return "\n".join([f"No model clearly beats {label} on this table.{advice}", *lines])


def _against(figures: pd.DataFrame, name: str, reference: str) -> str:
    ibs, c = figures["ibs"], figures["c"]
    error = f"an error (IBS) of {ibs[name]:.4f} against {ibs[reference]:.4f}"
    return f"{error} and a C of {c[name]:.3f} against {c[reference]:.3f}"
