"""An audit as a page that a researcher and a data-protection officer can both decide from."""

from cohorta.auditing.page_disclosure import add_disclosure
from cohorta.auditing.page_fidelity import add_columns, add_fidelity
from cohorta.auditing.page_utility import add_utility
from cohorta.auditing.summary import Figures
from cohorta.auditing.tally import FEW
from cohorta.auditing.verdicts import SIGNIFICANT, STANDARDS
from cohorta.files import PathLike
from cohorta.report.page import Page

_SECTIONS = {
    "fidelity": ("Is it faithful?", add_fidelity),
    "utility": ("Is it useful?", add_utility),
    "disclosure": ("Is it safe to share?", add_disclosure),
}
_BOXES = {"pass": "pass", "cannot tell": "caution", "fail": "fail"}


def write_page(figures: Figures, path: PathLike) -> None:
    page, rows = Page("Audit of a synthetic table"), figures["rows"]
    unseen = f"{rows['unseen']:,} more real rows, which it never saw," if rows["unseen"] else "no unseen real rows"
    page.text(
        f"{rows['synthetic']:,} synthetic rows are compared with the {rows['real']:,} real rows that the generator "
        f"learned from, with {unseen} to show what chance gives."
    )
    for question, (title, _) in _SECTIONS.items():
        verdict = figures["verdicts"][question]
        page.box(f"{title} {question.capitalize()}: {verdict['status']}", verdict["reasons"], _BOXES[verdict["status"]])
    page.bullets(
        [
            "This is measured risk, against the attacks below. Only differential privacy gives a guarantee.",
            *figures["notes"],
        ]
    )
    for question, (title, add) in _SECTIONS.items():
        page.heading(title)
        checks = {STANDARDS[name]: own for name, own in figures["checks"].items() if own["question"] == question}
        page.table(
            ("Check", "Result", "What was found", "Limit past chance"),
            ((key.title, own["status"], own["text"], f"{own['limit']:g} {key.unit}") for key, own in checks.items()),
            [key.title for key, own in checks.items() if own["status"] == "fail"],
        )
        add(page, figures[question])
    add_columns(page, figures["fidelity"]["columns"])
    page.heading("How to read this report")
    page.bullets(
        [
            "A check fails if its figure passes what chance gives by more than the limit, and chance alone would do "
            f"that less than {SIGNIFICANT:.1%} of the time. It cannot tell if the figure is past the limit with less "
            "certainty, or if there are too few rows to have seen a fault. A verdict is the worst of its checks.",
            f'The report holds no real row and no extreme value. Counts from 1 to 4 read "{FEW}", and still count '
            f"toward the verdicts. Labels that {FEW} patients hold are not named, and plots of real data are binned.",
            "KS, total variation, coverage and the shares beside a hidden one are rounded to five patients.",
            f"Made by cohorta {figures['cohorta']}, whose docs/audit.md defines each figure and limit.",
        ]
    )
    page.save(path)
