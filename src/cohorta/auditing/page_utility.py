"""The page's part on whether analyses of the synthetic table give the real answers."""

from cohorta.auditing.plots import draw_curves, draw_ratios
from cohorta.auditing.prediction import TRAININGS
from cohorta.auditing.summary import Figures
from cohorta.errors import quoted
from cohorta.report.numbers import ratio_interval
from cohorta.report.page import Page

_TRAININGS = ("Trained on real", "Trained on synthetic", "Synthetic, then real")
_SHOWN = 25


def add_utility(page: Page, figures: Figures) -> None:
    if not isinstance(figures["survival"], str):
        for cause in figures["survival"]:
            _add_survival(page, cause)
    if figures["prediction"] and not isinstance(figures["prediction"], str):
        page.heading("Predicting a column from the others", 3)
        page.text("Every score is on unseen real rows, and higher is better.")
        page.table(
            ("Column", "Model", "Score", *_TRAININGS),
            (
                (task["column"], task["model"], task["measure"], *(f"{task[name]:.3f}" for name in TRAININGS))
                for task in figures["prediction"]
            ),
        )


def _add_survival(page: Page, figures: Figures) -> None:
    page.heading("Survival" + f": cause {quoted([figures['cause']])}" * figures["competing"], 3)
    if len(figures["curves"]["times"]) > 1:
        page.text(f"Time is {quoted([figures['time']])}. The lines join points that are five or more events apart.")
        page.figure(draw_curves(figures["curves"], figures["competing"]), "The real and synthetic curves")
    else:
        page.text("There are too few events to draw curves that show no single patient.")
    if isinstance(ratios := figures["hazard_ratios"], str):
        page.text(f"Hazard ratios were {ratios}.")
    else:
        overlap = sum(own["overlap"] for own in ratios.values()) / len(ratios)
        page.text(
            f"Cox regression on each table. Ratios that agree lie on the diagonal. Their 95% intervals overlap by "
            f"{overlap:.0%} on average; two real samples of one size give about 70%."
        )
        page.figure(draw_ratios(ratios.values()), "Synthetic against real hazard ratios")
        if len(ratios) > _SHOWN:
            page.text(f"The {_SHOWN} of {len(ratios)} terms that overlap least. The JSON file has them all.")
            ratios = dict(sorted(ratios.items(), key=lambda item: item[1]["overlap"])[:_SHOWN])
        page.table(
            ("Term", "Real", "Synthetic", "Overlap"),
            (
                (name, _ratio(own, "real"), _ratio(own, "synthetic"), f"{own['overlap']:.0%}")
                for name, own in ratios.items()
            ),
        )
    if isinstance(scores := figures["accuracy"], str):
        page.text(f"C and the integrated Brier score were {scores}.")
        return
    page.text(f"Those models on unseen real rows, up to time {scores['horizon']:g}:")
    measures = {"c": "C (higher is better)", "ibs": "Integrated Brier score (lower)"}
    page.table(
        ("Score", *_TRAININGS),
        ((title, *(f"{scores[f'{key}_{name}']:.3f}" for name in TRAININGS)) for key, title in measures.items()),
    )


def _ratio(term: Figures, side: str) -> str:
    return ratio_interval(term[side], term[f"{side}_lower"], term[f"{side}_upper"])
