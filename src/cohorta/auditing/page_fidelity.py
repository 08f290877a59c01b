"""The page's part on how the tables resemble each other."""

from cohorta.auditing.columns import MEASURES
from cohorta.auditing.plots import draw_projection
from cohorta.auditing.summary import Figures
from cohorta.auditing.tally import FEW, spelled
from cohorta.errors import quoted
from cohorta.report.numbers import interval
from cohorta.report.page import Page

_DISCRIMINATORS = {"trees": "Boosted trees", "network": "Neural network"}
_SHOWN = 12


def add_fidelity(page: Page, figures: Figures) -> None:
    _add_detection(page, figures)
    page.heading("Where the rows lie", 3)
    page.text(
        f"The rows along the real table's two main directions of variation. Grey cells hold {FEW} patients. The "
        f"squared maximum mean discrepancy (MMD) is {figures['mmd']['squared']:.2g}; chance stays under "
        f"{figures['mmd']['chance']:.2g} nineteen times in twenty."
    )
    page.figure(draw_projection(figures["projection"]), "The density of real and of synthetic rows")
    if not isinstance(figures["associations"], str):
        _add_associations(page, figures["associations"])
    if lacking := [line for name, own in figures["columns"].items() if (line := _lacking(name, own))]:
        page.heading("Missing and invented labels", 3)
        page.bullets(lacking)


def _add_detection(page: Page, figures: Figures) -> None:
    divergence = figures["divergence"]
    page.heading("Can a classifier tell the tables apart?", 3)
    page.text(
        f"Each was tried on rows that it had not trained on, {divergence['rows']:,} synthetic and as many "
        f"{divergence['against']} ones; the stronger "
        "counts. Alike tables give an AUC of 0.5 and divergences of 0. A better classifier might find more. "
        + ("There are too few rows to tell that the tables are alike." if divergence["too_few_rows"] else "")
    )
    page.table(
        ("Classifier", "AUC (95% interval)", "Jensen-Shannon, bits", "Kullback-Leibler, nats"),
        (
            (
                _DISCRIMINATORS[name],
                *(interval(own[m], own[f"{m}_lower"], own[f"{m}_upper"]) for m in ("auc", "js", "kl")),
            )
            for name, own in divergence["by_discriminator"].items()
        ),
        [_DISCRIMINATORS[divergence["discriminator"]]],
    )
    if giveaways := list(figures["giveaways"].items())[:_SHOWN]:
        page.text("These columns give the table away, alone or by their relation to others:")
        page.table(("Column", "Fall in AUC when it is scrambled"), ((name, f"{fall:.2f}") for name, fall in giveaways))


def _add_associations(page: Page, figures: Figures) -> None:
    page.heading("Pairs of columns", 3)
    page.text(
        "How strongly two columns go together, from 0 to 1: real below the diagonal and synthetic above it, so a "
        "faithful table gives a mirror image. A wide table shows the columns that differ most."
    )
    places = range(len(figures["columns"]))
    square = [[None if a == b else figures["real" if a > b else "synthetic"][a][b] for b in places] for a in places]
    page.heat(figures["columns"], square, 1.0)
    page.text("The pairs that differ most. A gap also counts a relation that has kept its strength but is reversed.")
    page.table(
        ("Column", "With", "Real", "Synthetic", "Gap", "Gap by chance"),
        (
            (*pair["columns"], *(f"{pair[part]:.2f}" for part in ("real", "synthetic", "gap", "chance")))
            for pair in figures["pairs"]
        ),
    )


def _lacking(name: str, column: Figures) -> str:
    parts = []
    if named := column["missing_labels"]:
        parts.append(f"the synthetic table is missing {quoted(named, 20)}")
    if others := column["other_missing_labels"]:
        parts.append(f"it is missing labels that are not named here ({others} of them)")
    if column["invented_labels"]["count"]:
        parts.append(f"{spelled(column['invented_labels'])} synthetic rows have a label that no real row has")
    return f"{name}: {'; '.join(parts)}." if parts else ""


def add_columns(page: Page, columns: Figures) -> None:
    ranked = sorted(columns.items(), key=lambda item: (not item[1]["beyond_chance"], -item[1]["gap"]))
    page.heading("Column by column")
    page.text(
        "The largest differences come first, in bold if they are beyond chance. Each distance is 0 for alike columns: "
        "Kolmogorov-Smirnov (KS) and Wasserstein, in standard deviations, apply to numbers, and total variation to "
        "labels. Coverage is the share of real values that lie in the synthetic range or among its labels."
    )
    page.table(
        ("Column", "KS", "Total variation", "Wasserstein", "Jensen-Shannon", "Coverage", "Empty, real", "Synthetic"),
        (_column_row(name, own) for name, own in ranked),
        [name for name, own in ranked if own["beyond_chance"]],
    )
    if reasons := [f"{name}: {why}." for name, own in ranked if (why := _unusual_reason(own))]:
        page.bullets(reasons)
    page.text("Shares of each column's filled cells: real above, in blue, and synthetic below, in orange.")
    page.bars(
        (name, zip(own["bins"], zip(own["real"], own["synthetic"], strict=True), strict=True))
        for name, own in ranked
        if own["bins"]
    )


def _column_row(name: str, column: Figures) -> tuple[str, ...]:
    figures = ("n/a" if isinstance(column[measure], str) else f"{column[measure]:.2f}" for measure in MEASURES)
    shares = (own["share"] for own in column["missing"].values())
    return name, *figures, *(share if isinstance(share, str) else f"{share:.1%}" for share in shares)


def _unusual_reason(column: Figures) -> str | None:
    """Why a figure that the column's kind should have is absent."""
    figure = column["total_variation" if column["kind"] == "category" else "wasserstein"]
    return figure if isinstance(figure, str) else None
