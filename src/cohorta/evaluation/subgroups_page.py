"""Subgroups as a page."""

from cohorta.evaluation.page_parts import MADE_WITH
from cohorta.evaluation.subgroups import Subgroups
from cohorta.evaluation.subgroups_words import findings
from cohorta.files import PathLike
from cohorta.report.page import Page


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
