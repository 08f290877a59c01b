"""Subgroups in words, and as a page."""

from collections.abc import Iterator

import numpy as np

from cohorta.evaluation.page_parts import MADE_WITH
from cohorta.evaluation.subgroups import Subgroups
from cohorta.files import PathLike
from cohorta.report.numbers import p_clause
from cohorta.report.page import Page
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


def write_page(result: Subgroups, path: PathLike) -> None:
    page = Page("Are there subgroups of patients?")
    headline, *lines = findings(result)
    page.box(headline, lines)
    page.heading("A map of the cohort")
    page.text(
        "Each dot is a patient. Neighbours are alike in their covariates, above all in those that bear on the outcome. "
        "The groups are lettered from the lowest predicted risk to the highest."
    )
    page.figure(result.plot_map(), "The patients in the latent space, coloured by subgroup")
    page.heading("What happened to each subgroup?")
    page.text(
        "Only patients who had no part in the model or in forming the groups are shown, so a difference is not an "
        "echo of the search. The shading holds 95% intervals."
    )
    page.figure(result.plot_curves(), "The held-out patients' curves, by subgroup")
    page.heading("What sets them apart?")
    page.text(
        "Medians and shares, against all other patients. The difference is in standard deviations of rank. The groups "
        "were made to differ, so these describe them and prove nothing; nor do they say why outcomes differ."
    )
    for label, traits in result.distinctions.groupby("subgroup"):
        page.heading(f"Subgroup {label} ({(result.labels == label).sum():,} rows)", 3)
        rows = [[name, own.inside, own.outside, f"{own.difference:+.2f}"] for (_, name), own in traits[:6].iterrows()]
        page.table(["Trait", f"In {label}", "In the others", "Difference"], rows)
    page.text(MADE_WITH)
    page.save(path)
