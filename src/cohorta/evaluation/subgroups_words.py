"""Subgroups in sentences and rows of text, for their page and for the terminal."""

from collections.abc import Iterator

import numpy as np

from cohorta.evaluation.subgroups import Subgroups
from cohorta.report.numbers import p_clause
from cohorta.table.outcome import cause_title

_DISTINCT_ABOVE = 0.5
_NOTABLE_DIFFERENCE = 0.3


def findings(result: Subgroups) -> Iterator[str]:
    y, held = next(iter(result.curves.parts.values())), int(result.held_out.sum())
    formed = len(result.labels) - held
    yield f"{len(result.centres)} subgroups were formed on {formed:,} rows, and tested on the other {held:,}."
    for cause, test in result.tests.iterrows():
        subject = f"For {cause_title(y.columns, cause)}, their" if len(y.causes) > 1 else "Their"
        verdict = "differ" if test["p_holm"] < 0.05 else "show no clear difference"
        adjusted = ", adjusted for the number of causes" * (len(result.tests) > 1)
        yield f"{subject} outcomes {verdict} ({test['test']} {p_clause(test['p_holm'])}{adjusted})."
    shape = (
        "stand apart"
        if result.separation > _DISTINCT_ABOVE
        else "blend into each other, so their borders are a convenience"
    )
    yield f"The groups {shape} (silhouette {result.separation:.2f})."


def group_rows(result: Subgroups) -> tuple[list[str], list[list[str]]]:
    rows = []
    for label in sorted(result.labels.unique()):
        events = result.curves.parts[label].event if label in result.curves.parts else np.empty(0)
        traits = result.distinctions.loc[[label]].droplevel(0) if len(result.distinctions) else result.distinctions
        notable = traits[traits["difference"].abs() >= _NOTABLE_DIFFERENCE][:3]
        words = ", ".join(f"{name}: {own.inside} vs {own.outside}" for name, own in notable.iterrows())
        counts = (result.labels == label).sum(), len(events), np.count_nonzero(events)
        rows.append([label, *(f"{count:,}" for count in counts), words or "nothing marked"])
    return ["Subgroup", "Rows", "Held out", "Their events", "Against the others"], rows
